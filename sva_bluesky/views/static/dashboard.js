// Keeps the page in step with the agent.
const TOKEN = new URLSearchParams(location.search).get("token"), POLL_MS = 400, LOST_S = 4;
const STATES = {
  moving: ["→"], measuring: ["●"], deciding: ["…"], starting: ["…"], waiting: ["…", "wait"], review: ["?", "wait", "Waiting for approval"],
  paused: ["❚❚", "wait"], "waiting for beam": ["⚠", "wait"], halted: ["■", "stop"], ended: ["✓", "done"],
};
const OUTCOMES = { pending: "queued", waiting: "waiting", approved: "approved" };
const viewer = new Viewer((rows) => api(`patterns?${rows.map((row) => `row=${row}`).join("&")}`));
const board = new Board(viewer);
let framed = { row: null, due: 0 }, restsUntil = 0;
let now = null, log = null, heard = null, drawing = false, pressed = false, finished = false;

async function api(path, options = {}, patience_s = 60) {
  const headers = { Authorization: `Bearer ${TOKEN}`, "Content-Type": "application/json" };
  const reply = await fetch(`api/${path}`, { ...options, headers, signal: AbortSignal.timeout(1000 * patience_s) })
    .catch(() => Promise.reject(new Error("the agent does not answer")));
  if (!reply.ok) throw new Error(await reply.json().then(({ detail }) => detail, () => reply.statusText));
  return reply.status === 204 ? null : reply.headers.get("Content-Type") === "image/png" ? reply.blob() : reply.json();
}

function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${String(minutes % 60).padStart(2, "0")} min`;
}

const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");
const isOver = () => ["halted", "ended"].includes(now?.state);

function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text; // or a screen reader would repeat it
}

function showState(icon, name, tone, detail) {
  write("state", `${icon} ${name}`);
  write("detail", detail);
  $("now").dataset.tone = tone ?? "";
  document.title = `${name} · ${viewer.about.title ?? "sva"}`;
}

function showBudget(id, spent, total, words) {
  $(id).querySelector(".figure").textContent = words(spent);
  $(id).querySelector(".left").textContent = total ? `${words(Math.max(0, total - spent))} left of ${words(total)}` : "";
  Object.assign($(id).querySelector("progress"), { hidden: !total, max: total || 1, value: spent });
}

function showStatus() {
  const [icon, tone, name = now.state[0].toUpperCase() + now.state.slice(1)] = STATES[now.state] ?? ["…"];
  const left = now.until > now.time + 0.5 ? `${duration(now.until - now.time)} left` : "";
  const pausing = now.mode === "paused" && !tone ? "pausing after this point" : "";
  showState(icon, name, pausing ? "wait" : tone, [now.detail, left, pausing].filter(Boolean).join(" · "));
  const known = viewer.about.axes.filter(({ name }) => Object.hasOwn(now.positions, name));
  $("positions").hidden = !known.length;
  $("positions").replaceChildren(...known.map(({ name, units }) =>
    element("div", {}, element("small", {}, name), element("p", { className: "figure" }, `${short(now.positions[name])} ${units}`))));
  showBudget("points", now.points, now.num, String);
  showBudget("beam", now.spent_s, now.budget_s, duration);
  $("beam").hidden = viewer.about.read_only && !now.spent_s;
  $("steer").disabled = isOver();
}

function showMarks() {
  const shown = new Set(board.view.rows);
  const kind = (entry) => (entry.refusal ? "refused" : entry.excluded ? "excluded" : "new");
  const open = ({ outcome, proposal }) => ({ ...proposal, kind: outcome === "waiting" && now.mode === "review" ? "review" : "queued" });
  board.lay([
    ...log.decisions.filter((d) => !d.accepted).map((d) => ({ ...d.proposal, kind: "refused" })),
    ...[...viewer.entries.values()].filter((e) => e.excluded || !shown.has(e.row)).map((e) => ({ ...e, kind: kind(e) })),
    ...log.open.slice(0, 200).map(open),
    { kind: "here", position: now.positions },
  ], now.ranges);
}

function showLog() {
  const item = (time, who, what, tag, tone, why) => ({ time, node: element("li", {},
    element("small", {}, clock(time)), element("p", {}, element("b", {}, who), ` ${what}`),
    element("span", { className: `tag ${tone}` }, tag), element("small", {}, why.filter(Boolean).join(" · "))) });
  const decisions = log.decisions.map(({ time, proposal: p, accepted, verdict, outcome, detail }) => item(
    time, p.author, [viewer.where(p.position), p.mode, p.plan?.name].filter(Boolean).join(", "),
    accepted ? OUTCOMES[outcome] ?? outcome : "refused", !accepted || outcome === "failed" ? "bad" : outcome in OUTCOMES ? "open" : "",
    [p.reason, verdict, detail]));
  const orders = log.orders.filter(({ body, accepted }) => !accepted || body.kind !== "suggest").map(({ time, author, body, accepted, verdict }) =>
    item(time, author, `ordered: ${body.kind}`, accepted ? "done" : "refused", accepted ? "" : "bad", [verdict]));
  $("log").replaceChildren(...[...decisions, ...orders].sort((a, b) => b.time - a.time).map(({ node }) => node));
}

async function readLog() {
  const after = [...viewer.entries.keys()].at(-1) ?? 0;
  log = await api(`log?after=${after}&last=${$("all").checked ? 5000 : 100}`);
  for (const entry of log.measurements) viewer.entries.set(entry.row, entry);
  for (const row of log.replaced) viewer.entries.delete(row);
  const excluded = new Set(log.excluded);
  viewer.entries.forEach((entry) => (entry.excluded = excluded.has(entry.row)));
  if (!viewer.about.read_only) viewer.follow();
  viewer.describe();
  showLog();
}

const isBehind = () => !board.view.stamp || String(board.view.rows) !==
  String([...viewer.entries.values()].filter((e) => !e.refusal && !e.excluded).map((e) => e.row));

// Apart from the polling, since a view may take a while. It is not redrawn under a lasso.
async function readView() {
  drawing = true;
  try {
    const view = await api(`view?known=${board.view.stamp}`);
    if (!view || pressed) return;
    const lines = view.answer.length ? view.answer : [view.headline];
    $("answer").replaceChildren(...lines.flatMap((line) => [line.startsWith(" ") ? element("b", {}, line) : line, " "]));
    await plotlyLoaded;
    const began = Date.now();
    await board.show(view);
    restsUntil = Date.now() + Math.min(20 * (Date.now() - began), 10_000);
    if (viewer.about.read_only && viewer.following) viewer.begin();
    viewer.describe();
    showMarks();
  } finally {
    drawing = false;
  }
}

// Frames are large, so while it follows a quick campaign it skips some.
async function showFrame() {
  const row = viewer.rows.length === 1 ? viewer.rows[0] : null, began = Date.now();
  if (row === framed.row || (viewer.following && began < framed.due)) return;
  framed = { row, due: Infinity };
  const png = row && await api(`frame?row=${row}`).catch((error) => $("chosen").append(` (${error.message})`));
  if (row !== framed.row) return;
  framed.due = Date.now() + 20 * (Date.now() - began);
  URL.revokeObjectURL($("frame").src);
  if (png) $("frame").src = $("frame-link").href = URL.createObjectURL(png);
  $("frame-link").dataset.caption = `raw frame ${row}`;
  $("frame-link").hidden = !png;
}

async function catchUp() {
  const sitting = (status) => status?.version.split("-")[0], before = sitting(log);
  now = await api(`status?page=${!finished}`, {}, LOST_S);
  if (sitting(now) !== before) {
    viewer.about = await api("about");
    viewer.entries.clear();
    board.view.stamp = "";
    $("title").textContent = viewer.about.title;
    $("steer").hidden = document.body.classList.toggle("read-only", viewer.about.read_only);
    buildPlace(viewer.about.axes);
  }
  showStatus();
  if (now.version !== log?.version) await readLog();
  finished = isOver() && !drawing && !isBehind();
  // The browser may share its machine with the agent.
  const sparing = !STATES[now.state]?.[1] && board.view.stamp && (document.hidden || Date.now() < restsUntil);
  if (isBehind() && !drawing && !sparing) readView().catch(console.error);
  [showControls, showReviews, showMarks, showFrame].forEach((show) => show());
}

function showLoss(error) {
  const since = heard ? ` at ${clock(heard)}` : "";
  if (!isOver()) showState("✕", "Lost the agent", "stop", `Last heard${since || ": never"}`);
  write("alert", isOver()
    ? `The agent has stopped. To browse its patterns, run: sva dashboard ${viewer.about.folder}`
    : `Lost the agent${since}: ${error.message}. What you see may be out of date. Trying again…`);
  $("alert").className = isOver() ? "card calm" : "card";
  $("steer").disabled = $("reviews").hidden = $("exclude").hidden = true;
}

async function poll() {
  const error = await catchUp().then(() => void (heard = Date.now() / 1000), (error) => error);
  if (error) showLoss(error);
  $("alert").hidden = !error;
  document.body.classList.toggle("stale", Boolean(error));
  setTimeout(poll, error || finished ? 2.5 * POLL_MS : POLL_MS);
}

viewer.onChoice = () => { showFrame(); showControls(); };
$("all").onchange = readLog;
$("charts").onpointerdown = () => (pressed = true);
for (const ending of ["pointerup", "pointercancel"]) addEventListener(ending, () => (pressed = false));
poll();
