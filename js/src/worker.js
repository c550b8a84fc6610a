// The Web Worker of in_worker.js. Its first message opens the model, and each later one has rows.
import { libraryUrls } from "./libraries.js";
import { openModel } from "./model.js";

/** @type {import("./api.d.ts").Model} */
let model;
let queue = Promise.resolve();

/** @param {import("./types.d.ts").Json} request */
async function answer({ folder, urls, rows, options }) {
  if (!folder) return model.classify(rows, options);
  Object.assign(libraryUrls, urls);
  model = await openModel(folder, (progress) => postMessage({ progress }));
  return { labels: model.labels, targets: model.targets, takesPairs: model.takesPairs, columns: model.columns };
}

self.onmessage = ({ data }) => {
  queue = queue
    .then(async () => postMessage({ result: await answer(data) }))
    .catch((error) => postMessage({ error: error.message ?? String(error) }));
};
