// Each target has an article, with its own data and dialog.
const dataOf = (article) => JSON.parse(article.querySelector("script").textContent);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function describe(cell, { names, multiLabel }) {
  const [truth, given] = cell.split(",").map((number) => names[number]);
  if (given === undefined) return `Labelled ${truth}, which was missed`;
  if (truth === undefined) return `Wrongly given ${given}`;
  return multiLabel && truth !== given ? `Missed ${truth}, and wrongly given ${given}` : `Labelled ${truth}, predicted ${given}`;
}

function showCell({ cell, rows }, article) {
  const data = dataOf(article), dialog = article.querySelector("dialog");
  const shown = data.examples[cell] ?? [], count = Number(rows);
  dialog.querySelector("h2").textContent = describe(cell, data);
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

// The matrix is one tab stop. The arrow keys go to the nearest filled cell in their direction.
const buttonsOf = (matrix) => [...matrix.querySelectorAll("button")];
const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function moveInMatrix(event) {
  if (!(event.key in STEPS)) return;
  event.preventDefault();
  const place = (button) => [button.closest("tr").rowIndex, button.closest("td").cellIndex];
  const [down, right] = STEPS[event.key], [row, column] = place(event.target);
  const distance = (button) => {
    const [rows, columns] = [place(button)[0] - row, place(button)[1] - column], ahead = rows * down + columns * right;
    if (ahead <= 0 || (right && rows)) return Infinity;
    return down ? ahead * 1000 + Math.abs(columns) : ahead;
  };
  const nearest = buttonsOf(event.target.closest("table")).reduce((best, button) => distance(button) < distance(best) ? button : best, event.target);
  nearest.focus();
}

// The browser takes what lies under a sticky heading for visible, unless it is told the heading's size.
function revealFocus({ target }) {
  const box = target.closest(".scroll"), corner = box?.querySelector("thead th");
  if (!corner || !target.matches(":focus-visible")) return;
  box.style.scrollPadding = `${corner.offsetHeight + 2}px 2px 2px ${corner.offsetWidth + 2}px`;
  target.scrollIntoView({ block: "nearest", inline: "nearest" });
}

document.addEventListener("focusin", revealFocus);
for (const buttons of [...document.querySelectorAll("[id|=matrix]")].map(buttonsOf)) {
  for (const button of buttons) {
    button.tabIndex = button === buttons[0] ? 0 : -1;
    button.addEventListener("keydown", moveInMatrix);
    button.addEventListener("focus", () => buttons.forEach((other) => { other.tabIndex = other === button ? 0 : -1; }));
  }
}
for (const article of document.querySelectorAll("article")) {
  const data = dataOf(article);
  for (const button of article.querySelectorAll("[data-cell]")) button.title = describe(button.dataset.cell, data);
}
document.addEventListener("click", ({ target }) => {
  if (target.dataset.cell) showCell(target.dataset, target.closest("article"));
  else if (target.closest("[id|=labels] th")) sortBy(target.closest("th"));
});
