// The controls, each of which sends a command.
const MOST_REVIEWS = 50;

const number = (label, value = "") =>
  element("input", { type: "number", step: "any", required: true, ariaLabel: label, value });

function buildPlace(axes) {
  const fields = axes.map(({ name, choices }) =>
    choices
      ? element("select", {}, ...choices.map((choice) => element("option", {}, String(choice))))
      : number(name),
  );
  $("place").replaceChildren(
    ...axes.map(({ name, units }, i) => element("label", {}, `${name} `, fields[i], ` ${units}`)),
  );
  $("insist").parentNode.hidden = !axes.some((axis) => axis.one_way);
  board.onPlace = (place) =>
    axes.forEach(({ name, low, high, integer, choices }, i) => {
      if (!Object.hasOwn(place, name)) return;
      const value = Math.min(high, Math.max(low, place[name]));
      const digits = integer ? 0 : Math.min(20, Math.max(0, 3 - Math.round(Math.log10(high - low))));
      if (choices) fields[i].selectedIndex = Math.round(value);
      else fields[i].value = +value.toFixed(digits);
      $("measure").oninput();
    });
  submitting("measure", () => {
    const position = Object.fromEntries(
      axes.map(({ name, choices }, i) => [
        name,
        choices ? choices[fields[i].selectedIndex] : fields[i].valueAsNumber,
      ]),
    );
    const options = { priority: 1, repeat: $("repeat").checked, insist: $("insist").checked };
    $("insist").checked = false; // it cannot be undone, so it holds for one point
    return { kind: "suggest", points: [{ position, reason: "asked for on the dashboard", ...options }] };
  });
}

function buildRanges(axes) {
  const ends = axes
    .filter((axis) => !axis.choices)
    .map((axis) => {
      const [low, high] = now.ranges[axis.name] ?? [axis.low, axis.high];
      return { axis, low: number(`${axis.name} from`, low), high: number(`${axis.name} to`, high) };
    });
  $("ranges").replaceChildren(
    ...ends.map(({ axis, low, high }) =>
      element("span", {}, `${axis.name} `, low, " to ", high, ` ${axis.units}`),
    ),
  );
  submitting("narrow", () => {
    const narrowed = ends.filter(
      ({ axis, low, high }) => low.valueAsNumber !== axis.low || high.valueAsNumber !== axis.high,
    );
    return {
      kind: "narrow",
      ranges: Object.fromEntries(
        narrowed.map(({ axis, low, high }) => [axis.name, [low.valueAsNumber, high.valueAsNumber]]),
      ),
    };
  });
}

function submitting(form, build) {
  const button = $(form).querySelector("button");
  $(form).oninput = () => rest(button, 0); // what is typed anew is meant anew
  $(form).onsubmit = async (event) => {
    event.preventDefault();
    if ((await press(button, event, build())) && form === "extend") $(form).reset();
  };
}

function showControls() {
  const ranges = JSON.stringify([viewer.about.axes, now.ranges]);
  if (ranges !== $("ranges").dataset.shown) buildRanges(viewer.about.axes); // someone else may have narrowed them
  $("ranges").dataset.shown = ranges;
  if (now.mode === "paused") aim($("pause"), "Resume", { kind: "resume" });
  else aim($("pause"), "Pause", { kind: "mode", mode: "paused" });
  for (const radio of document.getElementsByName("mode")) radio.checked = radio.value === now.unpaused;
  $("more-points").parentNode.hidden = now.num === null;
  $("more-minutes").parentNode.hidden = now.budget_s === null;
  $("extend").hidden = now.num === null && now.budget_s === null;
  const entry = viewer.entries.get(viewer.rows.at(-1));
  $("exclude").hidden = viewer.about.read_only || $("steer").disabled || !entry || Boolean(entry.refusal);
  if (!entry) return;
  const label = `${entry.excluded ? "Use again" : "Exclude"} ${entry.row}`;
  const stay = () => (viewer.following = false); // so that the same button undoes it
  aim($("exclude"), label, { kind: "exclude", row: entry.row, excluded: !entry.excluded }, stay);
}

function reviewItem(proposal) {
  const { id, author, reason } = proposal;
  const buttons = [element("button", { className: "main" }), element("button")];
  aim(buttons[0], "Approve", { kind: "review", id, approve: true });
  aim(buttons[1], "Reject", { kind: "review", id, approve: false });
  const why = element("small", {}, `${authorName(author)}: ${reason}`);
  const words = element("p", { className: "grow" }, element("b", {}, proposed(proposal)), " ", why);
  return element("li", { id: `review-${id}`, className: "row" }, words, ...buttons);
}

// An item stays for as long as it waits, so that the keyboard's focus does too.
function showReviews() {
  const shown = log.open.filter(needsApproval).slice(0, MOST_REVIEWS).map(({ proposal }) => proposal);
  const hadFocus = $("reviews").contains(document.activeElement);
  const gone = [...$("waiting").children].filter((item) => !shown.some(({ id }) => item.id === `review-${id}`));
  for (const item of gone) item.remove();
  if (gone.length) $("waiting").querySelectorAll("button").forEach((button) => rest(button)); // they have moved up
  $("waiting").append(...shown.filter(({ id }) => !$(`review-${id}`)).map(reviewItem));
  $("reviews").hidden = now.unpaused !== "review" || $("steer").disabled;
  if (hadFocus && !$("reviews").contains(document.activeElement)) $("waiting").focus();
}

for (const radio of document.getElementsByName("mode"))
  radio.onclick = (event) => press(radio, event, { kind: "mode", mode: radio.value, keep_pause: true });
$("widen").onclick = (event) => press($("widen"), event, { kind: "narrow", ranges: {} });
submitting("extend", () => ({
  kind: "extend",
  num: $("more-points").value ? now.num + $("more-points").valueAsNumber : null,
  budget_s: $("more-minutes").value ? now.budget_s + 60 * $("more-minutes").valueAsNumber : null,
}));
