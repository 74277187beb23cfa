// One gesture is one command, aimed at what was shown. Each gets a true verdict, or is said to have none.
const SETTLE_MS = 800; // a control that has just been used, or has changed its meaning, takes no press
const RETRY_S = 15; // a command that arrives later than this may no longer be wanted
const SHOWN_MS = { done: 8000, refused: 20_000 };
let lastSent = Promise.resolve();
let unanswered = null; // the latest command, if it got no reply

const signature = () => $("author").value.trim() || "person";

function rest(control, ms = SETTLE_MS) {
  clearTimeout(control.waking);
  control.readyAt = ms ? performance.now() + ms : 0;
  control.ariaDisabled = String(ms > 0);
  if (ms < Infinity) control.waking = setTimeout(() => (control.ariaDisabled = "false"), ms);
}

// The event's own time counts, since a busy page hears of it late.
async function press(control, event, command) {
  if (event.timeStamp < control.readyAt || event.detail > 1) return false;
  rest(control, Infinity);
  const accepted = await send(command);
  if (control.readyAt === Infinity) rest(control);
  return accepted;
}

function aim(button, label, command, onPress = () => {}) {
  if (button.textContent === label) return;
  button.textContent = label;
  button.onclick = (event) => {
    onPress();
    press(button, event, command);
  };
  rest(button);
}

// In turn, so that none overtakes another.
function send(command) {
  const request_id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const body = JSON.stringify({ ...command, author: signature(), request_id });
  const deadline = Date.now() + 1000 * RETRY_S;
  return (lastSent = lastSent.then(async () => {
    unanswered = null;
    showVerdict("open", "Sent. Waiting for the agent's answer…");
    const verdict = await deliver(body, deadline);
    if (verdict) return showRuling(verdict.accepted, verdict.reason);
    unanswered = { request_id, isReported: false };
    showVerdict("open", "No answer. It is not known whether the command was carried out.");
    return false;
  }));
}

// The agent carries out a command only once, however often its id comes.
async function deliver(body, deadline) {
  for (let tries = 0; !tries || Date.now() < deadline; tries++) {
    try {
      return await api("orders", { method: "POST", body }, 120);
    } catch (error) {
      if (error instanceof Refusal && !tries) return { accepted: false, reason: error.message };
      showVerdict("open", "No answer yet. Asking again…");
      await sleep(1000);
    }
  }
}

function showVerdict(kind, words) {
  clearTimeout($("verdict").clearing);
  $("verdict").dataset.kind = kind;
  write("verdict", words);
  if (kind in SHOWN_MS) $("verdict").clearing = setTimeout(() => write("verdict", ""), SHOWN_MS[kind]);
}

function showRuling(accepted, reason) {
  showVerdict(accepted ? "done" : "refused", `${accepted ? "Done" : "Refused"}: ${reason}.`);
  return accepted;
}

// Once the agent is back, its log tells what became of a command without a reply.
function settleUnanswered() {
  if (!unanswered) return;
  const found = log.orders.find(({ body }) => body.request_id === unanswered.request_id);
  if (found) showRuling(found.accepted, found.verdict);
  else if (!unanswered.isReported) showVerdict("refused", "Not done: the agent has no record of your last command.");
  unanswered = found ? null : { ...unanswered, isReported: true };
}

// A point that was accepted may still be dropped before its turn.
function reportDropped(openBefore) {
  const reviewed = new Set(log.orders.filter(({ body }) => body.kind === "review").map(({ body }) => body.id));
  const own = new Set(openBefore.filter((d) => d.proposal.author === signature()).map((d) => d.proposal.id));
  for (const { proposal, accepted, verdict } of log.decisions)
    if (!accepted && own.has(proposal.id) && !reviewed.has(proposal.id))
      showVerdict("refused", `Your point at ${viewer.where(proposal.position)} will not be measured: ${verdict}.`);
}

// A key that is held down is one gesture too.
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter") event.preventDefault();
});
