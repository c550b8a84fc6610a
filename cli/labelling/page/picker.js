// The labels to choose from for one text: nine on the number keys, and any other by typing.

import { session } from "./api.js";
import { button, el, fill, focusUnlessTouch, folded, percent, words } from "./dom.js";

const KEYS = 9;

/** A digit that starts a label's name must not choose another label when that name is typed. */
function keysFor(options) {
  const names = [...session.labels.values()].map(({ name }) => name);
  if (names.every((name) => /^\d$/.test(name))) return options.map(({ name }) => name);
  const isFree = (digit) => names.length <= KEYS || !names.some((name) => name.startsWith(digit));
  return [..."123456789"].filter(isFree).slice(0, options.length);
}

/** Arabic and Persian keyboards have digits of their own. */
const asDigit = (key) => key.replace(/^[\u0660-\u0669\u06f0-\u06f9]$/, (digit) => digit.charCodeAt(0) % 16);

export class Picker {
  /** `onChoice` gets the ids of the labels, once they are chosen. `add` gives the id of a new one. */
  constructor(card, onChoice, add) {
    this.add = add;
    this.card = card;
    this.onChoice = onChoice;
    this.scores = new Map(card.likeliest);
    this.proposed = card.suggested.length ? card.suggested : card.labels;
    this.ticked = new Set(this.proposed);
    this.input = el("input", {
      role: "combobox",
      dir: "auto",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      maxlength: 200,
      "aria-label": "Find or add a label",
      "aria-controls": "options",
      "aria-expanded": "true",
      oninput: () => this.refresh(),
    });
    this.list = el("div.options", { id: "options", role: "listbox", "aria-label": "Labels" });
    this.footer = el("div.row");
    this.node = el("div.picker", {}, this.input, this.list, this.footer);
    this.refresh();
  }

  get isTyping() {
    return this.input.value !== "";
  }

  get query() {
    return this.input.value.trim();
  }

  refresh() {
    const count = session.labels.size;
    this.input.placeholder = count > KEYS ? `Type to find any of ${count} labels` : "Type to add a label";
    this.options = this.query ? this.matches() : this.onTheKeys();
    this.keys = this.isTyping ? [] : keysFor(this.options);
    const first = session.project.multi_label ? -1 : this.options.findIndex(({ id }) => id === this.proposed[0]);
    this.active = this.query ? 0 : first;
    this.draw();
  }

  /** A few labels keep their keys, so that the fingers learn them. Of many, the likeliest get them. */
  onTheKeys() {
    const all = [...session.labels.values()];
    if (all.length <= KEYS) return all;
    const answered = this.card.answers.flatMap(({ labels }) => labels);
    const commonest = all.toSorted((a, b) => b.texts - a.texts).map(({ id }) => id);
    const ids = [...new Set([...this.proposed, ...answered, ...this.scores.keys(), ...commonest])];
    const shown = new Set([...ids.filter((id) => session.labels.has(id)).slice(0, KEYS), ...this.ticked]);
    return [...shown].map((id) => session.labels.get(id)).filter(Boolean);
  }

  matches() {
    const query = folded(this.query);
    const hasEveryWord = (text) => query.split(/\s+/).every((word) => text.includes(word));
    const rank = ({ name, description }) => {
      const own = folded(name);
      return [
        own === query,
        own.startsWith(query),
        hasEveryWord(own),
        hasEveryWord(`${own} ${folded(description)}`),
      ].indexOf(true);
    };
    const found = [...session.labels.values()].map((label) => [rank(label), label]).filter(([place]) => place >= 0);
    const score = ({ id }) => this.scores.get(id) ?? 0;
    found.sort(([a, one], [b, other]) => a - b || score(other) - score(one) || one.name.length - other.name.length);
    const isKnown = found.some(([, { name }]) => name.toLowerCase() === this.query.toLowerCase());
    return [...found.slice(0, 4 * KEYS).map(([, label]) => label), ...(isKnown ? [] : [{ name: this.query }])];
  }

  draw() {
    const isMultiLabel = session.project.multi_label;
    fill(
      this.list,
      this.options.map((label, place) => this.option(label, place)),
    );
    this.list.setAttribute("aria-multiselectable", isMultiLabel);
    this.input.setAttribute("aria-activedescendant", this.active < 0 ? "" : `option-${this.active}`);
    const chosen = this.chosen().length;
    const text = chosen ? `Save ${chosen} label${chosen === 1 ? "" : "s"}` : "Save: no label applies";
    fill(this.footer, isMultiLabel && button(text, "Enter", () => this.onChoice(this.chosen()), "button.primary"));
  }

  option({ id, name, description }, place) {
    const isMultiLabel = session.project.multi_label;
    const score = this.scores.get(id);
    const node = el(
      place === this.active ? "div.option.active" : "div.option",
      {
        id: `option-${place}`,
        role: "option",
        title: description || null,
        "aria-selected": String(isMultiLabel ? this.ticked.has(id) : place === this.active),
        onclick: () => this.take(place),
      },
      this.keys[place] && el("kbd", { "aria-hidden": "true" }, this.keys[place]),
      el(
        "span.name",
        {},
        id ? words(name) : ["Add the label “", words(name), "”"],
        description && el("small", { dir: "auto" }, description),
      ),
      score >= 0.005 && el("span.score", {}, percent(score)),
    );
    node.style.setProperty("--score", score ?? 0);
    return node;
  }

  chosen() {
    return [...this.ticked].filter((id) => session.labels.has(id));
  }

  async take(place) {
    const label = this.options[place];
    if (!label) return;
    const id = label.id ?? (await this.add(label.name));
    this.input.value = "";
    if (!session.project.multi_label) return this.onChoice([id]);
    if (!this.ticked.delete(id)) this.ticked.add(id);
    this.refresh();
    focusUnlessTouch(this.input);
  }

  /** What a key does here, or nothing. A digit is a label's key only until something has been typed. */
  actionFor(key) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[key];
    const place = this.keys.indexOf(asDigit(key));
    if (step) return () => this.move(step);
    if (place >= 0) return () => this.take(place);
    if (key === "Enter" && this.active >= 0) return () => this.take(this.active);
    if (key === "Enter" && session.project.multi_label) return () => this.onChoice(this.chosen());
    if (key === "Escape" && this.isTyping) return () => this.clear();
  }

  move(step) {
    this.active = Math.max(-1, Math.min(this.options.length - 1, this.active + step));
    this.draw();
    this.list.children[this.active]?.scrollIntoView({ block: "nearest" });
  }

  clear() {
    this.input.value = "";
    this.refresh();
  }
}
