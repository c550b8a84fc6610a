// The steps from a row's blended logits to its probabilities.
import { dot, max, sigmoid, softmax, sum } from "./arithmetic.js";
import { openColumns } from "./columns.js";
import { requireKnown } from "./errors.js";
import { NoveltyDetector } from "./novelty.js";

/** @import { Files, Json, Scores } from "./types.d.ts" */
/** @typedef {(stage: Json, files: Files, decision: import("./decision.js").Decision) => (row: Scores) => void} Open */

const MOST_DOUBT = 0.98;
/** Each kind's keys, and what opens it. @type {Record<string, [string, Open]>} */
const STAGES = {
  blend: ["shares bias cascade", openBlend],
  saturate: ["slope limit", openSaturate],
  columns: ["columns table text_share bias mixing", openColumns],
  rescale: ["scale bias", openRescale],
  activate: ["function", openActivate],
  novelty: ["words sharpening", openNovelty],
  doubt: ["", openDoubt],
  fallback: ["weights", openFallback],
};

/** @type {Open} */
export function openStage({ kind, ...stage }, files, decision) {
  requireKnown([kind], Object.keys(STAGES), "stage");
  const [keys, open] = STAGES[kind];
  requireKnown(Object.keys(stage), keys.split(" "), `${kind} key`);
  return open(stage, files, decision);
}

/** blend.js has given the logits. @type {Open} */
function openBlend({ cascade }) {
  requireKnown(Object.keys(cascade ?? {}), ["shares", "bias", "min_margin", "thresholds", "passed_on"], "cascade key");
  return (row) => {
    row.doubt = MOST_DOUBT * Math.min(Math.max(row.remoteness ?? 0, 0), 1);
  };
}

/** @type {Open} */
function openSaturate({ slope, limit }) {
  return (row) => {
    const mean = sum(row.logits) / row.logits.length;
    row.logits = row.logits.map((logit) => limit * Math.tanh((slope / limit) * (logit - mean)));
  };
}

/** @type {Open} */
function openRescale({ scale, bias }) {
  return (row) => {
    row.unscaledLogits = row.logits;
    row.logits = row.logits.map((logit, label) => scale * logit + bias[label]);
  };
}

/** @type {Open} */
function openActivate(stage) {
  requireKnown([stage.function], ["softmax", "sigmoid"], "activation");
  return (row) => {
    row.probabilities = stage.function === "softmax" ? softmax(row.logits) : row.logits.map(sigmoid);
  };
}

/** @type {Open} */
function openNovelty({ words, sharpening = 0 }, files) {
  const detector = new NoveltyDetector(files.json(words));
  return (row) => {
    const { novelty, misspelt } = detector.unknownShares(row.text);
    const sharpness = 1 + sharpening * misspelt;
    Object.assign(row, { novelty, sharpness });
    row.doubt = Math.max(row.doubt, (MOST_DOUBT * (novelty - detector.limit)) / (1 - detector.limit));
    if (sharpness !== 1) row.probabilities = softmax(row.logits.map((logit) => sharpness * logit));
  };
}

/** @type {Open} */
function openDoubt(_stage, _files, decision) {
  return (row) => {
    if (!row.doubt) return;
    const undecided = decision.undecided(row.probabilities);
    row.probabilities = row.probabilities.map((score, label) => score + row.doubt * (undecided[label] - score));
  };
}

/** @type {Open} */
function openFallback({ weights }, _files, { rule, classes }) {
  return (row) => {
    const chance = weights ? sigmoid(dot(weights, [...evidence(row), 1])) : row.doubt;
    row.probabilities = row.probabilities.map((score) => score * (1 - chance));
    if (row.probabilities.length < classes.length) row.probabilities.splice(rule.fallback, 0, 0);
    row.probabilities[rule.fallback] += chance;
  };
}

/** @param {Scores} row */
function evidence({ logits, unscaledLogits = logits, sharpness = 1, novelty = 0, remoteness }) {
  const mean = sum(unscaledLogits) / unscaledLogits.length;
  const sharpened = unscaledLogits.map((logit) => logit + (sharpness - 1) * (logit - mean));
  const top = max(sharpened);
  const logOdds = -Math.log(Math.max(sum(sharpened.map((logit) => Math.exp(logit - top))) - 1, 1e-9));
  return [top, logOdds, novelty, remoteness ?? 0, Number(remoteness !== undefined)];
}
