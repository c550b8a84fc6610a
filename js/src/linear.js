// The linear model over TF-IDF weighted n-grams.
import { requireKnown } from "./errors.js";
import { NgramHasher } from "./ngrams.js";

/** @import { Files, Json, Member, Tensors, Text } from "./types.d.ts" */

const TENSORS = "keys idf bias kernel kernel:scale kernel_values kernel_labels kernel_starts";
const SLOT_BITS = 20;

/** @param {Json} member @param {Tensors} tensors @param {Files} files @returns {Promise<Member>} */
export async function openLinear(member, tensors, files) {
  const hasher = new NgramHasher(files.json(member.tokenizer), member.settings);
  /** With several targets, a tensor's name starts with the number of one. @type {Tensors[]} */
  const byTarget = [];
  for (const [key, tensor] of Object.entries(tensors)) {
    const [name, number = "0"] = key.split("/").reverse();
    byTarget[Number(number)] = { ...byTarget[Number(number)], [name]: tensor };
  }
  const tables = byTarget.map(openTable);
  /** @param {Text} text */
  const logits = (text) => {
    const keys = hasher.keys(text);
    return tables.length > 1 ? tables.flatMap((table) => table(keys)) : tables[0](keys);
  };
  return { run: async (texts) => texts.map((text) => ({ logits: logits(text) })) };
}

/** Gives the function from a text's keys to one target's logits. @param {Tensors} tensors */
function openTable(tensors) {
  requireKnown(Object.keys(tensors), TENSORS.split(" "), "tensor");
  const [known, idf, bias, kernel, scales, entries, labels, starts] = TENSORS.split(" ").map(
    (name) => tensors[name]?.values,
  );
  const width = bias.length;
  // The keys are hashes, so their top bits nearly give their place.
  const slots = new Int32Array(2 ** SLOT_BITS).fill(known.length);
  for (let column = known.length - 1; column >= 0; column--) slots[known[column] >>> (32 - SLOT_BITS)] = column;

  return (/** @type {ArrayLike<number>} */ keys) => {
    // Each kind of n-gram has a norm of its own, in which unknown ones count too.
    const [sums, squares] = [new Float64Array(4 * width), new Float64Array(4)];
    for (let first = 0, next = 0; first < keys.length; first = next) {
      const key = keys[first];
      while (next < keys.length && keys[next] === key) next++;
      let column = slots[key >>> (32 - SLOT_BITS)];
      while (column < known.length && known[column] < key) column++;
      const isKnown = column < known.length && known[column] === key;
      const value = (next - first > 1 ? 1 + Math.log(next - first) : 1) * idf[isKnown ? column : known.length];
      const [into, from] = [(key >>> 30) * width, column * width];
      squares[key >>> 30] += value * value;
      if (!isKnown) continue;
      if (kernel) for (let label = 0; label < width; label++) sums[into + label] += value * kernel[from + label];
      else for (let at = starts[column]; at < starts[column + 1]; at++) sums[into + labels[at]] += value * entries[at];
    }
    const result = [];
    const factors = squares.map((square) => square && 1 / Math.sqrt(square));
    for (let label = 0; label < width; label++) {
      let total = 0;
      for (let kind = 0; kind < 4; kind++) total += factors[kind] * sums[kind * width + label];
      result.push(bias[label] + total * (scales ? scales[label] : 1));
    }
    return result;
  };
}
