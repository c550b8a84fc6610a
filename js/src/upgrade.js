// Rewrites the manifest of format 1 or 2 as one of format 3, as far as prediction reads it.
import { abstentionFor } from "./abstention.js";

/** @import { Files, Json } from "./types.d.ts" */

/** @type {Record<string, string>} */
const PICKS = { single_label: "argmax", multi_label: "thresholds", ordered: "median", hierarchy: "path" };

/** A key that no release wrote is kept, so that opening the model refuses it.
 * @param {Json} manifest @param {Files} files */
export function upgraded(manifest, files) {
  if (manifest.format_version === 3) return manifest;
  const { task, recalibration, targets, bias, cascade, columns, words, claims, members, ...others } = manifest;
  const { probe_texts: _texts, versions: _versions, validation: _validation, ...kept } = others;
  const { name: kind, thresholds, rule, ...labels } = task;
  const trained = recalibration?.trained_task ?? task;
  const isMulti = kind === "multi_label";

  /** @type {Json[]} */
  const stages = [{ kind: "blend", shares: members.map((/** @type {Json} */ member) => member.share) }];
  stages[0].bias = bias?.length ? bias : trained.classes.map(() => 0);
  if (cascade) {
    const { min_sureness: min_margin, ...rest } = cascade;
    const own = trained.thresholds ?? (isMulti ? trained.classes.map(() => 0.5) : null);
    stages[0].cascade = { min_margin, thresholds: own, ...rest };
  }
  if (columns) stages.push({ kind: "columns", ...files.json(columns.model), table: columns.table });
  if (recalibration) stages.push({ kind: "rescale", scale: recalibration.scale, bias: recalibration.bias });
  stages.push({ kind: "activate", function: isMulti ? "sigmoid" : "softmax" });
  if (words) stages.push({ kind: "novelty", words });
  const hasFallback = (targets?.fallback ?? null) !== null;
  stages.push(hasFallback ? { kind: "fallback", weights: recalibration.fallback_weights } : { kind: "doubt" });

  const { withheld_below: floors, ...restOfRule } = rule ?? {};
  const decision = { pick: PICKS[kind], ...(rule ? { floors, ...restOfRule } : thresholds && { thresholds }) };
  if (targets?.min_precision && !hasFallback) {
    decision.abstention = abstentionFor(files.tensors(claims), targets.min_precision);
  }
  return {
    ...kept,
    members: members.map((/** @type {Json} */ { share: _, ...member }) => member),
    heads: [{ labels: { kind, ...labels }, stages, decision, precision_curve: claims }],
  };
}
