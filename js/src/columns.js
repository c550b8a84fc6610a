// What the feature columns add to the logits of a text.
import { dot, sum, weightedSum } from "./arithmetic.js";
import { labelKey, spellingKey } from "./cells.js";
import { requireKnown } from "./errors.js";
import { rowsOf } from "./safetensors.js";
import { lookupHash } from "./text.js";

/** @import { Json, Numbers, Value } from "./types.d.ts" */

/** @type {import("./stages.js").Open} */
export function openColumns({ columns, table, text_share: textShare, bias, mixing }, files) {
  const rows = rowsOf(Object.values(files.tensors(table))[0]);
  /** @type {{ name: string, size: number, logits: (value: Value) => number[] }[]} */
  const blocks = columns.map((/** @type {Json} */ column) => {
    requireKnown(Object.keys(column), ["name", "is_number", "points"], "column key");
    const block = rows.splice(0, column.points.length + 2);
    const size = sum(block.map((row) => dot(row, row))) / block.length;
    return { name: column.name, size, logits: lookup(column, block) };
  });
  const totalSize = sum(blocks.map(({ size }) => size)) || 1;
  return (row) => {
    const own = blocks.map(({ name, logits }) => logits(row.columns.get(name) ?? null));
    const missing = sum(blocks.map(({ size }, number) => (own[number].some(Boolean) ? 0 : size))) / totalSize;
    const shares = [textShare - missing * Math.max(textShare - 1, 0), ...own.map(() => 1)];
    const total = weightedSum(shares, [row.logits, ...own], bias);
    const mixed = row.logits.map((logit) => (1 - missing) * logit);
    row.logits = mixing ? weightedSum(mixed, mixing, total) : total;
  };
}

/** The block has a row for each point, one for a missing value, and one for an unknown one.
 * @param {Json} column @param {Numbers[]} block @returns {(value: Value) => number[]} */
function lookup({ is_number: isNumber, points }, block) {
  const [missing, unknown] = [points.length, points.length + 1];
  /** @type {[string | number, number][]} */
  const exact = isNumber ? [] : points.map((/** @type {Json} */ point, /** @type {number} */ row) => [point, row]);
  const spelt = exact.map(([point, row]) => [typeof point === "string" ? spellingKey(point) : point, row]).reverse();
  const rowsByKey = new Map(/** @type {typeof exact} */ ([...spelt, ...exact]));
  return (value) => {
    if (value === null) return [...block[missing]];
    if (typeof value === "string") {
      const spellings = [labelKey(value), spellingKey(value), labelKey(value).replace(/^0+/, "")];
      const key = spellings.flatMap((form) => [form, lookupHash(form)]).find((form) => rowsByKey.has(form));
      return [...block[rowsByKey.get(key ?? Number.NaN) ?? unknown]];
    }
    const upper = points.findIndex((/** @type {number} */ point) => point > value);
    if (upper < 1) return [...block[points.length ? (upper ? points.length - 1 : 0) : unknown]];
    const fraction = (value - points[upper - 1]) / (points[upper] - points[upper - 1]);
    return Array.from(block[upper - 1], (logit, label) => logit + fraction * (block[upper][label] - logit));
  };
}
