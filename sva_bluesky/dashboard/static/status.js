// What the page says of the agent's state and its points.
const STATES = {
  moving: ["→"],
  measuring: ["●"],
  deciding: ["…"],
  starting: ["…"],
  waiting: ["…", "wait"],
  review: ["?", "wait", "Waiting for approval"],
  paused: ["❚❚", "wait"],
  "waiting for beam": ["⚠", "wait"],
  halted: ["■", "stop"],
  ended: ["✓", "done"],
};

function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return minutes < 60
    ? `${minutes} min`
    : `${Math.floor(minutes / 60)} h ${String(minutes % 60).padStart(2, "0")} min`;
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
  $(id).querySelector(".left").textContent = total
    ? `${words(Math.max(0, total - spent))} left of ${words(total)}`
    : "";
  Object.assign($(id).querySelector("progress"), { hidden: !total, max: total || 1, value: spent });
}

const threeDigits = (value) => +Math.abs(value).toPrecision(3);

function showRamp() {
  const [{ units }] = viewer.about.axes;
  $("ramp").hidden = !viewer.about.ramps || isOver();
  if (now.state === "deciding" && now.rate === null) return; // between two exposures
  const lag_s = board.view.lag_s,
    still = now.state === "moving" ? "full speed" : "at rest";
  const behind = lag_s && now.rate ? `, or ${+Math.abs(now.rate * lag_s).toPrecision(2)} ${units}` : "";
  write("rate", now.rate ? `${now.rate > 0 ? "↑" : "↓"} ${threeDigits(60 * now.rate)} ${units}/min` : still);
  write("lag", lag_s ? `lag about ${+lag_s.toPrecision(2)} s${behind}` : "lag not known yet");
}

function showStatus() {
  const [icon, tone, name = now.state[0].toUpperCase() + now.state.slice(1)] = STATES[now.state] ?? ["…"];
  const left = now.until > now.time + 0.5 ? `${duration(now.until - now.time)} left` : "";
  const pausing = now.mode === "paused" && !tone ? "pausing after this point" : "";
  const why = !tone && log?.open.find(({ outcome }) => outcome === "pending")?.proposal.reason;
  const detail = [now.detail, left, pausing || why].filter(Boolean).join(" · ");
  showState(icon, name, pausing ? "wait" : tone, detail);
  showRamp();
  const known = viewer.about.axes.filter(({ name }) => Object.hasOwn(now.positions, name));
  $("positions").hidden = !known.length;
  $("positions").replaceChildren(
    ...known.map(({ name, units }) =>
      element(
        "div",
        {},
        element("small", {}, name),
        element("p", { className: "figure" }, `${short(now.positions[name])} ${units}`),
      ),
    ),
  );
  showBudget("points", now.points, now.num, String);
  showBudget("beam", now.spent_s, now.budget_s, duration);
  $("beam").hidden = viewer.about.read_only && !now.spent_s;
  $("steer").disabled = isOver();
}

function showMarks() {
  const shown = new Set(board.view.rows);
  const kind = (entry) => (entry.refusal ? "refused" : entry.excluded ? "excluded" : "new");
  const open = (decision) => ({ ...decision.proposal, kind: needsApproval(decision) ? "review" : "queued" });
  board.lay(
    [
      ...log.decisions.filter((d) => !d.accepted).map((d) => ({ ...d.proposal, kind: "refused" })),
      ...[...viewer.entries.values()]
        .filter((e) => e.excluded || !shown.has(e.row))
        .map((e) => ({ ...e, kind: kind(e) })),
      ...log.open.slice(0, 200).map(open),
      { kind: "here", position: now.positions },
    ],
    now.ranges,
  );
}
