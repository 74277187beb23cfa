// What the page says of the agent's state, its points and its decisions.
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
const OUTCOMES = { pending: "queued", waiting: "waiting", approved: "approved" };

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

function showStatus() {
  const [icon, tone, name = now.state[0].toUpperCase() + now.state.slice(1)] = STATES[now.state] ?? ["…"];
  const left = now.until > now.time + 0.5 ? `${duration(now.until - now.time)} left` : "";
  const pausing = now.mode === "paused" && !tone ? "pausing after this point" : "";
  showState(icon, name, pausing ? "wait" : tone, [now.detail, left, pausing].filter(Boolean).join(" · "));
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
  const open = ({ outcome, proposal }) => ({
    ...proposal,
    kind: outcome === "waiting" && now.mode === "review" ? "review" : "queued",
  });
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

function sweep(proposal) {
  const ends = Object.entries(proposal.sweep ?? {}).flatMap(([name, pair]) =>
    pair.map((at) => viewer.where({ [name]: at })),
  );
  return [...new Set(ends)].join(" to ");
}

function showLog() {
  const item = (time, who, what, tag, tone, why) => ({
    time,
    node: element(
      "li",
      {},
      element("small", {}, clock(time)),
      element("p", {}, element("b", {}, who), ` ${what}`),
      element("span", { className: `tag ${tone}` }, tag),
      element("small", {}, why.filter(Boolean).join(" · ")),
    ),
  });
  const decisions = log.decisions.map(({ time, proposal: p, accepted, verdict, outcome, detail }) =>
    item(
      time,
      p.author,
      [sweep(p) || viewer.where(p.position), p.mode, p.plan?.name].filter(Boolean).join(", "),
      accepted ? (OUTCOMES[outcome] ?? outcome) : "refused",
      !accepted || outcome === "failed" ? "bad" : outcome in OUTCOMES ? "open" : "",
      [p.reason, verdict, detail],
    ),
  );
  const commands = log.orders
    .filter(({ body, accepted }) => !accepted || body.kind !== "suggest")
    .map(({ time, author, body, accepted, verdict }) =>
      item(time, author, `command: ${body.kind}`, accepted ? "done" : "refused", accepted ? "" : "bad", [
        verdict,
      ]),
    );
  $("log").replaceChildren(
    ...[...decisions, ...commands].sort((a, b) => b.time - a.time).map(({ node }) => node),
  );
}
