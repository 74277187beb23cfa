// The decisions and commands, the latest first.
const RECENT = 100;
const OUTCOMES = { waiting: "queued", pending: "under way", released: "withdrawn", dropped: "refused" };
const TONES = { waiting: "open", approved: "open", pending: "open", failed: "bad", dropped: "bad" };
const COMMANDS = {
  suggest: () => "asked for a point",
  mode: ({ mode }) => (mode === "paused" ? "asked for a pause" : `chose the mode ${mode}`),
  resume: () => "asked to resume",
  review: ({ approve }) => `${approve ? "approved" : "rejected"} a point`,
  narrow: () => "changed the range",
  exclude: ({ row, excluded }) => `${excluded ? "excluded" : "took back"} point ${row}`,
  extend: () => "extended the campaign",
};

const authorName = (author) => (author === "sva" ? "agent" : author);
const needsApproval = ({ outcome }) => outcome === "waiting" && now.unpaused === "review";

function proposed({ position, sweep, branch, mode, plan }) {
  const ends = Object.entries(sweep ?? {}).flatMap(([name, pair]) => pair.map((at) => viewer.where({ [name]: at })));
  const where = [...new Set(ends)].join(" to ") || viewer.where(position);
  return [where, branch && `on the way ${branch}`, mode, plan?.name].filter(Boolean).join(", ");
}

function logItem(time, author, what, tag, tone, why) {
  const node = element(
    "li",
    {},
    element("small", {}, clock(time)),
    element("p", {}, element("b", {}, authorName(author)), ` ${what}`),
    element("span", { className: `tag ${tone}` }, tag),
    element("small", {}, why.filter(Boolean).join(" · ")),
  );
  return { time, node };
}

function showLog() {
  const rows = new Map([...viewer.entries.values()].map(({ id, row }) => [id, row]));
  const decisions = log.decisions.map((decision) => {
    const { time, proposal, accepted, verdict, outcome, detail } = decision;
    const point = outcome === "measured" && rows.has(proposal.id) && `point ${rows.get(proposal.id)}`;
    const tag = point || (needsApproval(decision) ? "needs approval" : (OUTCOMES[outcome] ?? outcome));
    const why = [proposal.reason, (!accepted || proposal.repeat) && verdict, detail];
    return logItem(time, proposal.author, proposed(proposal), tag, TONES[outcome] ?? "", why);
  });
  const isAmongDecisions = ({ time, body, accepted, verdict }) =>
    body.kind === "suggest" && (accepted || log.decisions.some((d) => d.verdict === verdict && time - d.time < 5));
  const commands = log.orders
    .filter((order) => !isAmongDecisions(order))
    .map(({ time, author, body, accepted, verdict }) =>
      logItem(time, author, COMMANDS[body.kind](body), ...(accepted ? ["done", ""] : ["refused", "bad"]), [verdict]),
    );
  const items = [...decisions, ...commands].sort((a, b) => b.time - a.time);
  $("all").parentNode.hidden = items.length <= RECENT;
  $("log").replaceChildren(...items.slice(0, $("all").checked ? Infinity : RECENT).map(({ node }) => node));
}
