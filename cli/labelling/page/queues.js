// The pages that put a desk before a source of texts.

import { call, post } from "./api.js";
import { Desk } from "./desk.js";
import { el, fill, number } from "./dom.js";

const QUEUES = {
  disputes: ["Disputes", "People gave these different labels. Your choice settles it."],
  errors: ["Likely errors", "A model that did not learn these labels disagrees with them. Choose the right one."],
  model: ["To confirm", "A model gave these labels. Enter confirms one."],
  skipped: ["Skipped", "Nobody has labelled these yet."],
};

export function labelPage() {
  return new Desk({
    next: async () => (await post("next")).card,
    whenEmpty: () => [
      el("h2", {}, "There is no text left for you"),
      el(
        "p",
        {},
        "Look through ",
        el("a", { href: "#review" }, "Review"),
        ", or see the score and download the labels under ",
        el("a", { href: "#progress" }, "Progress"),
        ".",
      ),
    ],
  });
}

export function reviewPage(asked) {
  const queue = Object.hasOwn(QUEUES, asked) ? asked : "disputes";
  const tabs = el("nav.tabs", { "aria-label": "Queues" });
  let position = 0;
  const desk = new Desk({
    async next() {
      const { counts, card } = await post("review", { queue, position });
      const waiting = Object.keys(QUEUES).find((name) => counts[name]);
      if (!asked && waiting && waiting !== queue) location.replace(`#review/${waiting}`);
      const tab = ([name, [title]]) =>
        el(
          "a",
          { href: `#review/${name}`, "aria-current": name === queue && "page" },
          title,
          el("span.badge", {}, number(counts[name])),
        );
      fill(tabs, Object.entries(QUEUES).map(tab));
      return card;
    },
    pass: () => position++,
    whenEmpty: () => el("h2", {}, "Nothing is waiting here"),
  });
  desk.above = [tabs, el("p.hint", {}, QUEUES[queue][1])];
  return desk;
}

/** A text that a search found. Once it is answered, the search is shown again. */
export function textPage(id) {
  let isShown = false;
  return new Desk({
    async next() {
      if (isShown) return history.back();
      const { card } = await call(`texts/${Number(id)}`);
      isShown = true;
      return card;
    },
    pass: () => {},
    whenEmpty: () => el("a", { href: "#search" }, "Back to the search"),
  });
}
