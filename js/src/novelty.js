// Measures how much of a text is made of words that the training texts lack.
import { requireKnown } from "./errors.js";
import { PATTERNS } from "./tables.js";
import { firstCharacters, lookupHash, normalizer } from "./text.js";

const CHARACTERS_READ = 400;
const LEAST_LETTERS_TO_SHORTEN = 7;
const WORD = new RegExp(`${PATTERNS.spacedLetter}+|${PATTERNS.emoji}`, "gu");
const UNSPACED_RUN = new RegExp(`(?:(?!${PATTERNS.spacedLetter})[\\p{L}\\p{N}]){2,}`, "gu");

export class NoveltyDetector {
  /** @type {Set<string> | undefined} */
  #familiarForms;

  /** @param {import("./types.d.ts").Json} stored */
  constructor({ weights, hashed, limit, text_rules = ["lowercase"], finds_misspellings, ...others }) {
    requireKnown(Object.keys(others), ["usual"], "novelty key");
    /** @type {Map<string, number>} */
    this.weights = new Map(Object.entries(weights));
    this.hashed = hashed ?? {};
    this.limit = limit;
    this.normalize = normalizer(text_rules);
    // Made now, so that the first misspelt text does not wait for it.
    this.#familiarForms = finds_misspellings ? familiarForms(this.weights.keys()) : undefined;
  }

  /** @param {string} given */
  unknownShares(given) {
    const text = this.normalize(firstCharacters(given, CHARACTERS_READ));
    const words = new Set(text.match(WORD));
    for (const [...run] of text.match(UNSPACED_RUN) ?? []) {
      for (let place = 1; place < run.length; place++) words.add(run[place - 1] + run[place]);
    }
    let [total, unknown, misspelt] = [0, 0, 0];
    for (const word of words) {
      const weight = this.weights.get(word) ?? this.hashed[lookupHash(withNumbersCut(word))] ?? 1;
      total += weight;
      if (weight === 1 && this.#isMisspelt(word)) misspelt++;
      else if (weight === 1) unknown++;
    }
    if (!total) return { novelty: words.size ? 0 : 1, misspelt };
    // A text on another subject often has one word that looks misspelt.
    return { novelty: unknown / total, misspelt: Math.max(misspelt - 1, 0) / total };
  }

  /** @param {string} word */
  #isMisspelt(word) {
    const forms = [word, ...([...word].length >= LEAST_LETTERS_TO_SHORTEN ? shortened(word) : [])];
    return forms.some((form) => this.#familiarForms?.has(form));
  }
}

/** @param {string} word */
const withNumbersCut = (word) => word.replace(/(\p{Nd}{3})\p{Nd}{3,}/gu, "$1#");

/** The word without each one of its letters. @param {string} word */
const shortened = (word) => [...word].map((_, place, letters) => letters.toSpliced(place, 1).join(""));

/** @param {Iterable<string>} words */
function familiarForms(words) {
  const forms = [...words].flatMap((word) => {
    const once = shortened(word);
    return [word, ...once, ...(once.length >= 6 && once.length <= 12 ? once.flatMap(shortened) : [])];
  });
  return new Set(forms.filter((form) => form.length > 2 || [...form].length > 1));
}
