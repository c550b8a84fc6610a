// Turns a text into the keys of its word and character n-grams.
import { PATTERNS } from "./tables.js";
import { normalizer, stripped, Truncation, withSingleSpaces } from "./text.js";

/** @import { Json, Text } from "./types.d.ts" */

const [WORDS, CHARACTERS, PAIR, CONTEXT] = [0, 1, 2, 3];
const CONTEXT_WORDS = 4;
const SPACE = 32;
const UNIT = new RegExp(PATTERNS.unit, "gu");
const UNIT_WITH_SPACE = new RegExp(` ?(?:${PATTERNS.unit})`, "gu");

export class NgramHasher {
  /** @param {Json} definition @param {Json} settings */
  constructor({ words, characters, rules = ["lowercase"] }, settings) {
    this.longestWords = words;
    /** @type {number[]} */
    this.characterLengths = characters;
    this.normalize = normalizer(rules);
    this.truncation = new Truncation(settings);
  }

  /** A key for each n-gram, in rising order. @param {Text} given */
  keys(given) {
    const [text, pair] = given.map((part) => this.#read(part));
    /** @type {number[]} */
    const keys = [];
    this.#addWords(keys, text.words, WORDS);
    this.#addCharacters(keys, codePoints(text.kept));
    if (pair) {
      const shared = new Set(pair.words);
      const around = (/** @type {number} */ at) =>
        text.words.slice(Math.max(at - CONTEXT_WORDS, 0), at + CONTEXT_WORDS + 1);
      const context = text.words.filter((_, at) => around(at).some((word) => shared.has(word)));
      this.#addWords(keys, pair.words, PAIR);
      this.#addWords(keys, context, CONTEXT);
    }
    return new Uint32Array(keys).sort();
  }

  /** @param {string} text */
  #read(text) {
    const { truncation } = this;
    let kept = withSingleSpaces(this.normalize(truncation.characters(text)));
    const words = kept.match(UNIT) ?? [];
    if (words.length <= truncation.maxLength) return { kept, words };
    const windows = truncation.windows(kept.match(UNIT_WITH_SPACE) ?? [], truncation.maxLength);
    kept = windows.map((window) => stripped(window.join(""))).join(" ");
    return { kept, words: kept.match(UNIT) ?? [] };
  }

  /** @param {number[]} keys @param {string[]} words @param {number} kind */
  #addWords(keys, words, kind) {
    const points = codePoints(words.join(" "));
    for (let last = 1; last < points.length; last++) {
      if (points[last] !== SPACE) continue;
      hash.start(SPACE);
      for (let first = last - 1, count = 0; first >= 0 && count < this.longestWords; first--) {
        hash.prepend(points[first]);
        if (points[first] !== SPACE) continue;
        keys.push(hash.key(kind));
        count++;
      }
    }
  }

  /** An n-gram may have a space at each end, but none within. @param {number[]} keys @param {number[]} points */
  #addCharacters(keys, points) {
    const longest = Math.max(0, ...this.characterLengths);
    for (let last = 0; last < points.length; last++) {
      hash.start(0);
      for (let length = 1; length <= Math.min(longest, last + 1); length++) {
        const point = points[last + 1 - length];
        hash.prepend(point);
        for (const wanted of this.characterLengths) if (wanted === length) keys.push(hash.key(CHARACTERS));
        if (point === SPACE && length > 1) break;
      }
    }
  }
}

/** Those of the text between two spaces. An empty text is one space. @param {string} text */
function codePoints(text) {
  const points = [SPACE];
  for (const character of text) points.push(/** @type {number} */ (character.codePointAt(0)));
  if (text) points.push(SPACE);
  return points;
}

/** A polynomial modulo 2**64, in two halves, since BigInt is many times slower. */
const hash = {
  high: 0,
  low: 0,
  /** @param {number} point */
  start(point) {
    this.high = 0;
    this.low = point;
  },
  /** @param {number} point */
  prepend(point) {
    const low = (Math.imul(this.low, 0x7f4a7c15) >>> 0) + point;
    this.high = (highOfProduct(this.high, this.low, 0x9e3779b9, 0x7f4a7c15) + Number(low > 0xffffffff)) | 0;
    this.low = low | 0;
  },
  /** @param {number} kind */
  key(kind) {
    const { high, low } = this;
    const mixed = highOfProduct(high ^ (high >>> 31), low ^ ((high << 1) | (low >>> 31)), 0xbf58476d, 0x1ce4e5b9);
    return (kind << 30) | (mixed >>> 2);
  },
};

/** @param {number} high @param {number} low @param {number} factorHigh @param {number} factorLow */
function highOfProduct(high, low, factorHigh, factorLow) {
  // A double has the product of the low halves to within 2**11, and imul has its last 32 bits exactly.
  const carry = Math.round(((low >>> 0) * factorLow - (Math.imul(low, factorLow) >>> 0)) / 2 ** 32);
  return (Math.imul(high, factorLow) + Math.imul(low, factorHigh) + carry) | 0;
}
