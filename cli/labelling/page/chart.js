// The score against the labels spent, with its interval as a band.

import { el, number, percent } from "./dom.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [250, 44, 20, 12, 42];

/** It is drawn at its `width` in pixels, so that its lettering has the page's size on a phone too. */
export function scoreChart(scores, width) {
  const last = scores.at(-1);
  const rough = last.labels / Math.max(2, Math.floor(width / 130));
  const step = [1, 2, 5, 10]
    .map((factor) => factor * 10 ** Math.floor(Math.log10(rough)))
    .find((size) => size >= rough);
  const steps = Math.ceil(last.labels / step);
  const floor = Math.min(0.8, Math.floor(5 * Math.min(...scores.map(({ low }) => low))) / 5);
  const x = (labels) => LEFT + ((width - LEFT - RIGHT) * labels) / (step * steps);
  const y = (score) => TOP + ((HEIGHT - TOP - BOTTOM) * (1 - score)) / (1 - floor);
  const points = (rows, key) => rows.map((row) => `${x(row.labels)},${y(row[key])}`).join(" ");
  const levels = Array.from({ length: 5 }, (_, at) => floor + (at * (1 - floor)) / 4);
  const ticks = Array.from({ length: steps + 1 }, (_, at) => at * step);
  return el(
    "svg:svg.chart",
    {
      viewBox: `0 0 ${width} ${HEIGHT}`,
      role: "img",
      "aria-label": `The score has gone from ${percent(scores[0].score)} to ${percent(last.score)}.`,
    },
    levels.map((level) => el("svg:line.grid", { x1: LEFT, x2: width - RIGHT, y1: y(level), y2: y(level) })),
    levels.map((level) => el("svg:text", { x: LEFT - 6, y: y(level) + 4, "text-anchor": "end" }, percent(level))),
    ticks.map((tick) => el("svg:text", { x: x(tick), y: HEIGHT - BOTTOM + 18, "text-anchor": "middle" }, number(tick))),
    el("svg:text", { x: (LEFT + width - RIGHT) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, "Texts labelled"),
    el("svg:polygon.band", { points: `${points(scores, "high")} ${points(scores.toReversed(), "low")}` }),
    el("svg:polyline.curve", { points: points(scores, "score") }),
    el("svg:line.curve", { x1: x(last.labels), x2: x(last.labels), y1: y(last.low), y2: y(last.high) }),
    el("svg:circle", { cx: x(last.labels), cy: y(last.score), r: 4 }),
  );
}
