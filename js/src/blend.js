// Asks the members for their logits, the quick ones first under a cascade, and adds them up.
import { ranking, sum, weightedSum } from "./arithmetic.js";

/** @import { Json, Member, MemberOutput, Text } from "./types.d.ts" */

/** @param {Json} stage @param {Member[]} members @param {Text[]} texts @returns {Promise<MemberOutput[]>} */
export async function blend({ shares, bias, cascade }, members, texts) {
  /** For each text, each member's logits. @type {number[][][]} */
  const logits = texts.map(() => []);
  /** @type {number[][]} */
  const remoteness = texts.map(() => []);
  /** @param {number} number @param {number[]} rows @param {boolean} isLast */
  const ask = async (number, rows, isLast) => {
    for (const [place, output] of (await members[number].run(rows.map((row) => texts[row]))).entries()) {
      logits[rows[place]][number] = output.logits;
      if (isLast && output.remoteness !== undefined) remoteness[rows[place]].push(output.remoteness);
    }
  };
  const rows = [...texts.keys()];
  for (const number of members.keys()) if (cascade?.shares[number]) await ask(number, rows, false);
  const quick = logits.map((own) => cascade && weightedSum(cascade.shares, own, cascade.bias));
  const isUnsure = quick.map((own) => !own || margin(own, cascade.thresholds) < cascade.min_margin);
  const passedOn = rows.filter((row) => isUnsure[row]);
  for (const number of members.keys()) if (!cascade?.shares[number]) await ask(number, passedOn, true);
  return rows.map((row) => ({
    logits: isUnsure[row] ? weightedSum(shares, logits[row], bias) : quick[row],
    remoteness: remoteness[row].length ? sum(remoteness[row]) / remoteness[row].length : undefined,
  }));
}

/**
 * For several targets: each member reads a text once, whichever of them ask for it, and a target gets its own columns.
 * @param {Member[]} members @returns {(columns: number[]) => Member[]}
 */
export function runningOnce(members) {
  /** @type {Map<Text, MemberOutput>[]} */
  const known = members.map(() => new Map());
  return (columns) =>
    members.map((member, number) => ({
      async run(texts) {
        const unread = texts.filter((text) => !known[number].has(text));
        for (const [place, output] of (await member.run(unread)).entries()) known[number].set(unread[place], output);
        const outputs = texts.map((text) => /** @type {MemberOutput} */ (known[number].get(text)));
        return outputs.map((output) => ({ ...output, logits: output.logits.slice(...columns) }));
      },
    }));
}

/** How far the logits are from those of another answer. @param {number[]} logits @param {number[] | null} thresholds */
function margin(logits, thresholds) {
  if (thresholds) return Math.min(...thresholds.map((at, label) => Math.abs(logits[label] - Math.log(at / (1 - at)))));
  const [first, second] = ranking(logits);
  return logits[first] - logits[second];
}
