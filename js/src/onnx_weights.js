// Copies a member's weights into its graph, which only names them. An ONNX file is a protocol buffer.

// The numbers of the fields, in a model, a graph and a tensor.
const [GRAPH, INITIALIZER] = [7, 5];
const [NAME, RAW_DATA, EXTERNAL_DATA, DATA_LOCATION] = [8, 9, 13, 14];

/** @param {Uint8Array} model @param {import("./types.d.ts").Tensors} weights */
export function withWeights(model, weights) {
  /** @param {Uint8Array} tensor */
  const filled = (tensor) => {
    const own = [...fields(tensor)];
    if (!own.some(({ number }) => number === EXTERNAL_DATA)) return [tensor];
    const { bytes } = weights[new TextDecoder().decode(own.find(({ number }) => number === NAME)?.content)];
    const kept = own.filter(({ number }) => number !== EXTERNAL_DATA && number !== DATA_LOCATION);
    return [...kept.map(({ whole }) => whole), ...asField(RAW_DATA, [bytes])];
  };
  const parts = rewritten(model, GRAPH, (graph) => rewritten(graph, INITIALIZER, filled));
  const result = new Uint8Array(lengthOf(parts));
  let offset = 0;
  for (const part of parts) {
    result.set(part, offset);
    offset += part.length;
  }
  return result;
}

/** @param {Uint8Array[]} parts */
const lengthOf = (parts) => parts.reduce((total, part) => total + part.length, 0);

/** @param {Uint8Array} message @param {number} wanted @param {(content: Uint8Array) => Uint8Array[]} change */
function rewritten(message, wanted, change) {
  return [...fields(message)].flatMap(({ number, content, whole }) =>
    number === wanted ? asField(number, change(content)) : [whole],
  );
}

/** @param {number} number @param {Uint8Array[]} parts */
function asField(number, parts) {
  const header = [(number << 3) | 2];
  let length = lengthOf(parts);
  for (; length > 127; length >>>= 7) header.push((length & 127) | 128);
  return [Uint8Array.of(...header, length), ...parts];
}

/** Those of these three messages hold integers or bytes. @param {Uint8Array} message */
function* fields(message) {
  let offset = 0;
  const integer = () => {
    let [value, factor] = [0, 1];
    for (; message[offset] > 127; factor *= 128) value += (message[offset++] & 127) * factor;
    return value + message[offset++] * factor;
  };
  while (offset < message.length) {
    const [start, tag, value] = [offset, integer(), integer()];
    const content = message.subarray(offset, offset + ((tag & 7) === 2 ? value : 0));
    offset += content.length;
    yield { number: tag >> 3, content, whole: message.subarray(start, offset) };
  }
}
