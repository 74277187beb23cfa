// The patterns of the chosen points. Until one is chosen, it follows the latest.
const MOST_PATTERNS = 40;
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1d2733"];
const NOTHING = { text: "No pattern was kept for this point", showarrow: false };
const short = (value) =>
  typeof value === "number" ? String(+value.toPrecision(5)) : String(value ?? "unknown");
const escaped = (text) => element("p", {}, text).innerHTML.replaceAll("%", "&#37;"); // Plotly reads HTML and % in its labels

class Viewer {
  about = { axes: [] };
  entries = new Map(); // by row, in the order taken
  rows = [];
  following = true;
  turn = 0;
  onChoice = () => {};

  // `curves` gives the patterns of some rows.
  constructor(curves) {
    this.curves = curves;
    whenResized($("patterns"));
    $("previous").onclick = (event) => this.step(-1, event.shiftKey);
    $("next").onclick = (event) => this.step(1, event.shiftKey);
    $("point").onchange = () => this.choose([$("point").valueAsNumber]);
    $("offset").onchange = () => this.draw();
    $("latest").onclick = () => {
      this.following = true;
      this.follow();
      $("next").focus();
    };
    addEventListener("keydown", (event) => {
      const way = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (way && !event.altKey && !event.target.matches("input:not([type=checkbox]), select"))
        this.step(way, event.shiftKey);
    });
  }

  where(position, named = this.about.axes.length > 1) {
    const given = this.about.axes.filter(({ name }) => Object.hasOwn(position, name));
    return given
      .map(({ name, units }) => `${named || !units ? name : ""} ${short(position[name])} ${units}`.trim())
      .join(", ");
  }

  // A campaign that is over opens on its best point.
  begin() {
    this.following = false;
    if (this.board.view.best) this.set([this.board.view.best]);
  }

  follow() {
    const latest = [...this.entries.keys()].at(-1);
    if (this.following && latest && String(this.rows) !== String(latest)) this.set([latest]);
    $("latest").hidden = this.following || this.about.read_only;
  }

  step(way, adding) {
    const rows = [...this.entries.keys()];
    this.choose([rows[rows.indexOf(this.rows.at(-1)) + way]], adding);
  }

  choose(rows, adding = false) {
    if (!(rows = rows.filter((row) => this.entries.has(row))).length) return;
    const kept = adding || $("keep").checked ? this.rows.filter((row) => !rows.includes(row)) : [];
    this.following = false;
    $("latest").hidden = this.about.read_only;
    this.set([...kept, ...new Set(rows)]);
  }

  set(rows) {
    this.rows = rows;
    if (document.activeElement !== $("point")) $("point").value = rows.at(-1);
    this.describe();
    this.board.mark();
    this.draw();
    this.onChoice();
  }

  describe() {
    const entry = this.entries.get(this.rows.at(-1)),
      { rows, values } = this.board.view;
    if (!entry) return;
    const value = values[rows.indexOf(entry.row)]?.toFixed(2);
    const outcomes = Object.entries(entry.outcomes).map(([name, number]) => `${name} ${short(number)}`);
    const facts = [
      this.where(entry.position),
      entry.mode,
      ...outcomes,
      value && `value ${value}`,
      entry.refusal && `refused: ${entry.refusal}`,
      entry.excluded && "excluded",
      !entry.time && entry.run,
    ];
    const many =
      this.rows.length > MOST_PATTERNS ? `${MOST_PATTERNS} of ${this.rows.length} points are drawn. ` : "";
    $("chosen").textContent = `${many}Point ${entry.row}: ${facts.filter(Boolean).join(" · ")}`;
  }

  async draw() {
    const turn = ++this.turn,
      count = Math.min(this.rows.length, MOST_PATTERNS);
    if (!count) return;
    const first = (row) => this.entries.get(row)?.position[this.about.axes[0].name];
    const sorted = this.rows.toSorted((a, b) => first(a) - first(b) || a - b);
    const rows = Array.from(
      { length: count },
      (_, i) => sorted[Math.round((i * (sorted.length - 1)) / (count - 1 || 1))],
    );
    const curves = await this.curves(rows).catch((error) => {
      $("chosen").append(` (no pattern: ${error.message})`);
      return [];
    });
    await plotlyLoaded;
    if (turn !== this.turn) return;
    const detectors = [...new Set(curves.map((curve) => curve.detector))];
    const tallest = (y) => y.reduce((most, value) => (Math.abs(value) > most ? Math.abs(value) : most), 0);
    const traces = curves.map(({ row, detector, abscissa, y }) => {
      const i = rows.indexOf(row),
        panel = detectors.indexOf(detector),
        side = panel ? panel + 1 : "";
      const lift = $("offset").checked
        ? i * tallest(curves.find((c) => c.detector === detector).y) * Math.max(0.06, 1 / count)
        : 0;
      const color = count <= COLOURS.length ? COLOURS[i] : blend(i / (count - 1));
      return {
        type: "scatter",
        mode: y.length > 1 ? "lines" : "markers",
        x: abscissa ?? undefined,
        xaxis: `x${side}`,
        yaxis: `y${side}`,
        y: y.map((value) => (value === null ? NaN : value + lift)),
        line: { width: 1.2, color },
        name: escaped(`${row}: ${this.where(this.entries.get(row)?.position ?? {}, false)}`),
        showlegend: !panel && count > 1 && count <= COLOURS.length,
        hoverlabel: { namelength: -1 },
      };
    });
    const layout = {
      margin: { l: 58, r: 14 },
      dragmode: TOUCH ? false : "zoom",
      uirevision: this.board.zooms,
      showlegend: true,
      legend: { x: 1, xanchor: "right", bgcolor: "#ffffffb0", font: { size: 11 } },
    };
    if (detectors.length > 1) layout.grid = { rows: 1, columns: detectors.length, pattern: "independent" };
    detectors.forEach((detector, i) => {
      const own = this.about.abscissa_label || (curves[0].abscissa ? "abscissa" : "bin");
      layout[`xaxis${i ? i + 1 : ""}`] = { title: { text: escaped(detector || own) } };
    });
    layout.yaxis = { title: { text: "signal" } };
    if (!traces.length)
      Object.assign(layout, { xaxis: { visible: false }, yaxis: { visible: false }, annotations: [NOTHING] });
    await Plotly.react($("patterns"), traces, themed(layout), { ...CONFIG, doubleClick: "autosize" });
  }
}

// From dark blue to orange, which differ in lightness too.
function blend(share) {
  return `rgb(${[
    [0, 230],
    [63, 159],
    [115, 0],
  ].map(([from, to]) => Math.round(from + share * (to - from)))})`;
}
