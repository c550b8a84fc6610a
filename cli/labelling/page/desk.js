// One text at a time, from any source: the next ones, a queue to review, or a search.

import { labelName, persistently, post, sendAnswer, session, showAlert } from "./api.js";
import { ask, button, el, field, fill, focusUnlessTouch, when, words } from "./dom.js";
import { Picker } from "./picker.js";

const REASONS = {
  random: "Drawn at random, and shown without a suggestion. These measure the model.",
  uncertain: "Picked as one that the model can learn most from.",
  "new label": "This may be the first text of a label.",
  "in turn": "The model has no suggestion for this one.",
  shared: "Others label this one too, so it has no suggestion.",
};

export class Desk {
  /** `source.next()` gives a card or null, and `source.whenEmpty()` what to show then. `source.pass` replaces a skip. */
  constructor(source) {
    this.source = source;
    this.node = el("div.desk");
    this.last = el("p.last", { role: "status" });
  }

  start() {
    return this.whileBusy(() => this.advance());
  }

  /** Keys that come meanwhile are dropped, since they were not meant for the text that comes next. */
  async whileBusy(work) {
    if (this.node.ariaBusy === "true") return;
    this.node.ariaBusy = "true";
    try {
      return await work();
    } finally {
      this.node.ariaBusy = "false";
    }
  }

  async advance() {
    this.show(await persistently(() => this.source.next()));
  }

  show(card) {
    const add = async (name) => (await this.whileBusy(() => post("labels", { name }))).id;
    this.card = card;
    this.picker = card && new Picker(card, (labels) => this.answer(labels), add);
    const undo = button("Undo", "←", () => this.undo());
    if (!card) return fill(this.node, el("div.empty", {}, this.source.whenEmpty()), el("div.row", {}, undo, this.last));
    this.note = el("p.note", { dir: "auto", hidden: !card.note }, card.note);
    const columns = card.columns.map(([name, cell]) =>
      el("div", {}, el("dt", {}, words(name)), el("dd", { dir: "auto" }, cell)),
    );
    const actions = [
      undo,
      button(this.source.pass ? "Leave it" : "Skip", "→", () => this.skip()),
      button("Note", ".", () => this.writeNote()),
      el(
        "a.button",
        { href: `#search/likeness/${encodeURIComponent(card.text.slice(0, 1000).toWellFormed())}` },
        "Like this",
      ),
    ];
    const text = el(
      "article.card",
      { "data-id": card.id, "data-reason": card.reason },
      REASONS[card.reason] && el("p.hint", {}, REASONS[card.reason]),
      el("p.text", { dir: "auto" }, card.text),
      card.pair && el("p.pair", { dir: "auto" }, card.pair),
      columns.length > 0 && el("dl", {}, columns),
      card.answers.length > 0 && el("ul.answers", {}, card.answers.map(answerLine)),
      this.note,
    );
    fill(this.node, text, this.picker.node, el("div.row.actions", {}, actions), this.last);
    scrollTo(0, 0);
    if (!document.querySelector("dialog")) focusUnlessTouch(this.picker.input);
  }

  answer(labels) {
    const { reason, answers } = this.card;
    const kind = reason === "reviewed" || answers.length ? "settle" : "label";
    return this.send({ kind, labels }, ["Saved: ", ...names(labels)]);
  }

  skip() {
    if (!this.source.pass) return this.send({ kind: "skip" }, "Skipped. It waits under Review.");
    return this.whileBusy(() => {
      this.source.pass();
      return this.advance();
    });
  }

  send(answer, receipt) {
    return this.whileBusy(async () => {
      showAlert("");
      await sendAnswer({ ...answer, text: this.card.id, reason: this.card.reason });
      fill(this.last, receipt);
      await this.advance();
    });
  }

  undo() {
    return this.whileBusy(async () => {
      const { card, undone } = await post("undo");
      fill(
        this.last,
        card ? ["Undone: ", ...(undone.length ? names(undone) : ["your last answer"])] : "There is nothing to undo.",
      );
      if (card) this.show(card);
    });
  }

  async writeNote() {
    const { card } = this;
    const input = el("input", { name: "note", dir: "auto", maxlength: 5000, autocomplete: "off", value: card.note });
    const submit = async ({ note }) => {
      await post("notes", { text: card.id, note });
      card.note = this.note.textContent = note.trim();
      this.note.hidden = !card.note;
    };
    await ask({
      title: "A note on this text",
      fields: field("Note", input, "Everyone in the project sees it."),
      action: "Save",
      submit,
    });
  }

  onLabels() {
    this.picker?.refresh();
  }

  onKey(event) {
    const isOnAControl = event.target.closest("button, a, select") !== null;
    if (isOnAControl && (event.key === "Enter" || event.key === " ")) return;
    const own = { ArrowLeft: () => this.undo(), "/": () => location.assign("#search") };
    if (this.card) Object.assign(own, { ArrowRight: () => this.skip(), ".": () => this.writeNote() });
    const action = this.picker?.actionFor(event.key) ?? (this.picker?.isTyping ? undefined : own[event.key]);
    if (!action) return event.key.length === 1 && this.picker?.input.focus();
    event.preventDefault();
    // A key that is held down would label one text after another.
    const isRepeat = event.repeat && event.key !== "ArrowDown" && event.key !== "ArrowUp";
    if (!isRepeat && this.node.ariaBusy !== "true") action();
  }
}

const names = (labels) =>
  labels.length ? labels.flatMap((id, at) => [at > 0 && ", ", words(labelName(id))]) : ["no label"];

function answerLine({ who, time, kind, labels }) {
  const verb = { label: " chose ", settle: " decided on ", skip: " skipped it" }[kind];
  const person = who === session.who ? "You" : words(who || "The data");
  return el("li", {}, person, verb, kind !== "skip" && el("b", {}, names(labels)), el("small", {}, when(time)));
}
