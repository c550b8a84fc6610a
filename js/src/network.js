// Runs a member's ONNX graph in onnxruntime-web.
import { dot, max, softmax, sum, weightedSum } from "./arithmetic.js";
import { TextclfError } from "./errors.js";
import { library } from "./libraries.js";
import { withWeights } from "./onnx_weights.js";
import { rowsOf } from "./safetensors.js";
import { openTokenizer } from "./tokenizer.js";

/** @import { Files, Json, Member, Tensors } from "./types.d.ts" */
/** @typedef {{ ids: number[], pairStart: number, logits?: Json, vectors?: Json }} Sequence */

const TOKENS_IN_A_BATCH = 2048;

/** @param {Json} member @param {Tensors} weights @param {Files} files @returns {Promise<Member>} */
export async function openNetwork(member, weights, files) {
  if (!member.graph) throw new TextclfError("This model's network has no ONNX form, so only Python can run it.");
  const { InferenceSession, Tensor } = await library("onnxruntime-web");
  const encode = await openTokenizer(files.json(member.tokenizer), member);
  const options = { enableMemPattern: false, logSeverityLevel: 3 };
  const session = await InferenceSession.create(withWeights(files.bytes(member.graph), weights), options);
  const remotenessOf = member.prototypes ? openPrototypes(files.tensors(member.prototypes)) : undefined;
  const { padded_length: paddedLength = 1, window_pooling: pooling = {} } = member.architecture;

  /** Gives each of these sequences, which have one length, its outputs. @param {Sequence[]} batch */
  async function runBatch(batch) {
    const shape = [batch.length, Math.max(batch[0].ids.length, paddedLength)];
    /** @param {(sequence: Sequence, place: number) => number | boolean} entry */
    const matrix = (entry) =>
      batch.flatMap((own) => Array.from({ length: shape[1] }, (_, at) => Number(entry(own, at))));
    /** @type {Record<string, () => Json>} */
    const inputs = {
      token_ids: () => Int32Array.from(matrix(({ ids }, at) => ids[at] ?? member.pad_id)),
      padding_mask: () => Uint8Array.from(matrix(({ ids }, at) => at < ids.length)),
      segment_ids: () => Int32Array.from(matrix(({ ids, pairStart }, at) => at >= pairStart && at < ids.length)),
    };
    const tensor = (/** @type {string} */ name) =>
      new Tensor(name === "padding_mask" ? "bool" : "int32", inputs[name](), shape);
    const feeds = Object.fromEntries(session.inputNames.map((/** @type {string} */ name) => [name, tensor(name)]));
    for (const [name, { dims, data }] of Object.entries(await session.run(feeds))) {
      for (const [row, own] of batch.entries())
        Object.assign(own, { [name]: data.subarray(row * dims[1], (row + 1) * dims[1]) });
    }
  }

  return {
    async run(texts) {
      /** @type {Sequence[][]} */
      const windows = texts.map(encode);
      // Padding changes the last digit of a sum, which in 8 bits can tip a rounding.
      /** @type {Sequence[][]} */
      const byLength = [];
      for (const sequence of windows.flat()) {
        byLength[sequence.ids.length] ??= [];
        byLength[sequence.ids.length].push(sequence);
      }
      for (const group of Object.values(byLength)) {
        while (group.length) await runBatch(group.splice(0, Math.ceil(TOKENS_IN_A_BATCH / group[0].ids.length)));
      }
      return windows.map((own) => {
        const [logits, vectors] = [own.map((window) => window.logits), own.map((window) => window.vectors)];
        return { logits: pooled(logits, pooling), remoteness: remotenessOf?.(pooled(vectors, { sharpness: 0 })) };
      });
    },
    close: () => session.release(),
  };
}

/** @param {Float32Array[]} windows @param {Json} pooling */
function pooled(windows, { sharpness = 1, first = 0, last = 0 }) {
  if (windows.length === 1) return [...windows[0]];
  const shares = softmax(windows.map((_, at) => (at === 0 ? first : 0) + (at === windows.length - 1 ? last : 0)));
  if (!sharpness) return weightedSum(shares, windows, Array(windows[0].length).fill(0));
  return Array.from(windows[0], (_, label) => {
    const terms = windows.map((logits, at) => sharpness * logits[label] + Math.log(shares[at]));
    return (max(terms) + Math.log(sum(terms.map((term) => Math.exp(term - max(terms)))))) / sharpness;
  });
}

/** Gives how far a vector lies from the training texts. @param {Tensors} prototypes */
function openPrototypes({ origin, centres, least_similarity }) {
  const unit = (/** @type {Float64Array} */ vector) => {
    const norm = Math.max(Math.sqrt(dot(vector, vector)), 1e-12);
    return vector.map((value) => value / norm);
  };
  const [mean, directions, [least]] = [
    Float64Array.from(origin.values),
    rowsOf(centres).map(unit),
    least_similarity.values,
  ];
  return (/** @type {number[]} */ vector) => {
    const direction = unit(mean.map((value, place) => vector[place] - value));
    return 4 * (1 - max(directions.map((centre) => dot(centre, direction))) / least);
  };
}
