// Reads the tensors of a safetensors file.
import { requireKnown } from "./errors.js";

/** @import { Json, Tensors } from "./types.d.ts" */

/** @type {Record<string, (buffer: ArrayBuffer) => import("./types.d.ts").Numbers>} */
const READERS = {
  BOOL: (buffer) => new Uint8Array(buffer),
  U8: (buffer) => new Uint8Array(buffer),
  I8: (buffer) => new Int8Array(buffer),
  U16: (buffer) => new Uint16Array(buffer),
  I16: (buffer) => new Int16Array(buffer),
  U32: (buffer) => new Uint32Array(buffer),
  I32: (buffer) => new Int32Array(buffer),
  I64: (buffer) => Float64Array.from(new BigInt64Array(buffer), Number),
  F16: (buffer) => Float32Array.from(new Uint16Array(buffer), fromHalf),
  F32: (buffer) => new Float32Array(buffer),
  F64: (buffer) => new Float64Array(buffer),
};

/** A network's weights go to its runtime as bytes, so `values` are made when asked for.
 * @param {Uint8Array} file @returns {Tensors} */
export function readSafetensors(file) {
  const start = 8 + new DataView(file.buffer, file.byteOffset).getUint32(0, true);
  /** @type {Record<string, Json>} */
  const { __metadata__: _, ...header } = JSON.parse(new TextDecoder().decode(file.subarray(8, start)));
  const tensors = Object.entries(header).map(([name, { dtype, shape, data_offsets: offsets }]) => {
    requireKnown([dtype], Object.keys(READERS), "type of tensor");
    const bytes = file.subarray(start + offsets[0], start + offsets[1]);
    const read = () => READERS[dtype](bytes.slice().buffer);
    return [name, Object.defineProperty({ shape, bytes }, "values", { get: read })];
  });
  return Object.fromEntries(tensors);
}

/** @param {import("./types.d.ts").Tensor} matrix */
export function rowsOf({ shape: [height, width], values }) {
  const all = Float64Array.from(values);
  return Array.from({ length: height }, (_, row) => all.subarray(row * width, (row + 1) * width));
}

/** @param {number} bits */
function fromHalf(bits) {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  return (bits >> 15 ? -1 : 1) * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}
