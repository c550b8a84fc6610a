// Finds texts by their words, their label, or their likeness to what is typed.

import { call, labelName, session } from "./api.js";
import { counted, el, fill, focusUnlessTouch, number, words } from "./dom.js";

const STATUSES = { disputed: "in dispute", skipped: "skipped" };

/** The query is in the address, so that going back from a text shows its results again. */
export function searchPage(by = "words", query = "", label = "") {
  const input = el("input", {
    type: "search",
    dir: "auto",
    maxlength: 5000,
    "aria-label": "Search",
    placeholder: "Words, or a text to find others like",
    value: query,
  });
  const choice = (value, text, current) => el("option", { value, selected: String(value) === current }, text);
  const how = el(
    "select",
    { "aria-label": "Search by", onchange: search },
    choice("words", "By word", by),
    choice("likeness", "By likeness", by),
  );
  const labels = [...session.labels.values()].map(({ id, name }) => choice(id, name, label));
  const within = el(
    "select",
    { "aria-label": "With the label", onchange: search },
    choice("", "Any label, or none", label),
    labels,
  );
  const [summary, list] = [el("p.hint", { role: "status" }), el("ol.results")];
  let searches = 0;

  async function search(event) {
    event?.preventDefault();
    within.disabled = how.value === "likeness";
    history.replaceState(
      null,
      "",
      `#search/${how.value}/${encodeURIComponent(input.value.toWellFormed())}/${within.value}`,
    );
    const own = ++searches;
    if (!input.value.trim() && (within.disabled || !within.value)) {
      fill(summary);
      return fill(list);
    }
    summary.textContent = "Searching…";
    const reply = await call("search", { words: input.value, by: how.value, label: Number(within.value) || null });
    if (own !== searches) return;
    summary.textContent = summarize(reply);
    fill(list, reply.results.map(result));
  }

  function onKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || event.target.closest("select")) return;
    event.preventDefault();
    const stops = [input, ...list.querySelectorAll("a")];
    stops[stops.indexOf(event.target) + step]?.focus();
  }

  const form = el(
    "form.row.search",
    { role: "search", onsubmit: search },
    input,
    how,
    within,
    el("button.primary", {}, "Search"),
  );
  const start = () => {
    focusUnlessTouch(input);
    return search();
  };
  return { node: el("div", {}, form, summary, list), start, onKey };
}

function summarize({ total, searched, results, state }) {
  if (total !== undefined)
    return `${counted(total, "text")}${total > results.length ? `, of which the first ${results.length}` : ""}.`;
  if (searched === state.texts) return "The most alike come first.";
  return `The model has read ${number(searched)} of the ${number(state.texts)} texts so far, and only those are searched.`;
}

function result({ id, text, status, labels, note }) {
  const chips =
    labels?.map((label) => el("span.chip", {}, words(labelName(label)))) ??
    (STATUSES[status] && el("small", {}, STATUSES[status]));
  return el(
    "li",
    {},
    el(
      "a",
      { href: `#text/${id}` },
      el("span", { dir: "auto" }, text, note && el("small.note", { dir: "auto" }, note)),
      el("span.chips", {}, chips),
    ),
  );
}
