// Finds the threshold from which the validation answers support a precision.
import { max, ranking } from "./arithmetic.js";
import { TextclfError } from "./errors.js";
import { rowsOf } from "./safetensors.js";

/** @param {import("./types.d.ts").Tensors} claims @param {number} precision */
export function abstentionFor(claims, precision) {
  const margin = claims.margin?.values[0] ?? 1;
  const levels = [supported([...claims.scores.values], [...claims.right.values], margin)];
  if (claims.parent_scores) {
    const [scores, right] = [claims.parent_scores, claims.parent_right].map(rowsOf);
    const parents = Array.from({ length: claims.parent_scores.shape[1] }, (_, level) => {
      const [own, isRight] = [scores, right].map((rows) => rows.map((row) => row[level]));
      const [sorted, sortedRight] = [own, isRight].map((values) => ranking(own).map((row) => values[row]));
      return supported(sorted, sortedRight, margin);
    });
    levels.unshift(...parents);
  }
  // In a hierarchy, one level that supports it is enough, and the others never answer.
  const scores = levels.map((level) => level.findLast((answer) => answer.precision >= precision)?.score);
  if (scores.every((score) => score === undefined)) {
    const best = Math.floor(max([0, ...levels.flat().map((answer) => answer.precision)]) * 1000) / 1000;
    throw new TextclfError(`The validation rows support a precision of ${best} at most, not ${precision}.`);
  }
  // Scores differ in their last digits from one batch to another.
  const thresholds = scores.map((score) => ({ threshold: (score ?? Infinity) * (1 - 1e-6) }));
  return { ...thresholds.pop(), parents: thresholds };
}

/** For each answer from the highest score down, Wilson's bound on the precision so far.
 * @param {number[]} scores @param {number[]} right @param {number} z */
function supported(scores, right, z) {
  let hits = 0;
  return scores.map((score, place) => {
    const count = place + 1;
    hits += right[place];
    const bound = (hits + z ** 2 / 2 - z * Math.sqrt((hits * (count - hits)) / count + z ** 2 / 4)) / (count + z ** 2);
    // A threshold cannot separate answers of equal score.
    return { score, precision: score === scores[count] ? 0 : bound };
  });
}
