// Imports the two libraries that only a network needs.
import { TextclfError } from "./errors.js";

const IMPORTS = {
  "onnxruntime-web": () => import("onnxruntime-web"),
  "@huggingface/tokenizers": () => import("@huggingface/tokenizers"),
};
export const LIBRARIES = Object.keys(IMPORTS);
/** A worker does not get its page's import map, so it is told where they are. @type {Record<string, string>} */
export const libraryUrls = {};

/** @param {keyof typeof IMPORTS} name @returns {Promise<import("./types.d.ts").Json>} */
export async function library(name) {
  try {
    const url = libraryUrls[name];
    return await (url ? import(/* @vite-ignore */ /* webpackIgnore: true */ url) : IMPORTS[name]());
  } catch (cause) {
    const remedy = "Run npm install in textclf's js/, or in a page name it in the import map.";
    throw new TextclfError(`This model's network needs ${name}, which cannot be imported. ${remedy}`, { cause });
  }
}
