// What the package refuses, and how it reads a folder. Python's tests hold its answers to Python's.
import assert from "node:assert/strict";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { load } from "textclf";

const fixture = (name) => fileURLToPath(new URL(`../../tests/fixtures/format-2/${name}`, import.meta.url));
const refusal = (message) => ({ name: "TextclfError", message });

test("a URL gives the model of its folder, with progress to the end", async (context) => {
  const server = createServer(({ url }, response) => response.end(readFileSync(fixture(url)))).listen(0, "127.0.0.1");
  context.after(() => server.close());
  await new Promise((resolve) => server.on("listening", resolve));
  const steps = [];
  const remote = await load(`http://127.0.0.1:${server.address().port}/cnn/`, { onProgress: (at) => steps.push(at) });
  assert.deepEqual(await remote.classify(["tasty soup"]), await (await load(fixture("cnn"))).classify(["tasty soup"]));
  assert.ok(steps[0].loaded < steps[0].total && steps.at(-1).loaded === steps[0].total);
});

test("a damaged, edited, newer or incomplete folder is refused", async (context) => {
  const folder = mkdtempSync(join(tmpdir(), "textclf-"));
  context.after(() => rmSync(folder, { recursive: true }));
  const weights = readdirSync(fixture("ngram")).find((name) => name.startsWith("weights"));
  const edit = (from, to) => (path) => writeFileSync(path, readFileSync(path, "utf8").replace(from, to));
  for (const [name, change, message] of [
    [weights, (path) => writeFileSync(path, readFileSync(path).subarray(1)), /weights-.* is damaged/],
    [weights, rmSync, /weights-.* cannot be read/],
    ["model.json", edit('"food"', '"drink"'), /model.json is damaged/],
    ["model.json", edit('"format_version": 2', '"format_version": 9'), /version 9. Upgrade/],
    ["model.json", edit(/^/, "<!doctype html>"), /not valid JSON/],
  ]) {
    cpSync(fixture("ngram"), folder, { recursive: true });
    change(join(folder, name));
    await assert.rejects(load(folder), refusal(message));
  }
});

test("rows of the wrong form are refused with their place", async () => {
  const [plain, pairs, table] = await Promise.all(["ngram", "pairs", "table"].map((name) => load(fixture(name))));
  assert.deepEqual(await table.classify([]), []);
  await assert.rejects(plain.classify("soup"), refusal(/takes an array/));
  await assert.rejects(plain.classify(["soup", null]), refusal(/rows\[1\] must be a string/));
  await assert.rejects(plain.classify(["soup"], { top_k: 2 }), refusal(/not top_k/));
  await assert.rejects(pairs.classify(["soup"]), refusal(/rows\[0\] must be a \[text, pair\]/));
  await assert.rejects(table.classify([{ text: "soup" }]), refusal(/The rows have no ".*", which the model reads/));
  const row = Object.fromEntries(["text", ...table.columns].map((name) => [name, "many"]));
  await assert.rejects(table.classify([row]), refusal(/rows\[0\]: the value of ".*" is (not a number|neither)/));
});
