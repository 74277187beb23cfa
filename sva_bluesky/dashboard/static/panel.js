// One chart. Marks that change often lie over Plotly's drawing, not in it, so that they cost no redraw.
const REACH = 14; // pixels, within which a click takes a point

class Panel {
  constructor(board) {
    this.board = board;
    this.plot = element("div");
    this.layer = element("div", { className: "marks" });
    this.caption = element("figcaption", { className: "row" });
    const stage = element("div", { className: "stage" }, this.plot, this.layer);
    this.card = element("figure", { className: "card" }, this.caption, stage);
    whenResized(this.plot);
    stage.onpointerdown = (down) =>
      addEventListener(
        "pointerup",
        (up) => {
          if (
            down.button === 0 &&
            Math.hypot(up.x - down.x, up.y - down.y) < 5 &&
            up.timeStamp - down.timeStamp < 5000
          )
            this.clicked(up);
        },
        { once: true },
      );
  }

  label(figure) {
    const entry = ({ name, glyph, colour }) =>
      element("small", {}, element("span", { style: `color:${colour}` }, glyph), ` ${name}`);
    this.caption.replaceChildren(element("b", {}, figure.title), ...figure.legend.map(entry));
    this.card.id = `chart-${figure.key}`;
  }

  async draw(figure) {
    const first = !this.figure;
    this.figure = figure;
    const dotted = figure.data.some((trace) => trace.meta && trace.type === "scatter");
    const dragmode = this.board.drag() === "zoom" ? "zoom" : TOUCH ? false : dotted ? "lasso" : "zoom";
    const layout = { ...themed(figure.layout), dragmode, uirevision: this.board.zooms };
    if (this.card.clientWidth < 640) layout.annotations = layout.annotations.filter((note) => !note.yref); // no room
    await Plotly.react(this.plot, figure.data, layout, CONFIG);
    if (!first) return;
    this.plot.on("plotly_afterplot", () => this.mark());
    this.plot.on("plotly_selected", (event) => {
      if (!event?.lassoPoints) return;
      const linked = event.points.filter((point) => point.data.meta);
      Plotly.relayout(this.plot, { selections: [] });
      this.board.viewer.choose(
        linked.map((point) => this.board.view.rows[point.data.meta.which[point.pointNumber]]),
      );
    });
  }

  get sides() {
    return [this.plot._fullLayout.xaxis, this.plot._fullLayout.yaxis];
  }

  // The measured points, in pixels.
  spots() {
    const [x, y] = this.sides;
    return this.plot._fullData
      .filter((trace) => trace.meta && trace.type === "scatter")
      .flatMap((trace) =>
        trace.meta.which.map((which, i) => ({
          row: this.board.view.rows[which],
          x: x.l2p(trace.x[i]),
          y: y.l2p(trace.y[i]),
        })),
      );
  }

  // A position in pixels, if this chart shows it. On one axis it lies along the foot.
  place(numbers) {
    const {
        axes: [across, up],
        slab,
      } = this.figure,
      [x, y] = this.sides;
    if (!across || numbers[across] == null || (up && numbers[up] == null)) return null;
    if (slab && !(slab[1] <= numbers[slab[0]] && numbers[slab[0]] <= slab[2])) return null;
    return { x: x.l2p(numbers[across]), y: up ? y.l2p(numbers[up]) : y._length - 9 };
  }

  extras() {
    const [across, up] = this.figure.axes;
    const leads = up || this === this.board.panels.find((panel) => panel.figure?.axes[0] === across);
    return this.board.extras
      .filter((extra) => leads || extra.kind === "here")
      .map((extra) => ({ ...extra, ...this.place(extra.numbers) }))
      .filter((extra) => "x" in extra);
  }

  mark() {
    if (!this.plot._fullLayout) return;
    const [x, y] = this.sides,
      [across, up] = this.figure.axes,
      chosen = new Set(this.board.viewer.rows);
    const px = (box) =>
      Object.entries(box)
        .map(([side, length]) => `${side}:${length}px`)
        .join(";");
    const extras = this.extras();
    const rings = [...this.spots(), ...extras]
      .filter((spot) => chosen.has(spot.row))
      .map((spot) => ({ ...spot, kind: "chosen" }));
    const marks = [...extras, ...rings.slice(0, MOST_MARKS)].map(({ kind, x, y }) =>
      element("i", {
        className: `mark ${kind} ${kind === "here" && !up ? "upright" : ""}`,
        style: px({ left: x, top: y }),
      }),
    );
    const ranges = this.board.ranges;
    if (Object.hasOwn(ranges, across) || Object.hasOwn(ranges, up)) {
      const [left, right] = ranges[across]?.map(x.l2p) ?? [-2, x._length + 2];
      const [bottom, top] = ranges[up]?.map(y.l2p) ?? [y._length + 2, -2];
      marks.unshift(
        element("div", {
          className: "range",
          style: px({ left, top, width: right - left, height: bottom - top }),
        }),
      );
    }
    const box = px({ left: x._offset, top: y._offset, width: x._length, height: y._length });
    const now = box + marks.map((mark) => mark.outerHTML);
    if (now === this.marked) return;
    [this.marked, this.layer.style] = [now, box];
    this.layer.replaceChildren(...marks);
  }

  clicked(event) {
    const box = this.layer.getBoundingClientRect(),
      at = { x: event.x - box.x, y: event.y - box.y };
    if (at.x < 0 || at.y < 0 || at.x > box.width || at.y > box.height) return;
    const [x, y] = this.sides,
      {
        axes: [across, up],
        slab,
      } = this.figure;
    const apart = (spot) => Math.hypot(spot.x - at.x, spot.y - at.y);
    let row = [...this.spots(), ...this.extras()]
      .filter((spot) => spot.row && apart(spot) < REACH)
      .sort((a, b) => apart(a) - apart(b))[0]?.row;
    const columns = this.plot._fullData.find((trace) => trace.meta && trace.type === "heatmap");
    if (columns)
      row = this.board.view.rows[columns.meta.which[columns.x.findLastIndex((edge) => edge <= x.p2l(at.x))]];
    if (row) this.board.viewer.choose([row], event.shiftKey);
    else if (across)
      this.board.onPlace({
        [across]: x.p2l(at.x),
        [up]: y.p2l(at.y),
        [slab?.[0]]: slab && (slab[1] + slab[2]) / 2,
      });
  }
}
