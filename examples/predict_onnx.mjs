// Labels each line of standard input with an ONNX export: node predict_onnx.mjs EXPORT < texts.txt
// It needs: npm install @huggingface/tokenizers onnxruntime-web
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Tokenizer } from "@huggingface/tokenizers";
import { InferenceSession, Tensor } from "onnxruntime-web";

const read = (name) => readFileSync(`${process.argv[2]}/${name}`);
const [definition, config, { labels }] = ["tokenizer.json", "tokenizer_config.json", "labels.json"].map((name) =>
  JSON.parse(read(name)),
);
const tokenizer = new Tokenizer(definition, config);
const session = await InferenceSession.create(read("model.onnx"));
const row = (values) => new Tensor("int64", BigInt64Array.from(values, BigInt), [1, values.length]);

// This tokenizer neither truncates nor pads, so that is done here, as tokenizer.json asks.
const { truncation, padding, post_processor } = definition;
const template = post_processor ? tokenizer.encode("").ids : [];
const ending = template.slice(-1);

for await (const text of createInterface({ input: process.stdin })) {
  let { ids } = tokenizer.encode(text);
  if (ids.length > truncation.max_length) ids = [...ids.slice(0, truncation.max_length - ending.length), ...ending];
  const filler = Array(Math.max(0, (padding.strategy.Fixed ?? 1) - ids.length));
  const { probabilities } = await session.run({
    input_ids: row([...ids, ...filler.fill(padding.pad_id)]),
    attention_mask: row([...ids.map(() => 1), ...filler.fill(0)]),
  });
  console.log(labels[probabilities.data.indexOf(Math.max(...probabilities.data))]);
}
