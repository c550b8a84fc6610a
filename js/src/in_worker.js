// A model whose work is done in a Web Worker, by worker.js.
import { TextclfError } from "./errors.js";
import { LIBRARIES } from "./libraries.js";

/** @import { Json } from "./types.d.ts" */
/** @import { LoadOptions, Model } from "./api.d.ts" */

/** @param {string | URL} folder @param {LoadOptions["onProgress"]} onProgress @returns {Promise<Model>} */
export async function inWorker(folder, onProgress) {
  if (!globalThis.Worker) throw new TextclfError("There are no Web Workers here. Leave the option worker out.");
  const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  /** The worker answers in the order in which it was asked. @type {{ resolve: Json, reject: Json }[]} */
  const waiting = [];
  /** @type {Error | undefined} */
  let ending;
  const end = (/** @type {Error} */ reason) => {
    ending = reason;
    worker.terminate();
    for (const { reject } of waiting.splice(0)) reject(reason);
  };
  /** @param {Json} request @returns {Promise<Json>} */
  const ask = (request) =>
    new Promise((resolve, reject) => {
      if (ending) throw ending;
      worker.postMessage(request);
      waiting.push({ resolve, reject });
    });
  worker.onerror = ({ message }) => end(new TextclfError(`The worker failed (${message ?? "it did not load"}).`));
  worker.onmessage = ({ data: { progress, error, result } }) => {
    if (progress) onProgress?.(progress);
    else if (error) waiting.shift()?.reject(new TextclfError(error));
    else waiting.shift()?.resolve(result);
  };
  try {
    const facts = await ask({ folder: new URL(folder, location.href).href, urls: urlsInImportMap() });
    const close = async () => end(new TextclfError("The model is closed."));
    return { ...facts, classify: (rows, options) => ask({ rows, options }), close };
  } catch (error) {
    worker.terminate();
    throw error;
  }
}

function urlsInImportMap() {
  try {
    return Object.fromEntries(LIBRARIES.map((name) => [name, import.meta.resolve(name)]));
  } catch {
    // There is no such map where a bundler has put the libraries into the worker.
    return {};
  }
}
