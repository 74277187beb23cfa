// Keeps the page in step with the agent.
const TOKEN = new URLSearchParams(location.search).get("token");
const POLL_MS = 500;
const LOST_S = 4; // without an answer
const viewer = new Viewer((rows) => api(`patterns?${rows.map((row) => `row=${row}`).join("&")}`));
const board = new Board(viewer);
let now = null; // the status
let log = null;
let heard = null; // when the agent last answered
let framed = { row: null, due: 0 };
let [drawing, pressed, restsUntil] = [false, false, 0]; // reasons not to draw the charts yet
let finished = false; // the campaign is over, and all of it is shown

async function api(path, options = {}, patience_s = 60) {
  const headers = { Authorization: `Bearer ${TOKEN}`, "Content-Type": "application/json" };
  const reply = await fetch(`api/${path}`, {
    ...options,
    headers,
    signal: AbortSignal.timeout(1000 * patience_s),
  }).catch(() => Promise.reject(new Error("the agent does not answer")));
  if (!reply.ok)
    throw new Error(
      await reply.json().then(
        ({ detail }) => detail,
        () => reply.statusText,
      ),
    );
  return reply.status === 204
    ? null
    : reply.headers.get("Content-Type") === "image/png"
      ? reply.blob()
      : reply.json();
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
  showControls();
}

const isBehind = () =>
  !board.view.stamp ||
  board.view.is_preview ||
  String(board.view.rows) !==
    String([...viewer.entries.values()].filter((e) => !e.refusal && !e.excluded).map((e) => e.row));

// Apart from the polling, since a view may take a while. It is not redrawn under a lasso.
async function readView() {
  drawing = true;
  try {
    const view = await api(`view?fresh=false&known=${board.view.stamp}`);
    restsUntil = Date.now() + 4 * POLL_MS;
    if (!view || pressed) return;
    showAnswer(view, viewer);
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
  const row = viewer.rows.length === 1 ? viewer.rows[0] : null,
    began = Date.now();
  if (row === framed.row || (viewer.following && began < framed.due)) return;
  framed = { row, due: Infinity };
  const png =
    row && (await api(`frame?row=${row}`).catch((error) => $("chosen").append(` (${error.message})`)));
  if (row !== framed.row) return;
  framed.due = Date.now() + 20 * (Date.now() - began);
  URL.revokeObjectURL($("frame").src);
  if (png) $("frame").src = $("frame-link").href = URL.createObjectURL(png);
  $("frame-link").dataset.caption = `raw frame ${row}`;
  $("frame-link").hidden = !png;
}

async function catchUp() {
  const session = (status) => status?.version.split("-")[0],
    before = session(log);
  now = await api(`status?page=${!finished}`, {}, LOST_S);
  if (session(now) !== before) {
    viewer.about = await api("about");
    viewer.entries.clear();
    board.view.stamp = "";
    $("title").textContent = viewer.about.title;
    $("steer").hidden = document.body.classList.toggle("read-only", viewer.about.read_only);
    buildPlace(viewer.about.axes);
  }
  showStatus();
  showControls();
  if (now.version !== log?.version) await readLog();
  finished = isOver() && !drawing && !isBehind();
  // The browser may share its machine with the agent.
  const sparing = !STATES[now.state]?.[1] && board.view.stamp && (document.hidden || Date.now() < restsUntil);
  if (isBehind() && !drawing && !sparing) readView().catch(console.error);
  showReviews();
  showMarks();
  showFrame();
}

function showLoss(error) {
  const since = heard ? ` at ${clock(heard)}` : "";
  if (!isOver()) showState("✕", "Lost the agent", "stop", `Last heard${since || ": never"}`);
  write(
    "alert",
    isOver()
      ? `The agent has stopped. To browse its patterns, run: sva dashboard ${viewer.about.folder}`
      : `Lost the agent${since}: ${error.message}. What you see may be out of date. Trying again…`,
  );
  $("alert").className = isOver() ? "card calm" : "card";
  $("steer").disabled = $("reviews").hidden = $("exclude").hidden = true;
}

async function poll() {
  const error = await catchUp().then(
    () => void (heard = Date.now() / 1000),
    (error) => error,
  );
  if (error) showLoss(error);
  $("alert").hidden = !error;
  document.body.classList.toggle("stale", Boolean(error));
  setTimeout(poll, error || finished ? 2 * POLL_MS : POLL_MS);
}

viewer.onChoice = () => {
  showFrame();
  showControls();
};
$("all").onchange = readLog;
$("charts").onpointerdown = () => (pressed = true);
for (const ending of ["pointerup", "pointercancel"]) addEventListener(ending, () => (pressed = false));
poll();
