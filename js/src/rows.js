// Takes the texts, and any feature columns, out of a caller's rows. No error quotes a cell.
import { cellText, readColumn } from "./cells.js";
import { requireKnown, TextclfError } from "./errors.js";

/** @import { Json, Text, Value } from "./types.d.ts" */

/** @param {string | number} column */
export const columnName = (column) => (typeof column === "string" ? column : `column_${column}`);

/** @param {Json} given @param {Json} layout @param {boolean} takesPairs
 * @returns {{ text: Text, columns: Map<string, Value> }[]} */
export function readRows(given, layout, takesPairs) {
  if (!Array.isArray(given)) throw new TextclfError("classify takes an array of rows. Put a single text in [ ].");
  const isObject = (/** @type {unknown} */ row) => typeof row === "object" && row !== null && !Array.isArray(row);
  const objects = given.filter(isObject);
  const has = (/** @type {string} */ name) => objects.some((row) => Object.hasOwn(row, name));
  /** The first of these names that the rows have. @param {string[]} names */
  const found = (...names) => {
    const name = names.find(has);
    if (name === undefined) throw new TextclfError(`The rows have no "${names[0]}", which the model reads. Add it.`);
    return name;
  };

  /** @type {string[]} */
  let textColumns = (layout.text_columns ?? ["text"]).map(columnName);
  if (objects.length)
    textColumns = has("text") && !textColumns.every(has) ? ["text"] : textColumns.map((name) => found(name));
  const pairColumn = objects.length && takesPairs && found(columnName(layout.pair_column ?? "pair"), "pair");
  const rows = Array.from(given, (row, number) => {
    let text = Array.isArray(row) ? row : [row];
    if (isObject(row)) {
      const parts = textColumns.map((name) => cellText(row[name]));
      text = [parts.filter(Boolean).join(" "), ...(pairColumn ? [cellText(row[pairColumn])] : [])];
    } else if (layout.feature_columns?.length) {
      throw new TextclfError(`rows[${number}] is no object. The model reads columns beside "text", so give them too.`);
    }
    if (text.length !== 1 + Number(takesPairs) || text.some((part) => typeof part !== "string")) {
      throw new TextclfError(
        `rows[${number}] must be ${takesPairs ? "a [text, pair] of strings" : "a string"}, or an object.`,
      );
    }
    return { text, columns: new Map() };
  });

  for (const column of given.length ? (layout.feature_columns ?? []) : []) {
    requireKnown([column.kind], ["number", "category", "boolean"], "kind of column");
    const name = found(columnName(column.column));
    const cells = given.map((row) => row[name]);
    const values = readColumn(column, cells, (row) => `rows[${row}]: the value of "${name}"`);
    for (const [number, row] of rows.entries()) row.columns.set(name, values[number]);
  }
  return rows;
}
