// The charts, for the dashboard and the report.
const $ = (id) => document.getElementById(id);
const MOST_MARKS = 400;
const CONFIG = { displayModeBar: false, showTips: false, doubleClick: false };
const MARGIN = { l: 58, r: 84, t: 8, b: 38 };
const TOUCH = matchMedia("(pointer: coarse)").matches;
const plotlyLoaded = window.Plotly ?? new Promise((done) => ($("library").onload = done));

// Strings become text nodes, so names are never read as HTML.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function themed(layout) {
  const side = {
    gridcolor: "#e8ebef",
    zeroline: false,
    linecolor: "#8793a0",
    ticks: "outside",
    ticklen: 3,
    exponentformat: "power",
    title: { standoff: 4, font: { size: 12 } },
  };
  const bar = {
    thickness: 9,
    outlinewidth: 0,
    xpad: 6,
    ypad: 0,
    title: { side: "right", font: { size: 12 } },
    tickfont: { size: 11 },
    exponentformat: "e",
  };
  const template = {
    data: {
      heatmap: [{ colorbar: bar }],
      scatter: [{ marker: { colorbar: bar }, unselected: { marker: { opacity: 1 } } }],
    },
    layout: {
      font: { family: "system-ui, sans-serif", size: 12, color: "#1d2733" },
      xaxis: side,
      yaxis: side,
      margin: MARGIN,
      showlegend: false,
    },
  };
  return { ...structuredClone(layout), template };
}

function whenResized(plot, redraw) {
  new ResizeObserver(() => {
    const drawn = plot._fullLayout;
    if (drawn && Math.hypot(drawn.width - plot.clientWidth, drawn.height - plot.clientHeight) > 2) redraw();
  }).observe(plot.parentNode);
}

const legendEntry = ({ name, glyph, colour }) =>
  element("small", {}, element("span", { style: `color:${colour}` }, glyph), ` ${name}`);

class Board {
  panels = [];
  extras = [];
  ranges = {};
  zoomed = new Map(); // a range for each side that was zoomed. Charts that show the same quantity share it.
  zooms = 1;
  view = { rows: [], values: [], figures: [], further: [], stamp: "" };
  onPlace = () => {};

  constructor(viewer) {
    this.viewer = viewer;
    viewer.board = this;
    // A finger scrolls the page, unless the person chooses otherwise.
    $("scroll").checked = !($("scroll").parentNode.hidden = !TOUCH);
    const redraw = () => this.show(this.view).then(() => viewer.draw());
    for (const input of $("key").querySelectorAll("input")) input.onchange = redraw;
    $("unzoom").onclick = () => {
      this.zooms++;
      this.zoomed.clear();
      redraw();
    };
  }

  drag() {
    return document.querySelector("[name=drag]:checked").value;
  }

  async show(view) {
    await plotlyLoaded;
    this.view = view;
    $("further").parentNode.hidden = !view.further?.length;
    const figures = [...view.figures, ...($("further").checked ? view.further : [])];
    while (this.panels.length > figures.length) {
      const gone = this.panels.pop();
      Plotly.purge(gone.plot);
      gone.card.remove();
    }
    while (this.panels.length < figures.length) {
      this.panels.push(new Panel(this));
      $("charts").append(this.panels.at(-1).card);
    }
    $("charts").className = view.columns === 1 ? "stacked" : "";
    $("charts").style.setProperty("--columns", view.columns);
    figures.forEach((figure, i) => this.panels[i].label(figure)); // first, so that each is drawn at its final size
    for (const panel of this.panels) {
      const isNew = !panel.plot._fullLayout;
      await panel.draw();
      if (isNew) await new Promise((done) => setTimeout(done)); // the first is of use before the last is drawn
    }
    this.mark();
    this.viewer.refresh();
  }

  zoom(ranges) {
    for (const [side, range] of ranges) this.zoomed.set(side, range);
    for (const panel of this.panels) if (panel.links.some((side) => ranges.has(side))) panel.draw();
  }

  // Further points, each with its kind, position and perhaps its row.
  lay(points, ranges = {}) {
    const numbers = (position) =>
      Object.fromEntries(
        this.viewer.about.axes.map(({ name, choices }) => [
          name,
          choices ? choices.indexOf(position[name]) : position[name],
        ]),
      );
    this.extras = points.slice(-MOST_MARKS).map((point) => ({ ...point, numbers: numbers(point.position) }));
    this.ranges = ranges;
    this.mark();
  }

  mark() {
    this.panels.forEach((panel) => panel.mark());
  }
}
