// One chart. Marks that change often lie over Plotly's drawing, not in it, so that they cost no redraw.
const REACH = 14; // pixels, within which a click takes a point
const [LETTER, ROW] = [7.2, 16]; // pixels: of the texts above a chart

class Panel {
  constructor(board) {
    this.board = board;
    this.plot = element("div");
    this.layer = element("div", { className: "marks" });
    this.heading = element("figcaption", { className: "row" });
    this.caption = element("p", { className: "caption soft" });
    this.tip = element("p", { className: "tip", role: "tooltip", hidden: true });
    const stage = (this.stage = element("div", { className: "stage" }, this.plot, this.layer));
    this.card = element("figure", { className: "card" }, this.heading, stage, this.caption, this.tip);
    whenResized(this.plot, () => this.draw());
    stage.onpointermove = (event) => this.hover(event);
    stage.onpointerleave = () => (this.tip.hidden = true);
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
    this.figure = figure;
    const title = element("b", { title: figure.caption }, figure.title);
    this.heading.replaceChildren(title, ...figure.legend.map(legendEntry));
    this.caption.textContent = figure.caption;
    this.card.id = `chart-${figure.key}`;
  }

  // What its two sides show, by names that other charts share.
  get links() {
    const { axes, labels, key } = this.figure;
    return [labels[0] || `x of ${key}`, axes[1] ? labels[1] : `y of ${key}`];
  }

  // Each rule's text goes into the lowest row that has room for it.
  setRules(layout) {
    const ends = [];
    for (const { x, text, colour } of this.figure.rules.toSorted((a, b) => a.x - b.x)) {
      const [low, high] = layout.xaxis.range;
      if (x < low || x > high) continue;
      const at = ((x - low) / (high - low)) * (this.plot.clientWidth - MARGIN.l - MARGIN.r);
      const half = (LETTER * (text.length + 1)) / 2;
      const row = [...ends, -Infinity].findIndex((end) => end < at - half);
      ends[row] = at + half;
      const where = { x, y: 1, yref: "y domain", yanchor: "bottom", yshift: ROW * row, showarrow: false };
      layout.annotations.push({ ...where, text: escaped(text), font: { color: colour, weight: "bold" } });
    }
    layout.margin.t = MARGIN.t + ROW * ends.length;
    this.stage.style.setProperty("--above", `${ROW * ends.length}px`);
  }

  async draw() {
    const first = !this.plot._fullLayout,
      drag = this.board.drag();
    const dotted = this.figure.data.some((trace) => trace.meta && trace.type === "scatter");
    const dragmode = drag === "scroll" ? false : dotted ? drag : "zoom";
    const layout = { ...themed(this.figure.layout), dragmode, hovermode: false };
    [layout.xaxis, layout.yaxis].forEach((side, i) => {
      side.range = this.board.zoomed.get(this.links[i])?.slice() ?? side.range;
    });
    this.setRules(layout);
    Object.assign(layout, { width: this.plot.clientWidth, height: this.plot.clientHeight });
    await Plotly.react(this.plot, this.figure.data, layout, CONFIG);
    if (!first) return;
    this.plot.on("plotly_afterplot", () => this.mark());
    this.plot.on("plotly_relayout", (changed) => {
      const dragged = this.sides.filter((side) => `${side._name}.range[0]` in changed);
      this.board.zoom(new Map(dragged.map((side) => [this.links[this.sides.indexOf(side)], [...side.range]])));
    });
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

  // The dots, in pixels. Those of measured points have a row.
  spots() {
    const [x, y] = this.sides;
    return this.plot._fullData
      .filter((trace) => trace.mode === "markers" && trace.visible)
      .flatMap((trace) =>
        Array.from(trace.x, (across, i) => ({
          row: this.board.view.rows[trace.meta?.which[i]],
          x: x.l2p(across),
          y: y.l2p(trace.y[i]),
          trace,
        })),
      )
      .filter((spot) => Number.isFinite(spot.x + spot.y));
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
      .map((spot) => ({ ...spot, kind: "chosen", colour: this.board.viewer.colours.get(spot.row) }));
    const marks = [...extras, ...rings.slice(0, MOST_MARKS)].map(({ kind, x, y, colour }) =>
      element("i", {
        className: `mark ${kind} ${kind === "here" && !up ? "upright" : ""}`,
        style: px({ left: x, top: y }) + (colour ? `;border-color:${colour}` : ""),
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

  // The pointer's place in pixels, if it is inside the chart, and the dot or the column that it points to.
  under(event) {
    const box = this.layer.getBoundingClientRect(),
      at = { x: event.x - box.x, y: event.y - box.y };
    if (!this.marked || at.x < 0 || at.y < 0 || at.x > box.width || at.y > box.height) return null;
    const apart = (spot) => Math.hypot(spot.x - at.x, spot.y - at.y);
    // A dot hides those of earlier traces, so one that lies under the pointer goes before a nearer, hidden one.
    const layer = (spot) => (spot.trace && apart(spot) <= 0.7 * spot.trace.marker.size ? spot.trace.index : -1);
    const near = [...this.spots(), ...this.extras().filter((extra) => extra.row)]
      .filter((spot) => apart(spot) < REACH)
      .sort((a, b) => layer(b) - layer(a) || apart(a) - apart(b));
    const columns = this.plot._fullData.find((trace) => trace.meta && trace.type === "heatmap");
    const column = columns?.x.findLastIndex((edge) => edge <= this.sides[0].p2l(at.x));
    const row = columns ? this.board.view.rows[columns.meta.which[column]] : near.find((spot) => spot.row)?.row;
    return { at, row, spot: near[0] };
  }

  hover(event) {
    const { at, row, spot } = (!event.buttons && this.under(event)) || {};
    this.tip.hidden = !row && !spot;
    if (this.tip.hidden) return;
    const { viewer } = this.board,
      { axes, labels, layout } = this.figure;
    const isPoint = row && viewer.entries.has(row) && (!spot || spot.row);
    // A side without a label shows a projection, whose numbers mean nothing.
    const read = this.sides.map((side, i) => {
      const isNew = labels[i] && !(isPoint && axes[i]) && !layout[side._name].ticktext;
      return isNew && `${labels[i]}: ${short(side.p2l((spot ?? at)[i ? "y" : "x"]))}`;
    });
    const point = isPoint && `Point ${row}: ${viewer.where(viewer.entries.get(row).position)}`;
    this.tip.textContent = [point, this.figure.data[spot?.trace?.index]?.name, ...read].filter(Boolean).join("\n");
    const left = Math.min(event.x + 14, innerWidth - this.tip.offsetWidth - 4);
    this.tip.style = `left:${left}px;top:${event.y + 14}px`;
  }

  clicked(event) {
    const { at, row } = this.under(event) ?? {};
    const [x, y] = this.sides,
      {
        axes: [across, up],
        slab,
      } = this.figure;
    if (row) this.board.viewer.choose([row], event.shiftKey);
    else if (at && across)
      this.board.onPlace({
        [across]: x.p2l(at.x),
        [up]: y.p2l(at.y),
        [slab?.[0]]: slab && (slab[1] + slab[2]) / 2,
      });
  }
}
