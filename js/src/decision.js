// Turns a row's probabilities into the answer.
import { argmax, dot, max, ranking, sum } from "./arithmetic.js";
import { cellText } from "./cells.js";
import { requireKnown } from "./errors.js";

/** @import { Json, Scores } from "./types.d.ts" */
/** @import { Prediction } from "./api.d.ts" */

const LABEL_KEYS = "kind classes dtype indicator listed released_arrays values level_names paths";
const DECISION_KEYS = "pick abstention given_from floors fallback thresholds";
const MAX_DOUBT_IN_SCOPE = 0.5;

export class Decision {
  /** @param {Json} labels @param {Json} rule */
  constructor(labels, rule) {
    requireKnown([labels.kind], ["single_label", "multi_label", "ordered", "hierarchy"], "kind of label");
    requireKnown([rule.pick], ["argmax", "thresholds", "median", "path"], "decision");
    requireKnown(Object.keys(labels), LABEL_KEYS.split(" "), "label key");
    requireKnown(Object.keys(rule), DECISION_KEYS.split(" "), "decision key");
    this.rule = rule;
    this.values = labels.values;
    /** @type {import("./api.d.ts").Label[]} */
    this.classes = labels.classes;
    /** @type {number[] | false} */
    this.thresholds = rule.pick === "thresholds" && (rule.thresholds ?? this.classes.map(() => 0.5));
    /** @type {string[]} */
    const levels = labels.level_names ?? [];
    const paths = new Map(Object.entries(labels.paths ?? {}));
    // The keys are as Python spells the labels, such as 1.0 and True.
    const pathOf = (/** @type {unknown} */ label) =>
      paths.get(typeof label === "boolean" ? cellText(label) : String(label)) ?? paths.get(`${label}.0`);
    /** @type {string[][]} */
    this.paths = this.classes.map((label) => pathOf(label) ?? levels.map(() => String(label)));
    // For each coarser level and each class, the first class that has the same path down to it.
    this.ancestors = levels.slice(1).map((_, depth) => {
      const keys = this.paths.map((path) => JSON.stringify(path.slice(0, depth + 1)));
      return keys.map((key) => keys.indexOf(key));
    });
  }

  /** The least sure scores that change no label. @param {number[]} scores */
  undecided(scores) {
    const { thresholds } = this;
    if (thresholds) return scores.map((score, label) => Math.min(score, thresholds[label]));
    if (this.rule.pick !== "median") return scores.map(() => 1 / scores.length);
    const median = this.#usualLabel(scores);
    const others = scores.map((_, label) =>
      label === median
        ? 0
        : Math.min(1 / scores.length, 0.4999 / (label < median ? median : scores.length - 1 - median)),
    );
    return others.with(median, 1 - sum(others));
  }

  /** @param {Scores} row @param {Json} abstention @param {number} topK @returns {Prediction} */
  prediction({ probabilities: scores, doubt }, abstention, topK) {
    // With a fallback, every text has a right answer.
    const isInScope = doubt <= MAX_DOUBT_IN_SCOPE || Number.isInteger(this.rule.fallback);
    /** @param {number} score @param {Json} level */
    const isSure = (score, level = abstention) => !abstention || (isInScope && score >= level.threshold);
    const { thresholds, classes } = this;
    /** @type {Prediction} */
    let answer;
    if (thresholds) {
      const given = ranking(scores).filter((label) => scores[label] >= thresholds[label] && isSure(scores[label]));
      const labels = given.length || !abstention ? given.map((label) => classes[label]) : null;
      answer = { labels, scores: given.map((label) => scores[label]) };
    } else {
      const label = this.#label(scores);
      answer = { label: isSure(scores[label]) ? classes[label] : null, score: scores[label] };
      if (answer.label !== null && scores[label] < max(scores)) answer.reason = this.#reason(scores, label);
      if (this.values) answer.expected = dot(scores, this.values);
      if (this.rule.pick === "path") {
        const path = this.#path(scores, label);
        answer.path = path.slice(0, 1 + path.findLastIndex(({ score }, at) => isSure(score, abstention?.parents[at])));
      }
    }
    if (topK === 1) return answer;
    const ranked = (/** @type {number} */ at) => ({ label: classes[at], score: scores[at] });
    const best = ranking(scores).slice(0, topK);
    return { ...answer, top: best.map((at) => ({ ...ranked(at), ...(thresholds && { threshold: thresholds[at] }) })) };
  }

  /** What the answer would be without a rule. @param {number[]} scores */
  #usualLabel(scores) {
    if (this.rule.pick === "median") return scores.findIndex((_, last) => sum(scores.slice(0, last + 1)) >= 0.5);
    if (this.rule.pick !== "path") return argmax(scores);
    // Doubt adds as much to every label, which must not favour the parent with the most children.
    const least = Math.min(...scores);
    const excess = scores.map((score) => score - least);
    const levels = this.#parentSums(excess);
    return argmax(excess.map((own, label) => levels.reduce((total, level) => total + level[label], own)));
  }

  /** @param {number[]} scores */
  #label(scores) {
    const { given_from: givenFrom, floors, fallback } = this.rule;
    let label = this.#usualLabel(scores);
    if (!floors) return label;
    const likeliestOf = (/** @type {boolean[]} */ some) => argmax(scores.map((score, at) => score + Number(some[at])));
    const isFavoured = scores.map((score, at) => score >= (givenFrom[at] ?? Infinity));
    const isAllowed = scores.map((score, at) => score >= floors[at]);
    if (isFavoured.includes(true)) label = likeliestOf(isFavoured);
    if (isAllowed[label]) return label;
    return isAllowed[fallback] ? fallback : likeliestOf(isAllowed);
  }

  /** @param {number[]} scores @param {number} label */
  #reason(scores, label) {
    if (label === this.#usualLabel(scores)) return this.rule.pick;
    if (scores[label] >= (this.rule.given_from[label] || Infinity)) return "recall";
    return label === this.rule.fallback ? "fallback" : "precision";
  }

  /** @param {number[]} scores @param {number} label */
  #path(scores, label) {
    const [names, own] = [this.paths[label], this.classes[label]];
    const parents = this.#parentSums(scores).map((sums, at) => ({ label: names[at], score: Math.min(sums[label], 1) }));
    return [...parents, { label: typeof own === "string" ? names[parents.length] : own, score: scores[label] }];
  }

  /** For each coarser level: in place of each score, the sum over the classes with the same parent.
   * @param {number[]} scores */
  #parentSums(scores) {
    return this.ancestors.map((level) => {
      const sums = scores.map(() => 0);
      for (const [label, parent] of level.entries()) sums[parent] += scores[label];
      return level.map((parent) => sums[parent]);
    });
  }
}
