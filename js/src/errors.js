// What textclf throws.

export class TextclfError extends Error {
  name = "TextclfError";
}

/**
 * Whatever a model holds might change an answer, so a part that is not known is refused.
 * @param {string[]} names
 * @param {string[]} known
 * @param {string} what
 */
export function requireKnown(names, known, what) {
  for (const name of names.filter((name) => !known.includes(name))) {
    throw new TextclfError(`The model has the ${what} "${name}", which this textclf does not know. Upgrade textclf.`);
  }
}
