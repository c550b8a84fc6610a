// Mends those steps of @huggingface/tokenizers that differ from the ones that a model was trained with.
import { stepFunction } from "./text.js";

/** @import { Json } from "./types.d.ts" */

const RARE_HAN = /[\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]/gu;

/** @param {Json} stock @returns {(text: string) => string} */
export function exactNormalizer(stock) {
  const { type, lowercase, handle_chinese_chars: splitsHan, precompiled_charsmap: table } = stock.config;
  // Each letter is lowered by itself, so a capital sigma never becomes a final one.
  const lowered = (/** @type {string} */ text) =>
    lowercase || type === "Lowercase" ? text.replaceAll("Σ", "σ") : text;
  if (type === "Sequence") return sequence(stock.normalizers);
  if (type === "Precompiled") return precompiled(table);
  return (text) => stock(lowered(splitsHan ? text.replace(RARE_HAN, " $& ") : text));
}

/** JavaScript's \s is not Unicode's white space: it has U+FEFF, and lacks U+0085.
 * @param {Json} stock @param {Json} stored */
export function mendSplitter(stock, stored) {
  for (const [place, step] of (stored?.pretokenizers ?? []).entries()) mendSplitter(stock.tokenizers[place], step);
  if (stored?.type === "WhitespaceSplit") {
    stock.pre_tokenize_text = (/** @type {string} */ text) => text.match(/\P{White_Space}+/gu) ?? [];
  } else if (stored?.type === "ByteLevel") {
    const source = stock.pattern.source.replaceAll("\\s", "\\p{White_Space}").replaceAll("\\S", "\\P{White_Space}");
    stock.pattern = new RegExp(source, "gu");
  }
}

/** A fitted tokenizer may start with thousands of replacements of one Han character, which are made in one pass.
 * @param {Json[]} steps @returns {(text: string) => string} */
function sequence(steps) {
  const count = steps.findIndex(({ config }) => !/^\p{Script=Han}$/u.test(config.pattern?.String ?? ""));
  const han = steps.slice(0, Math.max(count, 0)).map(({ config }) => [config.pattern.String, config.content]);
  const functions = [stepFunction(Object.fromEntries(han)), ...steps.slice(han.length).map(exactNormalizer)];
  return (text) => functions.reduce((current, apply) => apply(current), text);
}

/** SentencePiece's table: a double-array trie over UTF-8, and then the replacements. @param {string} base64 */
function precompiled(base64) {
  const table = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const [trieBytes] = new Uint32Array(table.buffer, 0, 1);
  const [trie, replacements] = [new Uint32Array(table.buffer, 4, trieBytes / 4), table.subarray(4 + trieBytes)];
  const offset = (/** @type {number} */ unit) => (unit >>> 10) << ((unit & 512) >>> 6);
  const [encoder, decoder, graphemes] = [new TextEncoder(), new TextDecoder(), new Intl.Segmenter()];

  /** What takes the place of the shortest prefix that has an entry. @param {Uint8Array} bytes */
  const replacement = (bytes) => {
    let node = offset(trie[0]);
    for (const byte of bytes) {
      const unit = trie[node ^ byte];
      if (!byte || (unit & 0x800000ff) !== byte) return;
      node ^= byte ^ offset(unit);
      const start = trie[node] & 0x7fffffff;
      if (unit & 256) return decoder.decode(replacements.subarray(start, replacements.indexOf(0, start)));
    }
  };
  /** @param {Intl.SegmentData} grapheme */
  const normalized = ({ segment }) => {
    const bytes = encoder.encode(segment);
    const whole = bytes.length < 6 ? replacement(bytes) : undefined;
    return whole ?? Array.from(segment, (character) => replacement(encoder.encode(character)) ?? character).join("");
  };
  return (/** @type {string} */ text) => Array.from(graphemes.segment(text), normalized).join("");
}
