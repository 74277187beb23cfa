// The controls. Each sends a command, and shows the adjudicator's verdict.
let lastSent = Promise.resolve();
const send = (body) => (lastSent = lastSent.then(() => post(body))); // in turn, so that none overtakes another

async function post(body) {
  const options = {
    method: "POST",
    body: JSON.stringify({ ...body, author: $("author").value.trim() || "person" }),
  };
  $("verdict").textContent = "Asking…";
  const verdict = await api("orders", options, 120).catch((error) => ({
    accepted: false,
    reason: error.message,
  }));
  $("verdict").textContent = `${verdict.accepted ? "Done" : "Refused"}: ${verdict.reason}`;
  $("verdict").className = verdict.accepted ? "" : "no";
  return verdict.accepted;
}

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
  $(form).onsubmit = async (event) => {
    event.preventDefault();
    if ((await send(build())) && form === "extend") $(form).reset();
  };
}

function showControls() {
  const paused = now.mode === "paused",
    ranges = JSON.stringify([viewer.about.axes, now.ranges]);
  if (ranges !== $("ranges").dataset.shown) buildRanges(viewer.about.axes); // someone else may have narrowed them
  $("ranges").dataset.shown = ranges;
  $("pause").textContent = paused ? "Resume" : "Pause";
  $("pause").onclick = () => send(paused ? { kind: "resume" } : { kind: "mode", mode: "paused" });
  $("modes").disabled = paused; // choosing one would end the pause
  for (const radio of document.getElementsByName("mode")) radio.checked = radio.value === now.mode;
  $("more-points").parentNode.hidden = now.num === null;
  $("more-minutes").parentNode.hidden = now.budget_s === null;
  $("extend").hidden = now.num === null && now.budget_s === null;
  const entry = viewer.entries.get(viewer.rows.at(-1));
  $("exclude").hidden = viewer.about.read_only || $("steer").disabled || !entry || Boolean(entry.refusal);
  $("exclude").textContent = `${entry?.excluded ? "Use again" : "Exclude"} ${entry?.row}`;
  $("exclude").onclick = () => {
    viewer.following = false; // so that the same button undoes it
    send({ kind: "exclude", row: entry.row, excluded: !entry.excluded });
  };
}

// An item stays for as long as it waits, so that the keyboard's focus does too.
function showReviews() {
  const waiting =
    now.mode === "review" && !$("steer").disabled ? log.open.filter((d) => d.outcome === "waiting") : [];
  const shown = waiting.slice(0, 50).map(({ proposal }) => proposal),
    had = $("reviews").contains(document.activeElement);
  for (const item of [...$("waiting").children])
    if (!shown.some(({ id }) => item.id === `review-${id}`)) item.remove();
  for (const { id, position, author, reason } of shown.filter(({ id }) => !$(`review-${id}`))) {
    const button = (name, approve) =>
      element(
        "button",
        { className: approve ? "main" : "", onclick: () => send({ kind: "review", id, approve }) },
        name,
      );
    const words = element(
      "p",
      { className: "grow" },
      element("b", {}, viewer.where(position)),
      " ",
      element("small", {}, `${author}: ${reason}`),
    );
    $("waiting").append(
      element(
        "li",
        { id: `review-${id}`, className: "row" },
        words,
        button("Approve", true),
        button("Reject", false),
      ),
    );
  }
  $("reviews").hidden = now.mode !== "review" || $("steer").disabled; // it keeps its place, under the pointer
  if (had && !$("reviews").contains(document.activeElement)) $("waiting").focus();
}

for (const radio of document.getElementsByName("mode"))
  radio.onclick = () => send({ kind: "mode", mode: radio.value });
$("widen").onclick = () => send({ kind: "narrow", ranges: {} });
submitting("extend", () => ({
  kind: "extend",
  num: $("more-points").value ? now.num + $("more-points").valueAsNumber : null,
  budget_s: $("more-minutes").value ? now.budget_s + 60 * $("more-minutes").valueAsNumber : null,
}));
