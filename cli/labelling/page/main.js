// Starts the page, and shows the part of it that the address names.

import { call, events, persistently, sendHeldAnswers, session, showAlert } from "./api.js";
import { ask, el, field, fill, number, percent } from "./dom.js";
import { labelsPage } from "./labels.js";
import { progressPage } from "./progress.js";
import { labelPage, reviewPage, textPage } from "./queues.js";
import { searchPage } from "./search.js";

const PAGES = {
  label: labelPage,
  search: searchPage,
  text: textPage,
  review: reviewPage,
  labels: labelsPage,
  progress: progressPage,
};
const SECONDS_BETWEEN_LOOKS = 3;
const byId = (id) => document.getElementById(id);
let page;

function route() {
  const [asked, ...parts] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(PAGES, asked) ? asked : "label";
  for (const link of document.querySelectorAll("header a")) {
    link.ariaCurrent = link.hash === `#${name === "text" ? "search" : name}` ? "page" : null;
  }
  page = PAGES[name](...parts.map(decodeURIComponent));
  fill(document.querySelector("main"), page.above, page.node);
  return page.start();
}

function showState() {
  const { texts, labelled, disputes, model } = session.state;
  Object.assign(byId("done"), { max: texts, value: labelled });
  Object.assign(byId("disputes"), { textContent: number(disputes), hidden: !disputes });
  byId("count").textContent = `${number(labelled)} of ${number(texts)} labelled`;
  const { score } = model;
  const measured = score
    ? `Model: ${percent(score.score)} (${percent(score.low)} to ${percent(score.high)})`
    : "Model: not yet measured";
  const doing = score?.is_levelling ? " · more labels have stopped helping" : model.is_current ? "" : " · learning";
  byId("model").textContent =
    model.obstacle ?? (model.has_learned ? measured + doing : "The model is reading the texts. You need not wait.");
  page?.onState?.();
}

function askForName() {
  const input = el("input", { name: "who", dir: "auto", required: true, maxlength: 60, value: session.who });
  return ask({
    title: "What is your name?",
    fields: field("Name", input, "It is saved with each of your labels. Use the same one every time."),
    action: "Start labelling",
    isRequired: !session.who,
    async submit({ who }) {
      // The server refuses a name that it cannot take.
      await call("next", { who });
      session.who = who.trim().replace(/\s+/g, " ");
      localStorage.setItem("textclf-name", session.who);
    },
  });
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || document.querySelector("dialog")) return;
  page?.onKey?.(event);
  if (event.key === "Escape" && !event.defaultPrevented) location.assign("#label");
}

async function keepLooking() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * SECONDS_BETWEEN_LOOKS));
    // An alert that is there may say more, such as that a label is held.
    if (!document.hidden) await call("state").catch((error) => byId("alert").hidden && showAlert(error.message, true));
  }
}

addEventListener("unhandledrejection", ({ reason }) => showAlert(reason.message));
events.addEventListener("state", showState);
events.addEventListener("labels", () => page?.onLabels?.());

await persistently(() => call("project"));
byId("project").textContent = session.project.name;
document.title = `${session.project.name} · textclf`;
if (!session.who) await askForName();
byId("who").textContent = session.who;
byId("who").onclick = async () => (await askForName()) && location.reload();
await sendHeldAnswers().catch((error) => showAlert(error.message));
addEventListener("hashchange", route);
addEventListener("keydown", onKey);
keepLooking();
route();
