// Opens a model, and runs rows through its members, its stages and its decision.
import { abstentionFor } from "./abstention.js";
import { blend } from "./blend.js";
import { Decision } from "./decision.js";
import { requireKnown, TextclfError } from "./errors.js";
import { Folder } from "./folder.js";
import { openLinear } from "./linear.js";
import { openNetwork } from "./network.js";
import { columnName, readRows } from "./rows.js";
import { openStage } from "./stages.js";
import { KNOWN } from "./tables.js";
import { upgraded } from "./upgrade.js";

/** @import { Json, Member } from "./types.d.ts" */
/** @import { LoadOptions, Model } from "./api.d.ts" */

const MANIFEST_KEYS = "format format_version settings members heads data training seen probes files checksum";
const MEMBER_KEYS = "kind settings architecture pad_id tokenizer graph weights shared_weights prototypes summary";
const HEAD_KEYS = "labels stages decision goals calibration validation precision_curve baseline";
const ROWS_AT_A_TIME = 1024;

/** @param {string | URL} place @param {LoadOptions["onProgress"]} onProgress @returns {Promise<Model>} */
export async function openModel(place, onProgress) {
  const folder = new Folder(place, onProgress);
  const stored = await folder.manifest();
  const needed = Object.keys(stored.files).filter((name) => !/^(seen|summary|baseline)-/.test(name));
  const files = await folder.files(needed, stored.files);
  const manifest = upgraded(stored, files);
  requireAllKnown(manifest);

  const [head] = manifest.heads;
  const decision = new Decision(head.labels, head.decision);
  const [blendStage] = head.stages;
  const stages = head.stages.map((/** @type {Json} */ stage) => openStage(stage, files, decision));
  const curve = head.precision_curve && files.tensors(head.precision_curve);
  /** @type {Member[]} */
  const members = [];
  for (const member of manifest.members) {
    const weights = files.tensors(member.weights);
    for (const [key, [owner, ownersKey]] of Object.entries(member.shared_weights ?? {})) {
      weights[key] = files.tensors(manifest.members[owner].weights)[ownersKey];
    }
    members.push(await (member.kind === "linear" ? openLinear : openNetwork)(member, weights, files));
  }
  const layout = manifest.data.layout ?? {};
  const takesPairs = "paired" in manifest.members[0].architecture;

  return {
    labels: [...head.labels.classes],
    takesPairs,
    columns: (layout.feature_columns ?? []).map((/** @type {Json} */ { column }) => columnName(column)),

    async classify(given, options = {}) {
      const { topK, abstention = head.decision.abstention } = checked(options, curve);
      const rows = readRows(given, layout, takesPairs);
      const predictions = [];
      for (let start = 0; start < rows.length; start += ROWS_AT_A_TIME) {
        const part = rows.slice(start, start + ROWS_AT_A_TIME);
        const texts = part.map((row) => row.text);
        for (const [row, output] of (await blend(blendStage, members, texts)).entries()) {
          const scores = { ...output, text: texts[row][0], columns: part[row].columns, probabilities: [], doubt: 0 };
          for (const apply of stages) apply(scores);
          if (!scores.probabilities.every(Number.isFinite)) {
            throw new TextclfError(`The model gives NaN for rows[${start + row}], so its weights have overflowed.`);
          }
          predictions.push(decision.prediction(scores, abstention, topK));
        }
      }
      return predictions;
    },

    async close() {
      for (const member of members) await member.close?.();
    },
  };
}

/** @param {Json} manifest */
function requireAllKnown(manifest) {
  requireKnown(Object.keys(manifest), MANIFEST_KEYS.split(" "), "key");
  requireKnown(Object.keys(manifest.data.layout ?? {}), KNOWN.layout, "layout key");
  if (manifest.heads.length > 1) throw new TextclfError("The model has several heads. Upgrade textclf.");
  requireKnown(Object.keys(manifest.heads[0]), HEAD_KEYS.split(" "), "head key");
  for (const member of manifest.members) {
    requireKnown(Object.keys(member), MEMBER_KEYS.split(" "), "member key");
    requireKnown([member.kind], ["network", "linear"], "kind of member");
    requireKnown(Object.keys(member.architecture), KNOWN.architecture, "architecture key");
    requireKnown(Object.keys({ ...manifest.settings, ...member.settings }), KNOWN.settings, "setting");
  }
}

/** @param {import("./api.d.ts").ClassifyOptions} options @param {Json} curve */
function checked({ topK = 1, minPrecision, ...others }, curve) {
  for (const name of Object.keys(others)) throw new TextclfError(`classify takes topK and minPrecision, not ${name}.`);
  if (!Number.isInteger(topK) || topK < 1) throw new TextclfError(`topK must be 1 or more (got ${topK}).`);
  if (minPrecision === undefined) return { topK };
  if (!(minPrecision > 0 && minPrecision < 1)) {
    throw new TextclfError(`minPrecision must be above 0 and below 1, such as 0.95 (got ${minPrecision}).`);
  }
  if (!curve) throw new TextclfError("This model has no validation rows, so it cannot promise a precision.");
  return { topK, abstention: abstentionFor(curve, minPrecision) };
}
