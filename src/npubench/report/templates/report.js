"use strict";
const opened = JSON.parse(document.getElementById("opened").textContent);
const table = document.getElementById("cells");
const menu = document.getElementById("menu");
const rows = [...table.tBodies[0].rows].map((element, position) => ({
  element,
  cell: opened.cells[position],
  words: [...element.cells].map((cell) => cell.textContent).join(" ").toLowerCase(),
  inside: null,
}));

// Children are nodes or plain text, so a name from a model can never become markup.
function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function classed(name, element) {
  element.className = name;
  return element;
}

function operators(check) {
  const used = check.header.map((_, i) => i).filter((i) => check.rows.some((row) => row[i]));
  const cell = (tag, text) => (text.length < 32 ? classed("w", make(tag, text)) : make(tag, text));
  const line = (tag, row) => make("tr", ...used.map((i) => cell(tag, row[i] || "")));
  const body = make("tbody", ...check.rows.map((row) => line("td", row)));
  const part = check.rows.length < check.count ? `${check.rows.length} of ` : "";
  return [
    make("h4", `Operators (${part}${check.count})`),
    classed("scroll", make("div", make("table", make("thead", line("th", check.header)), body))),
  ];
}

function samples(rounds) {
  const all = rounds.flatMap((round) => round.ms);
  const low = all.reduce((a, b) => Math.min(a, b));
  const high = all.reduce((a, b) => Math.max(a, b));
  const x = (ms) => 70 + (high > low ? (520 * Math.log(ms / low)) / Math.log(high / low) : 0);
  const bottom = 16 * rounds.length + 14;
  const plot = shape("svg", { viewBox: `0 0 600 ${bottom + 4}`, role: "img", "aria-label": "Each run's time" });
  rounds.forEach((round, i) => {
    plot.append(shape("text", { x: 0, y: 16 * i + 12 }, `Round ${i + 1}`));
    for (const ms of round.ms) plot.append(shape("circle", { cx: x(ms), cy: 16 * i + 8, r: 2.5 }));
  });
  plot.append(shape("text", { x: 66, y: bottom }, `${low} ms`));
  plot.append(shape("text", { x: 596, y: bottom, "text-anchor": "end" }, `${high} ms (log scale)`));
  const lists = rounds.map((round, i) => {
    const part = round.ms.length < round.count ? ` (${round.ms.length} of ${round.count})` : "";
    return make("p", make("strong", `Round ${i + 1}${part}: `), round.ms.join(", "));
  });
  return [make("h4", "Measured samples"), classed("scroll", make("div", plot)), make("details", make("summary", "In milliseconds"), ...lists)];
}

function inside({ cell, element }) {
  const check = opened.checks[cell.check];
  const findings = [make("h4", "Findings"), make("ol", ...cell.findings.map((text) => make("li", text)))];
  const content = make(
    "div",
    ...cell.notes.map((note) => make("p", note)),
    ...(cell.findings.length ? findings : []),
    ...(check.count ? operators(check) : []),
    ...(cell.rounds.length ? samples(cell.rounds) : [make("p", "It was not timed, so it has no samples.")]),
  );
  const holder = classed("holder", make("td", classed("inside", content)));
  holder.colSpan = element.cells.length;
  return make("tr", holder);
}

function toggle(row) {
  row.inside?.remove();
  row.inside = row.inside ? null : inside(row);
  if (row.inside) row.element.after(row.inside);
  row.element.setAttribute("aria-expanded", Boolean(row.inside));
}

function filter() {
  const words = document.getElementById("filter").value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const isChosen = !menu?.value || row.element.cells[menu.dataset.column].textContent === menu.value;
    row.element.hidden = !isChosen || !words.every((word) => row.words.includes(word));
    if (row.inside) row.inside.hidden = row.element.hidden;
  }
  const shown = rows.filter((row) => !row.element.hidden).length;
  document.getElementById("count").value = `${shown} of ${rows.length}.`;
}

function sort(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const texts = new Intl.Collator("en", { numeric: true });
  rows.sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.element.cells[heading.cellIndex]);
    // What is not known comes last, whichever way the rest runs.
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
    return sign * (a.dataset.key ? a.dataset.key - b.dataset.key : texts.compare(a.textContent, b.textContent));
  });
  const sorted = document.createDocumentFragment();
  for (const row of rows) sorted.append(row.element, ...(row.inside ? [row.inside] : []));
  table.tBodies[0].append(sorted);
}

for (const heading of table.tHead.rows[0].cells) heading.addEventListener("click", () => sort(heading));
for (const row of rows) {
  row.element.addEventListener("click", () => toggle(row));
  row.element.addEventListener("keydown", (event) => event.key === "Enter" && toggle(row));
}
document.getElementById("filter").addEventListener("input", filter);
menu?.addEventListener("change", filter);
filter();

// Paper can't be clicked open.
addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll("section > details:not([open])")];
  for (const fold of closed) fold.open = true;
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)), { once: true });
});
