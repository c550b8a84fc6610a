// Turns a text into a network's sequences of token ids.
import { TextclfError } from "./errors.js";
import { library } from "./libraries.js";
import { Truncation } from "./text.js";
import { exactNormalizer, mendSplitter } from "./tokenizer_steps.js";

/** @import { Json, Text } from "./types.d.ts" */

/** @param {Json} stored @param {Json} member */
export async function openTokenizer(stored, member) {
  const { Tokenizer } = await library("@huggingface/tokenizers");
  const absent = { added_tokens: [], normalizer: null, pre_tokenizer: null, post_processor: null };
  const definition = stored.version === "2.0" ? fromVersion2(stored) : stored;
  const tokenizer = new Tokenizer({ ...absent, ...definition, decoder: null }, {});
  tokenizer.normalizer &&= exactNormalizer(tokenizer.normalizer);
  mendSplitter(tokenizer.pre_tokenizer, definition.pre_tokenizer);
  const truncation = new Truncation(member.settings);
  /** @param {string} text @returns {number[]} */
  const idsOf = (text) => tokenizer.encode(truncation.characters(text), { add_special_tokens: false }).ids;
  const unknownId = tokenizer.token_to_id("[UNK]") || tokenizer.token_to_id("<unk>") || member.pad_id;

  // The template is read off an example. A prompt may have its word too, so the texts are where that comes last.
  const paired = "paired" in member.architecture;
  const example = tokenizer.encode("a", { text_pair: paired ? "a" : null, return_token_type_ids: true });
  const [word, parts] = [idsOf("a"), stored.version === "2.0" && stored.post_processor?.[paired ? "pair" : "single"]];
  /** @type {number[]} */
  const ids = parts ? parts.flatMap((/** @type {Json} */ part) => part.ids ?? word) : example.ids;
  const starts = [...ids.keys()].filter((start) => word.every((id, at) => ids[start + at] === id));
  const [first, last = first] = starts.slice(paired ? -2 : -1);
  const [before, between] = [ids.slice(0, first), ids.slice(first + word.length, last)];
  const after = ids.slice(last + word.length);
  // RoBERTa's kind of template leaves both texts in segment 0.
  const isRoberta = definition.post_processor?.type === "RobertaProcessing";
  const hasSegments = !isRoberta && (example.token_type_ids ?? [1]).includes(1);
  const room = truncation.maxLength - before.length - between.length - after.length;

  /** @param {Text} given */
  return (given) => {
    const [text, wholePair = []] = given.map(idsOf);
    // The pair may take half the room, or all that the text leaves.
    const pair = wholePair.slice(0, Math.max(room >> 1, room - text.length));
    return truncation.windows(text, room - pair.length).map((window) => {
      const sequence = [...before, ...window, ...between, ...pair, ...after];
      const pairStart = hasSegments ? before.length + window.length + between.length : Infinity;
      return { ids: sequence.length ? sequence : [unknownId], pairStart };
    });
  };
}

/** Format 1 has the JSON of Python's tokenizers 1.0, with templates and patterns of its own. @param {Json} stored */
function fromVersion2(stored) {
  if (stored.model.type !== "WordPiece") {
    throw new TextclfError("Only Python reads this model's tokenizer. Write it anew: textclf.load(folder).save(new).");
  }
  const plain = JSON.stringify({ ...stored, post_processor: null });
  return JSON.parse(plain, (key, value) => (key === "Regex" && value.pattern) || value);
}
