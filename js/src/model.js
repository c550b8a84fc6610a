// Opens a model, and runs rows through its members, its stages and its decision.
import { abstentionFor } from "./abstention.js";
import { blend, runningOnce } from "./blend.js";
import { Decision } from "./decision.js";
import { requireKnown, TextclfError } from "./errors.js";
import { Folder } from "./folder.js";
import { openLinear } from "./linear.js";
import { openNetwork } from "./network.js";
import { columnName, readRows } from "./rows.js";
import { openStage } from "./stages.js";
import { KNOWN } from "./tables.js";
import { upgraded } from "./upgrade.js";

/** @import { Files, Json, Member } from "./types.d.ts" */
/** @import { LoadOptions, Model } from "./api.d.ts" */

const MANIFEST_KEYS = "format format_version settings members heads data training seen probes files checksum";
const MEMBER_KEYS = "kind settings architecture pad_id tokenizer graph weights shared_weights prototypes summary";
const HEAD_KEYS = "target labels stages decision goals calibration validation precision_curve baseline";
const ROWS_AT_A_TIME = 1024;

/** @param {string | URL} place @param {LoadOptions["onProgress"]} onProgress @returns {Promise<Model>} */
export async function openModel(place, onProgress) {
  const folder = new Folder(place, onProgress);
  const stored = await folder.manifest();
  const needed = Object.keys(stored.files).filter((name) => !/^(seen|summary|baseline)-/.test(name));
  const files = await folder.files(needed, stored.files);
  const manifest = upgraded(stored, files);
  requireAllKnown(manifest);

  const heads = openHeads(manifest.heads, files);
  const hasSeveral = heads.length > 1;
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
    labels: hasSeveral ? [] : [...heads[0].classes],
    targets: hasSeveral ? Object.fromEntries(heads.map(({ target, classes }) => [target, [...classes]])) : null,
    takesPairs,
    columns: (layout.feature_columns ?? []).map((/** @type {Json} */ { column }) => columnName(column)),

    async classify(given, options = {}) {
      const choices = heads.map(({ curve }) => checked(options, curve));
      const rows = readRows(given, layout, takesPairs);
      const predictions = [];
      for (let start = 0; start < rows.length; start += ROWS_AT_A_TIME) {
        const part = rows.slice(start, start + ROWS_AT_A_TIME);
        const texts = part.map((row) => row.text);
        const membersFor = hasSeveral ? runningOnce(members) : () => members;
        /** @type {Json[][]} */
        const byTarget = [];
        for (const [number, head] of heads.entries()) {
          const { topK, abstention = head.abstention } = choices[number];
          const outputs = await blend(head.blend, membersFor(head.columns), texts);
          const answer = (/** @type {Json} */ output, /** @type {number} */ row) => {
            const scores = { ...output, text: texts[row][0], columns: part[row].columns, probabilities: [], doubt: 0 };
            for (const apply of head.stages) apply(scores);
            if (!scores.probabilities.every(Number.isFinite)) {
              throw new TextclfError(`The model gives NaN for rows[${start + row}], so its weights have overflowed.`);
            }
            return head.decision.prediction(scores, abstention, topK);
          };
          byTarget.push(outputs.map(answer));
        }
        const joined = (/** @type {number} */ row) => ({
          targets: Object.fromEntries(heads.map(({ target }, number) => [target, byTarget[number][row]])),
        });
        predictions.push(...(hasSeveral ? [...part.keys()].map(joined) : byTarget[0]));
      }
      return predictions;
    },

    async close() {
      for (const member of members) await member.close?.();
    },
  };
}

/** Each head reads its own columns of the members' logits. @param {Json[]} stored @param {Files} files */
function openHeads(stored, files) {
  let end = 0;
  return stored.map((head) => {
    const decision = new Decision(head.labels, head.decision);
    const start = end;
    end += head.stages[0].bias.length;
    return {
      target: head.target,
      classes: head.labels.classes,
      columns: [start, end],
      blend: head.stages[0],
      stages: head.stages.map((/** @type {Json} */ stage) => openStage(stage, files, decision)),
      decision,
      abstention: head.decision.abstention,
      curve: head.precision_curve && files.tensors(head.precision_curve),
    };
  });
}

/** @param {Json} manifest */
function requireAllKnown(manifest) {
  requireKnown(Object.keys(manifest), MANIFEST_KEYS.split(" "), "key");
  requireKnown(Object.keys(manifest.data.layout ?? {}), KNOWN.layout, "layout key");
  for (const head of manifest.heads) requireKnown(Object.keys(head), HEAD_KEYS.split(" "), "head key");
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
