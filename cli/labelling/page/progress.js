// The model's score, how well people agree, the downloads, and who changed what.

import { call, download, labelName, session } from "./api.js";
import { scoreChart } from "./chart.js";
import { button, counted, el, fill, number, percent, table, when, words } from "./dom.js";

const section = (title, ...content) => el("section", {}, el("h2", {}, title), content);
const figure = (value, meaning) => el("p.figure", {}, el("b", {}, value), el("span", {}, meaning));

export function progressPage() {
  const [model, others] = [el("div"), el("div")];
  let plotted;

  async function start() {
    const { scores, unsettled_random: unsettled, agreement, people, changes } = await call("progress");
    const leftOut = `The score leans high, since it leaves out ${counted(unsettled, "random text")} skipped or in dispute.`;
    const caveat =
      scores.length > 0 && unsettled > 0 && el("p.hint", {}, leftOut, " ", el("a", { href: "#review" }, "Review them"));
    fill(model, section("The model", scoreOf(scores, model.clientWidth), caveat));
    if (plotted === undefined)
      fill(others, section("Agreement", agreementOf(agreement)), takeAway(), who(people), history(changes));
    plotted = scores.at(-1)?.labels ?? 0;
  }

  function onState() {
    const labels = session.state.model.score?.labels;
    if (plotted === undefined || !labels || labels === plotted) return;
    plotted = labels;
    start();
  }

  return { node: el("div", {}, model, others), start, onState };
}

function scoreOf(scores, width) {
  if (!scores.length)
    return el(
      "p",
      {},
      "There is no score yet. About one text in seven is drawn at random, and ten of those give the first.",
    );
  const { score, low, high, measured, gain, is_levelling } = scores.at(-1);
  const points = `${Math.abs(100 * gain).toFixed(1)} points`;
  const change = `The later half of the labels ${gain < 0 ? "cost" : "added"} ${points}, on the same texts.`;
  const verdict = is_levelling
    ? ["More labels have stopped helping. ", change, " Review the likely errors, and any labels that people confuse."]
    : gain === null
      ? ["It is too early to say whether more labels help. That takes 50 random texts."]
      : ["More labels still seem to help. ", change];
  const measure = session.project.multi_label ? "micro-F1" : "accuracy";
  return [
    figure(
      percent(score),
      `${measure}, between ${percent(low)} and ${percent(high)} with 95% confidence, on ${number(measured)} texts drawn at random`,
    ),
    scoreChart(scores, width),
    el(is_levelling ? "p.verdict.stopped" : "p.verdict", {}, el("b", {}, verdict[0]), verdict.slice(1)),
  ];
}

function agreementOf({ texts, unanimous, alpha, labels }) {
  if (!texts)
    return el(
      "p",
      {},
      `No text has been labelled by two people yet. Once a colleague joins, you share ${percent(session.project.overlap)} of the texts.`,
    );
  const shown = (value) => (value === null ? "undefined" : value.toFixed(2));
  const rows = labels
    .toSorted((a, b) => (a.alpha ?? 1) - (b.alpha ?? 1))
    .map(({ id, texts, alpha }) => [words(labelName(id)), number(texts), shown(alpha)]);
  return [
    figure(
      shown(alpha),
      `Krippendorff’s alpha. People chose the same on ${number(unanimous)} of ${counted(texts, "shared text")}.`,
    ),
    el(
      "p.hint",
      {},
      "1 is full agreement, and 0 is chance. A label under about 0.67 needs a better description, or merging with another.",
    ),
    table(["Label", "Shared texts", "Alpha"], rows),
  ];
}

function takeAway() {
  const formats = { csv: "CSV", xlsx: "Workbook", jsonl: "JSON Lines" };
  const buttons = Object.entries(formats).map(([suffix, name]) => button(name, null, () => download(suffix)));
  const hint = el(
    "p.hint",
    {},
    "Every text, with any label. The project file is itself data for ",
    el("code", {}, "textclf train"),
    " and the other commands.",
  );
  return section("Download", hint, el("div.row", {}, buttons));
}

function who(people) {
  const rows = people.map(({ who, labels, skips, time }) => [
    words(who || "From the data"),
    number(labels),
    number(skips),
    when(time),
  ]);
  return people.length > 0 && section("People", table(["Name", "Labels", "Skips", "Last answer"], rows));
}

function history(changes) {
  const quoted = (text) => ["“", words(text), "”"];
  const describe = {
    "label added": ({ name }) => ["added the label ", ...quoted(name)],
    "label described": ({ name }) => ["described ", ...quoted(name)],
    "label renamed": ({ name, to }) => ["renamed ", ...quoted(name), " to ", ...quoted(to)],
    "label merged": ({ name, to }) => ["merged ", ...quoted(name), " into ", ...quoted(to)],
    "texts added": ({ count }) => [`added ${counted(count, "text")}`],
    note: ({ text, note }) => ["noted on ", el("a", { href: `#text/${text}` }, `text ${text}`), ": ", ...quoted(note)],
    setting: ({ name, value }) => [`set ${name} to ${value}`],
  };
  const line = ({ who, time, kind, detail }) =>
    el("li", {}, words(who), " ", describe[kind](detail), el("small", {}, when(time)));
  return el("details", {}, el("summary", {}, "Latest changes"), el("ul.answers", {}, changes.map(line)));
}
