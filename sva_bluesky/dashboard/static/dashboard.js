// Keeps the page in step with the agent.
const POLL_MS = 500;
const LOST_S = 4; // without an answer
const viewer = new Viewer((rows) => kept.of(rows));
const board = new Board(viewer);
let kept = new KeptPatterns();
let now = null; // the status
let log = null;
let heard = null; // when the agent last answered
let [drawing, pressed, restsUntil] = [false, false, 0]; // reasons not to draw the charts yet
let finished = false; // the campaign is over, and all of it is shown

async function readLog() {
  const after = [...viewer.entries.keys()].at(-1) ?? 0;
  const openBefore = log?.open ?? [];
  log = await api(`log?after=${after}&last=${$("all").checked ? 5000 : RECENT + 1}`);
  for (const entry of log.measurements) viewer.entries.set(entry.row, entry);
  for (const row of log.replaced) viewer.entries.delete(row);
  const excluded = new Set(log.excluded);
  viewer.entries.forEach((entry) => (entry.excluded = excluded.has(entry.row)));
  viewer.describe();
  showLog();
  reportDropped(openBefore);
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
    const about = viewer.about;
    const view = await api(`view?fresh=false&known=${board.view.stamp}`);
    if (!view || pressed || about !== viewer.about) return;
    showAnswer(view, viewer);
    await plotlyLoaded;
    const began = Date.now();
    await board.show(view);
    restsUntil = Date.now() + (view.is_preview ? 0 : Math.min(20 * (Date.now() - began), 10_000));
    if (viewer.about.read_only && viewer.following) viewer.begin();
    viewer.describe();
    showMarks();
  } finally {
    drawing = false;
  }
}

// The agent, or the data of its folder, are new to this page.
async function begin() {
  viewer.about = await api("about");
  viewer.entries.clear();
  kept = new KeptPatterns();
  if (viewer.about.read_only) Object.assign(viewer, { following: true, rows: [] }); // it is another analysis
  if (viewer.about.read_only) board.zoomed.clear();
  board.view.stamp = "";
  $("title").textContent = viewer.about.title;
  $("steer").hidden = document.body.classList.toggle("read-only", viewer.about.read_only);
  buildPlace(viewer.about.axes);
}

async function catchUp() {
  const session = (status) => status?.version.split("-")[0];
  now = await api(`status?page=${!finished}`, {}, LOST_S);
  if (session(now) !== session(log)) await begin();
  if (now.version !== log?.version) await readLog();
  // Exclude must keep its aim while a person is about to press it.
  if (!viewer.about.read_only && !$("exclude").matches(":hover, :focus-visible")) viewer.follow();
  // The browser may share its machine with the agent.
  const sparing = !STATES[now.state]?.[1] && board.view.stamp && (document.hidden || Date.now() < restsUntil);
  const rows = [...viewer.entries.keys()];
  finished = isOver() && !drawing && !isBehind() && !kept.wanted(rows).length;
  if (board.view.stamp) kept.keep(rows, isOver).catch(console.error);
  if (isBehind() && !drawing && !sparing) readView().catch(console.error);
  for (const show of [showStatus, showControls, showReviews, showMarks, showFrame, settleUnanswered]) show();
}

function showLoss(error) {
  const since = heard ? ` at ${clock(heard)}` : "";
  if (!isOver()) showState("✕", "Lost the agent", "stop", `Last heard${since || ": never"}`);
  write(
    "alert",
    isOver()
      ? `The agent has stopped${isBehind() ? " before the charts had its last points" : ""}. ` +
          "You can go on using this page, but do not reload it. " +
          `For raw frames, or to open it again, run: sva dashboard ${viewer.about.folder}`
      : `Lost the agent${since}: ${error.message}. What you see may be out of date. Trying again…`,
  );
  $("alert").className = isOver() ? "card calm" : "card";
  $("steer").disabled = $("reviews").hidden = $("exclude").hidden = true;
}

// What could not be fetched while the agent was away.
function showAgain() {
  frame.row = null;
  viewer.draw();
}

async function follow() {
  for (;;) {
    const error = await catchUp().catch((error) => error);
    if (error) showLoss(error);
    else heard = Date.now() / 1000;
    if (!error && !$("alert").hidden) showAgain();
    $("alert").hidden = !error;
    document.body.classList.toggle("stale", Boolean(error) && !isOver());
    await sleep(error || finished ? 2 * POLL_MS : POLL_MS);
  }
}

viewer.onChoice = () => {
  showFrame();
  showControls();
};
$("all").onchange = () => readLog().catch(showLog);
$("charts").onpointerdown = () => (pressed = true);
for (const ending of ["pointerup", "pointercancel"]) addEventListener(ending, () => (pressed = false));
follow();
