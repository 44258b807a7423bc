/** A flame graph of two sides: as wide as both together, red where B is slower, blue where faster. */

import { duration, signedPercent } from "../core/format.js";
import { theme } from "../core/theme.js";
import { FlameChart } from "./flame_chart.js";

/** @import {Look} from "./flame_chart.js" */
/** @typedef {{parent: number, id: number, name: string, a: number, b: number, is_sure: boolean}} Box */

const FULL_COLOR = Math.log(1.5);

/**
 * @param {Pick<Box, "a" | "b" | "is_sure">} box
 * @returns {Look}
 */
function lookOf({ a, b, is_sure }) {
  const size = Math.min(Math.abs(Math.log((b + 1) / (a + 1))) / FULL_COLOR, 1);
  const strength = is_sure ? 0.55 + 0.45 * size : 0.25 * size;
  const light = theme.isDark ? 26 + 18 * strength : 88 - 20 * strength;
  const amount = !a ? "new" : !b ? "gone" : signedPercent(b / a - 1);
  return {
    paint: {
      fill: `hsl(${b > a ? 4 : 212} ${Math.round(75 * strength)}% ${light}%)`,
      ink: theme.isDark ? "#f4f6fa" : "#14181f",
    },
    amount,
    facts: [
      ["A, each run", duration(a)],
      ["B, each run", duration(b)],
      ["Change", is_sure ? amount : `${amount}, which may be noise`],
    ],
  };
}

export class FlameDifference {
  /** @type {Box[]} */
  #boxes = [];
  #whole = { a: 0, b: 0, is_sure: false };
  #chart;

  /** @param {(id: number) => void} pick */
  constructor(pick) {
    this.#chart = new FlameChart(
      "Differential flame graph",
      true,
      (site) => site && pick(this.#boxes[site.id].id),
      (site) => lookOf(this.#boxes[site.id] ?? this.#whole),
    );
    this.element = this.#chart.element;
  }

  /** @param {Box[]} boxes */
  show(boxes) {
    this.#boxes = boxes;
    const tops = boxes.filter((box) => box.parent < 0);
    for (const side of /** @type {const} */ (["a", "b"]))
      this.#whole[side] = tops.reduce((all, box) => all + box[side], 0);
    const zeros = boxes.map(() => 0);
    this.#chart.show(
      {
        parent: boxes.map((box) => box.parent),
        site_id: [...boxes.keys()],
        total_ns: boxes.map((box) => box.a + box.b),
        self_ns: zeros,
        count: zeros,
      },
      Object.fromEntries(boxes.map(({ name }, id) => [id, { id, name }])),
    );
  }
}
