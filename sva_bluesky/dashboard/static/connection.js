// Requests to the agent, and the patterns that the page keeps for when the agent is gone.
const TOKEN = new URLSearchParams(location.search).get("token");
const MOST_KEPT = 160e6; // bytes of packed patterns
const KEEP_MS = 250; // between two requests for patterns that nobody has chosen

class Refusal extends Error {} // the agent has answered, and said no

async function api(path, options = {}, patience_s = 60) {
  const headers = { Authorization: `Bearer ${TOKEN}`, "Content-Type": "application/json" };
  try {
    const reply = await fetch(`api/${path}`, { ...options, headers, signal: AbortSignal.timeout(1000 * patience_s) });
    if (reply.status === 204) return null;
    if (reply.ok) return await (reply.headers.get("Content-Type") === "image/png" ? reply.blob() : reply.json());
    if (reply.status < 500) throw new Refusal((await reply.json().catch(() => ({}))).detail ?? reply.statusText);
  } catch (error) {
    if (error instanceof Refusal) throw error;
  }
  throw new Error("the agent does not answer");
}

// A hidden page's own timers may fire only once a minute, so it would miss the end. A worker's do not slow down.
const sleep = (() => {
  const code = "onmessage = ({ data, ports }) => setTimeout(() => ports[0].postMessage(0), data)";
  const timer = new Worker(URL.createObjectURL(new Blob([code], { type: "text/javascript" })));
  return (ms) =>
    new Promise((wake) => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => wake(port1.close());
      timer.postMessage(ms, [port2]);
    });
})();

class KeptPatterns {
  byRow = new Map(); // packed, in the order fetched
  abscissae = new Map(); // each distinct one, unpacked once
  size = 0;
  isFull = false;
  isFetching = false;

  static unpack = (text, Type) => new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);

  async fetch(rows) {
    const { abscissae, curves } = await api(`packed?${rows.map((row) => `row=${row}`).join("&")}`);
    for (const q of abscissae.filter((q) => q && !this.abscissae.has(q)))
      this.abscissae.set(q, KeptPatterns.unpack(q, Float64Array));
    for (const row of rows.filter((row) => !this.byRow.has(row))) {
      const own = curves.filter((curve) => curve.row === row);
      this.byRow.set(
        row,
        own.map((curve) => ({ ...curve, abscissa: this.abscissae.get(abscissae[curve.abscissa]) })),
      );
      for (const { y } of own) this.size += y.length;
    }
  }

  async of(rows) {
    if (this.lacking(rows).length) await this.fetch(this.lacking(rows));
    const curves = rows.flatMap((row) => this.byRow.get(row) ?? []);
    for (const [row, oldest] of this.byRow) {
      if (this.size <= MOST_KEPT) break;
      for (const { y } of oldest) this.size -= y.length;
      this.byRow.delete(row);
      this.isFull = true;
    }
    return curves.map((curve) => ({ ...curve, y: Array.from(KeptPatterns.unpack(curve.y, Float32Array)) }));
  }

  lacking(rows) {
    return rows.filter((row) => !this.byRow.has(row));
  }

  // Those of `rows` that there is still room for.
  wanted(rows) {
    return this.isFull || this.size > MOST_KEPT ? [] : this.lacking(rows);
  }

  // The newest first, and slowly, to spare a campaign that runs.
  async keep(rows, isUrgent) {
    if (this.isFetching) return;
    this.isFetching = true;
    try {
      while (this.wanted(rows).length) {
        await this.fetch(this.wanted(rows).slice(-MOST_PATTERNS));
        if (!isUrgent()) await sleep(KEEP_MS);
      }
    } finally {
      this.isFetching = false;
    }
  }
}
