// The patterns of the chosen points. Until one is chosen, it follows the latest.
const MOST_PATTERNS = 40;
const MOST_NAMED = 7; // more patterns get a colour scale in place of a name each
// It rises in lightness, and shares no colour with the regions or the phases.
const SCALE = [[13, 8, 135], [126, 3, 168], [204, 71, 120], [248, 149, 64]];
const INK = "#1d2733";
const NOTHING = { text: "No pattern was kept for this point", showarrow: false };
const short = (value) =>
  typeof value === "number" ? String(+value.toPrecision(5)) : String(value ?? "unknown");
const escaped = (text) => element("p", {}, text).innerHTML.replaceAll("%", "&#37;"); // Plotly reads HTML and % in its labels

class Viewer {
  about = { axes: [] };
  entries = new Map(); // by row, in the order taken
  rows = [];
  colours = new Map(); // of the rows that are drawn, if they are several
  following = true;
  typing = false; // in the box of the point's number
  turn = 0;
  onChoice = () => {};

  // `curves` gives the patterns of some rows.
  constructor(curves) {
    this.curves = curves;
    whenResized($("patterns"), () => Plotly.Plots.resize($("patterns")));
    $("previous").onclick = (event) => this.step(-1, event.shiftKey);
    $("next").onclick = (event) => this.step(1, event.shiftKey);
    $("point").oninput = () => (this.typing = true);
    $("point").onchange = $("point").onblur = () => this.takeNumber();
    $("point").onkeydown = (event) => void (event.key === "Enter" && this.takeNumber());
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

  takeNumber() {
    if (!this.typing) return;
    const row = $("point").valueAsNumber;
    this.typing = false;
    if (this.entries.has(row)) return this.choose([row]);
    this.describe();
    if (!Number.isNaN(row)) $("chosen").prepend(`There is no point ${row}. `);
  }

  step(way, adding) {
    const rows = [...this.entries.keys()];
    this.choose([rows[rows.indexOf(this.rows.at(-1)) + way]], adding);
  }

  choose(rows, adding = false) {
    if (!(rows = rows.filter((row) => this.entries.has(row))).length) return;
    const kept = adding || $("keep").checked ? this.rows.filter((row) => !rows.includes(row)) : [];
    this.following = this.typing = false;
    $("latest").hidden = this.about.read_only;
    this.set([...kept, ...new Set(rows)]);
  }

  set(rows) {
    this.rows = rows;
    this.describe();
    this.draw();
    this.board.mark();
    this.onChoice();
  }

  // A new view may know more of the chosen points.
  refresh() {
    if (this.drawn === this.basis()) return;
    this.describe();
    this.draw();
  }

  basis() {
    return JSON.stringify([this.board.view.abscissa_label, this.rows.map((row) => this.direction(row))]);
  }

  direction(row) {
    const { rows, directions } = this.board.view;
    return directions?.[rows.indexOf(row)];
  }

  describe() {
    const entry = this.entries.get(this.rows.at(-1)),
      { rows, facts } = this.board.view;
    if (!entry) return;
    if (!this.typing && $("point").valueAsNumber !== entry.row) $("point").value = entry.row;
    const readings = Object.entries(entry.outcomes).map(([name, number]) => `${name}: measured ${short(number)}`);
    const all = [
      this.where(entry.position),
      entry.mode,
      ...(facts?.[rows.indexOf(entry.row)] ?? readings),
      entry.refusal && `refused: ${entry.refusal}`,
      entry.excluded && "excluded",
      !entry.time && entry.run,
    ];
    const many =
      this.rows.length > MOST_PATTERNS ? `${MOST_PATTERNS} of ${this.rows.length} points are drawn. ` : "";
    $("chosen").textContent = `${many}Point ${entry.row}: ${all.filter(Boolean).join(" · ")}`;
  }

  // The axis along which the chosen points differ most, or else their numbers.
  measure() {
    const spread = ({ of, span }) => (Math.max(...this.rows.map(of)) - Math.min(...this.rows.map(of))) / span;
    const along = ({ name, low, high }) => ({
      of: (row) => this.entries.get(row)?.position[name],
      span: high - low,
      words: (value) => this.where({ [name]: value }),
    });
    const axes = this.about.axes.filter((axis) => !axis.choices).map(along);
    const [widest] = axes.filter((axis) => spread(axis) > 0).sort((a, b) => spread(b) - spread(a));
    return widest ?? { of: (row) => row, words: (row) => `point ${row}` };
  }

  nameOf(row) {
    const { position = {}, mode } = this.entries.get(row) ?? {};
    const way = this.board.view.ways?.[this.direction(row)];
    return `${row}: ${[this.where(position, false), mode, way].filter(Boolean).join(", ")}`;
  }

  // Picks the rows to draw, gives them colours, and shows what those mean.
  arrange() {
    const { of, words } = this.measure(),
      count = Math.min(this.rows.length, MOST_PATTERNS);
    const sorted = this.rows.toSorted((a, b) => of(a) - of(b) || a - b);
    const rows = Array.from(
      { length: count },
      (_, i) => sorted[Math.round((i * (sorted.length - 1)) / (count - 1 || 1))],
    );
    const [low, high] = [of(rows[0]), of(rows.at(-1))];
    const share = (row, i) => (count > MOST_NAMED ? (of(row) - low) / (high - low) || 0 : i / (count - 1));
    this.colours = new Map(count > 1 ? rows.map((row, i) => [row, shade(share(row, i))]) : []);
    const line = (name, way, colour) => legendEntry({ name, glyph: way === "down" ? "╍╍" : "━━", colour });
    if (count > MOST_NAMED) {
      const bar = element("i", { style: `background:linear-gradient(90deg,${SCALE.map((c) => `rgb(${c})`)})` });
      const ways = [...new Set(rows.map((row) => this.direction(row)))].filter(Boolean);
      const styles = ways.map((way) => line(this.board.view.ways[way], way, INK));
      $("legend").replaceChildren(element("small", {}, words(low), bar, words(high)), ...styles);
    } else {
      const named = [...this.colours].map(([row, colour]) => line(this.nameOf(row), this.direction(row), colour));
      $("legend").replaceChildren(...named);
    }
    return rows;
  }

  async draw() {
    const turn = ++this.turn;
    if (!this.rows.length) return;
    const rows = this.arrange(),
      count = rows.length;
    this.drawn = this.basis();
    let nothing = NOTHING;
    const curves = await this.curves(rows).catch((error) => {
      nothing = { ...NOTHING, text: escaped(`The pattern cannot be loaded now: ${error.message}`) };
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
      const color = this.colours.get(row) ?? INK,
        dash = count > 1 && this.direction(row) === "down" ? "5px,3px" : "solid";
      return {
        type: "scatter",
        mode: y.length > 1 ? "lines" : "markers",
        x: abscissa ?? undefined,
        xaxis: `x${side}`,
        yaxis: `y${side}`,
        y: y.map((value) => (value === null ? NaN : value + lift)),
        line: { width: 1.2, color, dash },
        name: escaped(this.nameOf(row)),
        hoverlabel: { namelength: -1 },
      };
    });
    const layout = {
      margin: { l: 58, r: 14 },
      dragmode: this.board.drag() === "scroll" ? false : "zoom",
      uirevision: this.board.zooms,
      hovermode: "closest",
    };
    if (detectors.length > 1) layout.grid = { rows: 1, columns: detectors.length, pattern: "independent" };
    detectors.forEach((detector, i) => {
      const own = this.board.view.abscissa_label || this.about.abscissa_label;
      layout[`xaxis${i ? i + 1 : ""}`] = { title: { text: escaped(detector || own) } };
    });
    layout.yaxis = { title: { text: "Signal (arb. units)" } };
    if (!traces.length)
      Object.assign(layout, { xaxis: { visible: false }, yaxis: { visible: false }, annotations: [nothing] });
    await Plotly.react($("patterns"), traces, themed(layout), { ...CONFIG, doubleClick: "autosize" });
  }
}

// The scale's colour at a share of its length.
function shade(share) {
  const at = share * (SCALE.length - 1),
    i = Math.min(Math.floor(at), SCALE.length - 2);
  return `rgb(${SCALE[i].map((from, k) => Math.round(from + (at - i) * (SCALE[i + 1][k] - from)))})`;
}
