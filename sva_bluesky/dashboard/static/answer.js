// The answer: its headline, and above the charts all of its tables. Nothing is ever cut off.
const unfolded = new Map(); // by a table's title, where a person has chosen

function showAnswer({ headline, tables, remarks }, viewer) {
  $("headline").textContent = headline;
  if (!$("answer")) $("map").prepend(element("section", { id: "answer", className: "card", ariaLabel: "The answer" }));
  const now = JSON.stringify([tables, remarks]);
  if (now === $("answer").shown) return; // or a selection of its text would be lost
  Object.assign($("answer"), { shown: now, hidden: !tables.length && !remarks.length });
  $("answer").replaceChildren(
    ...tables.map((table) => answerTable(table, viewer)),
    ...remarks.map((remark) => element("p", {}, remark)),
  );
}

function answerTable({ title, heads, rows, is_detail, has_points }, viewer) {
  const point = (number) =>
    element("button", { title: "Show its pattern", onclick: (e) => viewer.choose([+number], e.shiftKey) }, number);
  const cell = (text, i) => element("td", {}, has_points && !i ? point(text) : text);
  const table = element(
    "table",
    {},
    element("tr", {}, ...heads.map((head) => element("th", {}, head))),
    ...rows.map((row) => element("tr", {}, ...row.map(cell))),
  );
  const summary = element("summary", { onclick: () => unfolded.set(title, !details.open) }, title);
  const details = element("details", { open: unfolded.get(title) ?? !is_detail }, summary);
  details.append(element("div", { className: "wide" }, table));
  return details;
}
