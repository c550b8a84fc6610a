// Spelling rules, the limits on a text's length, and the hash of a private word.
import { requireKnown } from "./errors.js";
import { HAN_STEPS, PATTERNS, RULES } from "./tables.js";

/** @import { Json } from "./types.d.ts" */

const SPACES = new RegExp(`${PATTERNS.whiteSpace}+`, "u");
const ONE_SPACE = new RegExp(PATTERNS.whiteSpace, "u");
const CHARACTERS_PER_TOKEN = 40;

/** @param {string} text */
export const withSingleSpaces = (text) => text.split(SPACES).filter(Boolean).join(" ");

/** JavaScript's own `trim` has another idea of white space. @param {string} text */
export function stripped(text) {
  let [start, end] = [0, text.length];
  while (start < end && ONE_SPACE.test(text[start])) start++;
  while (start < end && ONE_SPACE.test(text[end - 1])) end--;
  return text.slice(start, end);
}

/** @param {string} text @param {number} count */
export const firstCharacters = (text, count) =>
  text.length <= count ? text : [...text.slice(0, 2 * count)].slice(0, count).join("");

/** The function that applies these rules. @param {string[]} names @returns {(text: string) => string} */
export function normalizer(names) {
  requireKnown(names, ["lowercase", "variants", "han", ...Object.keys(RULES.groups)], "text rule");
  const lowering = names.includes("lowercase") ? ["Lowercase", ["ς", "σ"]] : [];
  /** @type {Json[]} */
  let steps = ["NFKC", ...lowering, [PATTERNS.invisible, ""]];
  if (names.includes("variants")) {
    const groups = Object.entries(RULES.groups).flatMap(([name, own]) => (names.includes(name) ? own : []));
    steps = [...(names.includes("han") ? [simplifiedHan()] : []), "NFKD", ...steps.slice(1)];
    steps.push(...(lowering.length ? RULES.capitals : []), ...RULES.typography, ...groups, "NFC");
  }
  const keepsAscii = (/** @type {Json} */ step) => step !== "Lowercase" && !(Array.isArray(step) && isAscii(step[0]));
  const [forAscii, forAll] = [steps.filter((step) => !keepsAscii(step)), steps].map((some) => some.map(stepFunction));
  return (text) => (isAscii(text) ? forAscii : forAll).reduce((current, apply) => apply(current), text);
}

/** A step is a name, a pattern with its replacement, or a table of characters.
 * @param {Json} step @returns {(text: string) => string} */
export function stepFunction(step) {
  if (step === "Lowercase") return (text) => text.toLowerCase();
  if (typeof step === "string") return (text) => text.normalize(step);
  const pattern = new RegExp(Array.isArray(step) ? step[0] : `[${Object.keys(step).join("")}]`, "gu");
  return (text) => text.replace(pattern, (match) => (Array.isArray(step) ? step[1] : step[match]));
}

/** @param {string} text */
const isAscii = (text) => !/\P{ASCII}/u.test(text);

function simplifiedHan() {
  const [traditional, simplified] = HAN_STEPS.map((steps) => {
    let point = 0;
    return steps.split(",").map((step) => {
      point += Number.parseInt(step, 36);
      return String.fromCodePoint(point);
    });
  });
  return Object.fromEntries(traditional.map((character, place) => [character, simplified[place]]));
}

/** What is kept of a text that is longer than a member reads. */
export class Truncation {
  /** @param {Json} settings */
  constructor({ max_length: maxLength, long_text: longText = "head", max_windows: maxWindows = 1 }) {
    requireKnown([longText], ["auto", "head", "head_tail", "windows"], "long_text");
    this.maxLength = maxLength;
    this.keepsTail = longText === "head_tail";
    this.maxWindows = longText === "windows" ? maxWindows : 1;
  }

  /** The part of the text that is worth tokenizing. @param {string} text */
  characters(text) {
    const limit = this.maxLength * CHARACTERS_PER_TOKEN * this.maxWindows;
    const isTooLong = (/** @type {string} */ some) => firstCharacters(some, limit).length < some.length;
    let kept = isTooLong(text) ? stripped(text) : text;
    if (this.keepsTail && isTooLong(kept)) {
      kept = `${firstCharacters(kept, limit / 2)} ${[...kept.slice(-limit)].slice(-limit / 2).join("")}`;
    } else kept = firstCharacters(kept, limit);
    return kept.toWellFormed();
  }

  /** @template Token @param {Token[]} tokens @param {number} room @returns {Token[][]} */
  windows(tokens, room) {
    const excess = tokens.length - room;
    if (excess <= 0) return [tokens];
    if (this.keepsTail) return [tokens.toSpliced(room - (room >> 1), excess)];
    const stride = room - (room >> 3);
    const count = Math.min(Math.ceil(excess / stride) + 1, this.maxWindows);
    const starts = Array.from({ length: count }, (_, number) => Math.min(number * stride, excess));
    return starts.map((start) => tokens.slice(start, start + room));
  }
}

const encoder = new TextEncoder();

/** What a model stores in place of a word or a category that it only looks up. @param {string} word */
export function lookupHash(word) {
  return encoder.encode(word + "\0".repeat(8)).reduce((hash, byte) => (hash * 256 + byte) % 3141592661, 0);
}
