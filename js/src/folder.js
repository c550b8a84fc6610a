// Reads a model's files from a disk or a server, and verifies their checksums.
import { TextclfError } from "./errors.js";
import { readSafetensors } from "./safetensors.js";

/** @import { Files, Json } from "./types.d.ts" */
/** @import { LoadOptions } from "./api.d.ts" */

const FILE_NAME = /^[a-z]+-[0-9a-f]{12}\.(safetensors|json|onnx)$/;
const RESTORE = "Restore the folder from a copy, or train again.";

export class Folder {
  /** @param {string | URL} place @param {LoadOptions["onProgress"]} onProgress */
  constructor(place, onProgress) {
    this.place = String(place).replace(/\/+$/, "");
    this.onProgress = onProgress;
  }

  /** @returns {Promise<Json>} */
  async manifest() {
    const source = new TextDecoder().decode(await (await this.#open("model.json")).arrayBuffer());
    let manifest;
    try {
      manifest = JSON.parse(source);
    } catch {
      throw new TextclfError(`${this.place}/model.json is not valid JSON. Give the folder that training wrote.`);
    }
    if (manifest?.format !== "textclf-model") throw new TextclfError(`${this.place} is not a textclf model.`);
    if (![1, 2, 3].includes(manifest.format_version)) {
      throw new TextclfError(`${this.place} has format version ${manifest.format_version}. Upgrade textclf.`);
    }
    await this.#verify("model.json", new TextEncoder().encode(asPythonWritesIt(source)), manifest.checksum);
    return manifest;
  }

  /** @param {string[]} names @param {Record<string, string>} checksums @returns {Promise<Files>} */
  async files(names, checksums) {
    for (const name of names.filter((name) => !FILE_NAME.test(name))) {
      throw new TextclfError(`${this.place} names "${name}", which is not a file of the folder. ${RESTORE}`);
    }
    const responses = await Promise.all(names.map((name) => this.#open(name)));
    const stated = responses.reduce((total, { headers }) => total + Number(headers.get("content-length")), 0);
    const contents = new Map();
    let loaded = 0;
    const counting = () =>
      new TransformStream({
        transform: (chunk, output) => {
          loaded += chunk.length;
          // A compressed file is longer than its header says.
          this.onProgress?.({ loaded, total: Math.max(stated, loaded) });
          output.enqueue(chunk);
        },
      });
    const downloads = names.map(async (name, number) => {
      const content = await new Response(responses[number].body?.pipeThrough(counting())).arrayBuffer();
      await this.#verify(name, content, checksums[name]);
      contents.set(name, new Uint8Array(content));
    });
    await Promise.all(downloads);
    return {
      bytes: (name) => contents.get(name),
      json: (name) => JSON.parse(new TextDecoder().decode(contents.get(name))),
      tensors: (name) => readSafetensors(contents.get(name)),
    };
  }

  /** @param {string} name */
  async #open(name) {
    const path = `${this.place}/${name}`;
    try {
      if (globalThis.process?.versions?.node && !/^https?:/.test(path)) {
        // A bundler must not look for this module.
        const { readFile } = await import(/* @vite-ignore */ /* webpackIgnore: true */ `node:${"fs/promises"}`);
        const content = await readFile(path.startsWith("file:") ? new URL(path) : path);
        return new Response(content, { headers: { "content-length": content.length } });
      }
      // The other files are named for their content, so only the manifest can be out of date.
      const response = await fetch(path, { cache: name === "model.json" ? "no-cache" : "default" });
      if (!response.ok) throw new Error(`HTTP ${response.status}`);
      return response;
    } catch (cause) {
      throw new TextclfError(`${path} cannot be read (${cause}). Give the whole folder that training wrote.`, {
        cause,
      });
    }
  }

  /** @param {string} name @param {BufferSource} content @param {string} checksum */
  async #verify(name, content, checksum) {
    if (!crypto.subtle) throw new TextclfError("Checksums need a secure page. Serve it by HTTPS, or from localhost.");
    const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", content));
    if (Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("") !== checksum) {
      throw new TextclfError(`${this.place}/${name} is damaged: its checksum does not match. ${RESTORE}`);
    }
  }
}

/** The manifest without its checksum, as `json.dumps(sort_keys=True)` gives it. @param {string} source */
function asPythonWritesIt(source) {
  // Python tells 1.0 from 1, so each number keeps its spelling: it becomes a string with another first letter.
  const marked = source.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/g, (token) =>
    token[0] === '"' ? `"s${token.slice(1)}` : `"n${token}"`,
  );
  const escaped = (/** @type {string} */ unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  // Python sorts by code point, and so puts a surrogate pair after U+FFFF.
  const sortable = (/** @type {string} */ key) => key.replace(/[\u{ffff}-\u{10ffff}]/gu, "\uffff$&");
  /** @param {Json} value @returns {string} */
  const written = (value) => {
    if (Array.isArray(value)) return `[${value.map(written).join(", ")}]`;
    if (typeof value === "string") {
      return value[0] === "n" ? value.slice(1) : JSON.stringify(value.slice(1)).replace(/[^ -~]/g, escaped);
    }
    if (value === null || typeof value !== "object") return String(value);
    const keys = Object.keys(value).sort((left, right) => (sortable(left) < sortable(right) ? -1 : 1));
    return `{${keys.map((key) => `${written(key)}: ${written(value[key])}`).join(", ")}}`;
  };
  const { schecksum: _, ...content } = JSON.parse(marked);
  return written(content);
}
