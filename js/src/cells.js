// Reads the cells of a feature column as people type them.
import { TextclfError } from "./errors.js";
import { PATTERNS } from "./tables.js";
import { stripped, withSingleSpaces } from "./text.js";

/** @import { Json, Value } from "./types.d.ts" */
/** @typedef {(row: number) => string} Place */

const [HIDDEN, ODD_SPACE] = [PATTERNS.hiddenInCells, PATTERNS.oddSpace].map((pattern) => new RegExp(pattern, "gu"));
const MISSING = ["", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"];
const [TRUE, FALSE] = ["true yes y 1", "false no n 0"].map((words) => words.split(" "));
const NUMBER = /^([-+]?) ?([0-9.,' ]*[0-9][.]?)([eE][-+]?[0-9]+)? ?(%?)$/;
// By the decimal mark. Groups have three digits, or in India two before the last.
const DIGITS = [".,", ",."].map(([mark, other]) => ({
  mark,
  pattern: new RegExp(`^([0-9]*|[1-9][0-9]{0,2}([${other}' ])([0-9]{2,3}\\2)*[0-9]{3})([${mark}][0-9]*)?$`),
}));

/** @param {unknown} cell */
export function cellText(cell) {
  if (typeof cell === "boolean") return cell ? "True" : "False";
  return cell === null || cell === undefined || Number.isNaN(cell) ? "" : String(cell);
}

/** @param {string} text */
const visible = (text) => stripped(text.replace(HIDDEN, "").replace(ODD_SPACE, " ").normalize("NFC"));

/** Python's `casefold`. It keeps the dotless i, and writes Cherokee in capitals. @param {string} text */
const folded = (text) =>
  text.replace(/[^ı]/gu, (letter) => {
    const capital = letter.toLowerCase().toUpperCase();
    return /\p{Script=Cherokee}/u.test(capital) ? capital : capital.toLowerCase();
  });

/** The form in which 1, 1.0 and "1" are the same. @param {string} text */
export const labelKey = (text) => visible(text).replace(/^(-?(?:0|[1-9][0-9]*))\.0+$/, "$1");

/** A category apart from case, full-width forms, repeated spaces and a full stop at its end. @param {string} text */
export function spellingKey(text) {
  const words = withSingleSpaces(folded(visible(text).normalize("NFKC")).replaceAll("i\u0307", "i"));
  return labelKey(words.replace(/[.。]+$/, "") || words);
}

/** @param {unknown} cell */
const isMissing = (cell) => MISSING.includes(visible(cellText(cell)).toLowerCase());

/** @param {Json} column @param {unknown[]} cells @param {Place} place @returns {Value[]} */
export function readColumn({ kind, decimal_mark: usualMark }, cells, place) {
  if (kind === "number") return readNumbers(cells, usualMark, place);
  return cells.map((cell, row) => {
    const category = folded(labelKey(cellText(cell)));
    if (kind === "category") return category || null;
    if (TRUE.includes(category) || FALSE.includes(category)) return String(TRUE.includes(category));
    if (isMissing(cell)) return null;
    throw new TextclfError(`${place(row)} is neither true nor false. Write true, false, yes, no, 1 or 0, or nothing.`);
  });
}

/** @param {unknown[]} cells @param {string | undefined} usualMark @param {Place} place */
function readNumbers(cells, usualMark, place) {
  const parsed = cells.map((cell) => (isMissing(cell) ? null : parseNumber(cell)));
  const [marks, currencies] = [new Set(), new Set()];
  for (const [row, number] of parsed.entries()) {
    if (number?.readings.size === 0)
      throw new TextclfError(`${place(row)} is not a number. Correct it or leave it empty.`);
    if (number?.readings.size === 1) marks.add([...number.readings.keys()][0]);
    if (number?.currency && currencies.add(number.currency).size > 1) {
      throw new TextclfError(`${place(row)} is in another currency than the rows before it. Convert them to one.`);
    }
  }
  const mark = marks.size ? marks.size === 1 && [...marks][0] : usualMark;
  return parsed.map((number, row) => {
    const values = [...(number?.readings.values() ?? [null])];
    if (!mark && new Set(values).size > 1) {
      const cause = "has a mark before three digits, which could be decimals or thousands";
      throw new TextclfError(`${place(row)} ${cause}. Give a number, or write no thousands separator.`);
    }
    return number?.readings.get(mark) ?? values[0];
  });
}

/** Its value under each decimal mark that fits it, and any currency sign. @param {unknown} cell */
function parseNumber(cell) {
  /** @type {Map<string, number>} */
  const readings = new Map();
  if (["number", "boolean", "bigint"].includes(typeof cell)) {
    if (Number.isFinite(Number(cell))) for (const { mark } of DIGITS) readings.set(mark, Number(cell));
    return { readings, currency: "" };
  }
  let text = visible(cellText(cell)).slice(0, 61).normalize("NFKC").replaceAll("−", "-").replaceAll("’", "'");
  const currency = text.match(/\p{Sc}/gu)?.join("") ?? "";
  text = text.replace(currency, "").trim();
  // Accountants put a negative number in brackets, or its sign last.
  text = text.replace(/^(.*[0-9])-$/, "-$1").replace(/^\(\s*(.*?)\s*\)$/, "-$1");
  const [, sign, digits, exponent = "", percent] = (text.length <= 60 && text.match(NUMBER)) || [];
  for (const { mark } of DIGITS.filter(({ pattern }) => digits && pattern.test(digits))) {
    const plain = digits.replace(new RegExp(`[^0-9${mark}]`, "g"), "").replace(mark, ".");
    const value = Number(sign + plain + exponent) / (percent ? 100 : 1);
    if (Number.isFinite(value)) readings.set(mark, value);
  }
  return { readings, currency };
}
