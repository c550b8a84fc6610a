// A few operations on one row of numbers.
/** @import { Numbers } from "./types.d.ts" */

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The first of several equal maxima wins. @param {number[]} values */
export const argmax = (values) => values.reduce((best, value, place) => (value > values[best] ? place : best), 0);

/** @param {number[]} values */
export const max = (values) => values[argmax(values)];

/** @param {number} logit */
export const sigmoid = (logit) => 1 / (1 + Math.exp(-logit));

/** @param {number[]} logits */
export function softmax(logits) {
  const top = max(logits);
  const powers = logits.map((logit) => Math.exp(logit - top));
  const total = sum(powers);
  return powers.map((power) => power / total);
}

/** @param {Numbers} left @param {Numbers} right */
export function dot(left, right) {
  let total = 0;
  for (let place = 0; place < left.length; place++) total += left[place] * right[place];
  return total;
}

/** `start` plus each row times its share. A row whose share is 0 is not read.
 * @param {number[]} shares @param {Numbers[]} rows @param {number[]} start */
export function weightedSum(shares, rows, start) {
  return start.map((first, at) =>
    shares.reduce((total, share, row) => total + (share && share * rows[row][at]), first),
  );
}

/** The places of the values, from the highest down. @param {number[]} values */
export const ranking = (values) => [...values.keys()].sort((left, right) => values[right] - values[left]);
