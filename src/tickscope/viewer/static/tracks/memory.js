/** A row for each pool, with the bytes that it holds. A click shows what was live then. */

import { Query } from "../core/api.js";
import { moment, size } from "../core/format.js";
import { amount, showLiveAt } from "../core/memory.js";
import { state, update, watch } from "../core/state.js";
import { paintOf, theme } from "../core/theme.js";
import { viewport, wholeTrace } from "../core/viewport.js";
import { drawLimits } from "../widgets/surface.js";

/** @import {Pool} from "../core/memory.js" */
/** @import {Row, Scene, TrackKind} from "../timeline/rows.js" */

/**
 * A span runs from one change to a later one, and its `last` level holds until the next span.
 * @typedef {Record<"start_ns" | "end_ns" | "low" | "high" | "last" | "peak_ns", number[]>} Spans
 * @typedef {{start_ns: number, end_ns: number, plots: Record<string, Spans>}} Plots
 */

const MANY_POOLS = 12;
const PEAK_REACH = 4;

/** @type {Pool[]} */
let pools = [];
let redraw = () => {};
/** The pools drawn in this picture. @type {Set<string>} */
const drawn = new Set();

const poolQuery = new Query("pools", (/** @type {{pools: Pool[]}} */ found) => {
  if (!pools.length && !found.pools.length) return;
  pools = found.pools;
  update({ overview: { ...state.overview } }); // so that the rows are laid out again
});
watch(["panelVersion", "connected"], () => state.panelVersion && poolQuery.ask({}));

/** The plots of a range that changes. */
class Stretch {
  /** @type {Plots | null} */
  found = null;
  #query = new Query("memory-plots", (/** @type {Plots} */ found) => {
    this.found = found;
    redraw();
  });

  /**
   * @param {number} start
   * @param {number} end
   * @param {number} nsPerPixel
   */
  ask(start, end, nsPerPixel) {
    const shift = Math.max(Math.floor(Math.log2(nsPerPixel * 2)), 0);
    // Rounded outwards, so that a small move asks nothing new.
    const unit = 2 ** (shift + 8);
    this.#query.ask({
      start: (Math.floor(start / unit) - 1) * unit,
      end: (Math.ceil(end / unit) + 1) * unit,
      shift,
      pools: [...drawn].join(),
    });
  }
}

const [near, backdrop] = [new Stretch(), new Stretch()];

function askForDrawn() {
  const [first, last] = wholeTrace();
  near.ask(...viewport.interval(), viewport.nsPerPixel);
  if (!state.status.live) backdrop.ask(first, last, (last - first) / viewport.width);
  drawn.clear();
}

/** @param {Pool} pool */
function spansOf({ pool_id }) {
  const [start, end] = viewport.interval();
  const covering = [near.found, backdrop.found].find(
    (found) =>
      found?.plots[pool_id] &&
      found.start_ns <= Math.max(start, 0) &&
      found.end_ns >= Math.min(end, wholeTrace()[1]),
  );
  return (covering ?? near.found)?.plots[pool_id];
}

/** @param {Pool} pool */
const endOf = (pool) =>
  state.overview.processes.find(({ id }) => id === pool.process_id)?.end_ns ?? wholeTrace()[1];

/**
 * The corners of the line, as x and bytes, kept within reach of the canvas.
 * @param {Spans} spans
 * @param {number} endNs
 */
function cornersOf(spans, endNs) {
  /** @param {number} ns */
  const x = (ns) => Math.min(Math.max(viewport.x(ns), -2), viewport.width + 2);
  /** @type {[number, number][]} */
  const corners = [];
  let level = 0;
  for (let index = 0; index < spans.last.length; index++) {
    const [left, right] = [x(spans.start_ns[index]), x(spans.end_ns[index])];
    if (left > viewport.width) break;
    if (right < 0) corners.length = 0;
    else {
      const peak = x(spans.peak_ns[index]);
      corners.push([left, level], [left, spans.low[index]], [peak, spans.high[index]]);
    }
    level = spans.last[index];
    corners.push([right, level]);
  }
  if (corners.length) corners.push([Math.max(x(endNs), corners[corners.length - 1][0]), level]);
  return corners;
}

/**
 * @param {Scene} scene
 * @param {Pool} pool
 */
function drawPool(scene, pool) {
  if (!drawn.size) queueMicrotask(askForDrawn);
  drawn.add(pool.pool_id);
  redraw = scene.redraw;
  const [{ context, top, height }, spans] = [scene, spansOf(pool)];
  const corners = spans ? cornersOf(spans, endOf(pool)) : [];
  if (!corners.length || corners[corners.length - 1][0] < 0) return;
  const high = corners.reduce((most, [, bytes]) => Math.max(most, bytes), 0);
  const least = corners.reduce((most, [, bytes]) => Math.min(most, bytes), high);
  // From close by, small changes of a large pool would vanish above zero.
  const low = least > high / 2 && least < high ? least : 0;
  /** @param {number} bytes */
  const y = (bytes) => top + height - 4 - ((bytes - low) / (high - low || 1)) * (height - 9);
  const color = paintOf(pool.pool).line;
  Object.assign(context, { strokeStyle: color, fillStyle: color, lineJoin: "bevel" });
  context.beginPath();
  for (const [x, bytes] of corners) context.lineTo(x, y(bytes));
  context.stroke();
  context.lineTo(corners[corners.length - 1][0], y(low));
  context.lineTo(corners[0][0], y(low));
  context.globalAlpha = 0.2;
  context.fill();
  context.globalAlpha = 1;
  const peakX = viewport.x(pool.peak_ns);
  if (high === pool.peak_bytes && peakX >= 0 && peakX <= viewport.width)
    context.fillRect(peakX - 2, y(high) - 2, 4, 4);
  if (scene.isFolded) return;
  const lowText =
    size(low) === size(high) ? `${size(high - low)} less` : amount(low, pool.estimated);
  drawLimits(context, [amount(high, pool.estimated), ...(low ? [lowText] : [])], top, height);
}

/**
 * The level under the pointer, or a higher one close by, since a spike is too thin to hit.
 * @param {Spans} spans
 * @param {number} x
 */
function levelAt(spans, x) {
  const timeNs = viewport.timeAt(x);
  const found = { timeNs, bytes: 0 };
  spans.start_ns.forEach((startNs, index) => {
    if (startNs > timeNs) return;
    found.timeNs = Math.max(timeNs, spans.end_ns[index]);
    found.bytes = spans.last[index];
  });
  spans.peak_ns.forEach((peakNs, index) => {
    if (Math.abs(viewport.x(peakNs) - x) <= PEAK_REACH && spans.high[index] > found.bytes)
      Object.assign(found, { timeNs: peakNs, bytes: spans.high[index] });
  });
  return found;
}

/**
 * @param {Pool} pool
 * @returns {Row}
 */
function poolRow(pool) {
  return {
    key: `a${pool.pool_id}`,
    processId: pool.process_id,
    name: `Memory: ${pool.pool}`,
    detail: amount(pool.live_bytes, pool.estimated),
    startsFolded: pools.length > MANY_POOLS,
    wants: [],
    height: (isFolded) => (isFolded ? theme.lane + 4 : theme.lane * 2.5 + 1) | 0,
    draw: (scene) => drawPool(scene, pool),
    hit(_, x) {
      const [spans, pointedNs] = [spansOf(pool), viewport.timeAt(x)];
      if (!spans || pointedNs < 0 || x > viewport.x(endOf(pool)) + PEAK_REACH) return null;
      const { timeNs, bytes } = levelAt(spans, x);
      return {
        extent: [timeNs, timeNs],
        click: () => showLiveAt(pool, timeNs),
        tip: {
          title: `Memory: ${pool.pool}`,
          facts: [
            ["In use", amount(bytes, pool.estimated)],
            ["At", moment(timeNs)],
            ["Peak", amount(pool.peak_bytes, pool.estimated)],
            pool.estimated && ["Sizes", "estimated from samples"],
          ],
        },
      };
    },
  };
}

/** @type {TrackKind} */
export default { order: 35, rows: () => pools.map(poolRow) };
