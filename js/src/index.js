// The package's entry: opens a model here, or in a Web Worker.
import { inWorker } from "./in_worker.js";
import { openModel } from "./model.js";

export { TextclfError } from "./errors.js";

/** @type {typeof import("./api.d.ts").load} */
export async function load(folder, { onProgress, worker = false } = {}) {
  return worker ? inWorker(folder, onProgress) : openModel(folder, onProgress);
}
