const { names, examples } = JSON.parse(document.getElementById("data").textContent);
const dialog = document.getElementById("cell");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function describe(cell) {
  const [truth, given] = cell.split(",").map((number) => names[number]);
  if (given === undefined) return `Labelled ${truth}, which was missed`;
  return truth === undefined ? `Wrongly given ${given}` : `Labelled ${truth}, predicted ${given}`;
}

function showCell({ cell, rows }) {
  const shown = examples[cell] ?? [], count = Number(rows);
  dialog.querySelector("h2").textContent = describe(cell);
  dialog.querySelector(".hint").textContent =
    `${count.toLocaleString("en")} row${count === 1 ? "" : "s"}` +
    (shown.length === count ? "." : shown.length ? `; here are the ${shown.length} surest.` : "; the report had no room for them.");
  dialog.querySelector("ol").replaceChildren(...shown.map(([text, place, score]) =>
    element("li", {}, element("p", { dir: "auto" }, text), element("small", {}, `${(100 * score).toFixed(1)}% · ${place}`))));
  dialog.showModal();
  dialog.scrollTop = 0;
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0], sign = heading.ariaSort === "ascending" ? -1 : 1;
  const cell = (row) => row.cells[heading.cellIndex];
  const order = (a, b) => "value" in a.dataset ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  body.append(...[...body.rows].sort((a, b) => sign * order(cell(a), cell(b))));
}

for (const button of document.querySelectorAll("[data-cell]")) button.title = describe(button.dataset.cell);
document.addEventListener("click", ({ target }) => {
  if (target.dataset.cell) showCell(target.dataset);
  else if (target.closest("#labels th")) sortBy(target.closest("th"));
});
