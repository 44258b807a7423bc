/** The durations of one thing on two sides, each as shares of its own calls. */

import { count, duration, percent } from "../core/format.js";
import { theme } from "../core/theme.js";
import { Surface } from "./surface.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @typedef {Record<"lowest" | "highest" | "counts", number[]>} Bins */

const COLUMNS = 64;
const MARGIN = 12;
const LEFT_OUT = 0.005; // at each end, so that one stall does not squeeze the rest

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((all, each) => all + each, 0);

/**
 * The logarithms of the durations that nearly all calls lie between.
 * @param {Bins} bins
 */
function reachOf({ lowest, highest, counts }) {
  const all = sum(counts);
  let before = 0;
  const kept = [...counts.keys()].filter((bin) => {
    before += counts[bin];
    return before > LEFT_OUT * all && before - counts[bin] < (1 - LEFT_OUT) * all;
  });
  return kept.flatMap((bin) => [Math.log(lowest[bin] + 1), Math.log(highest[bin] + 2)]);
}

export class OverlaidHistograms {
  /** @type {{all: number, calls: number[]}[]} */
  #sides = [];
  #from = 0;
  #step = 1;
  #surface = new Surface("Durations in A and B", (context) => this.#draw(context), "overlaid");
  element = this.#surface.box;

  constructor() {
    this.#surface.canvas.onpointerleave = hideTooltip;
    this.#surface.canvas.onpointermove = (event) => this.#hover(event);
  }

  /** @param {Bins[]} sides */
  show(sides) {
    const reach = sides.flatMap(reachOf);
    const [low, high] = reach.length ? [Math.min(...reach), Math.max(...reach)] : [0, 1];
    this.#from = low - 0.05;
    this.#step = (high - low + 0.1) / COLUMNS;
    this.#sides = sides.map((bins) => ({ all: sum(bins.counts), calls: this.#spread(bins) }));
    this.#surface.redraw();
  }

  /**
   * A bin is shared among the columns that it covers, or the two grids would beat.
   * @param {Bins} bins
   */
  #spread({ lowest, highest, counts }) {
    const calls = Array(COLUMNS).fill(0);
    counts.forEach((inBin, bin) => {
      const [left, right] = [lowest[bin] + 1, highest[bin] + 2].map(
        (ns) => (Math.log(ns) - this.#from) / this.#step,
      );
      for (let column = Math.floor(left); column < right; column++) {
        const part = (Math.min(right, column + 1) - Math.max(left, column)) / (right - left);
        calls[Math.min(Math.max(column, 0), COLUMNS - 1)] += inBin * part;
      }
    });
    return calls;
  }

  /** @param {number} column */
  #durationAt(column) {
    return duration(Math.max(Math.exp(this.#from + column * this.#step) - 1, 0));
  }

  /** @param {PointerEvent} event */
  #hover(event) {
    const across = (this.#surface.pointOf(event).x - MARGIN) / (this.#surface.width - 2 * MARGIN);
    const column = Math.floor(across * COLUMNS);
    if (column < 0 || column >= COLUMNS) return hideTooltip();
    const [from, to] = [this.#durationAt(column), this.#durationAt(column + 1)];
    showTooltip(
      {
        title: !column
          ? `Up to ${to}`
          : column === COLUMNS - 1
            ? `From ${from}`
            : `${from} to ${to}`,
        facts: this.#sides.map(({ all, calls }, side) => [
          "AB"[side],
          `${count(Math.round(calls[column]))} (${percent(calls[column] / all)})`,
        ]),
      },
      event,
    );
  }

  /** @param {CanvasRenderingContext2D} context */
  #draw(context) {
    const { width, height } = this.#surface;
    const [top, bottom] = [theme.lane, height - theme.lane];
    const xOf = (/** @type {number} */ column) =>
      MARGIN + (column / COLUMNS) * (width - 2 * MARGIN);
    const shares = this.#sides.map(({ all, calls }) => calls.map((each) => each / (all || 1)));
    const tallest = Math.max(...shares.flat(), 1e-9);
    shares.forEach((columns, side) => {
      context.fillStyle = context.strokeStyle = side ? theme.warn : theme.accent;
      context.beginPath();
      context.moveTo(xOf(0), bottom);
      columns.forEach((share, column) => {
        const y = bottom - (share / tallest) * (bottom - top);
        context.lineTo(xOf(column), y);
        context.lineTo(xOf(column + 1), y);
      });
      context.lineTo(xOf(COLUMNS), bottom);
      context.stroke();
      context.globalAlpha = 0.3;
      context.fill();
      context.globalAlpha = 1;
      context.textAlign = "right";
      const legend = `${"AB"[side]}: ${count(this.#sides[side].all)} in all`;
      context.fillText(legend, width - MARGIN, theme.lane * (side + 0.5));
    });
    context.fillStyle = theme.muted;
    for (let column = 0; shares.length && column <= COLUMNS; column += COLUMNS / 4) {
      context.textAlign = !column ? "left" : column === COLUMNS ? "right" : "center";
      context.fillText(this.#durationAt(column), xOf(column), bottom + theme.lane / 2);
    }
  }
}
