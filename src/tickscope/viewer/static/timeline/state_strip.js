/** A strip under a thread: when it ran, when it waited for a CPU, and when it was blocked. */

import { revealRow, showInterval, threadKey } from "../core/actions.js";
import { duration, percent } from "../core/format.js";
import { setting } from "../core/settings.js";
import { state } from "../core/state.js";
import { theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { spanAt } from "./bars.js";
import { momentFacts, momentOf } from "./state_tips.js";

/** @import {Interval, Thread} from "../core/types.js" */
/** @import {Hit, Row, Scene} from "./rows.js" */
/** @import {Piece} from "./windows.js" */

const [RUNNING, BLOCKED] = [1, 4];
const TITLES = ["", "Running", "Preempted", "Woken, and waiting for a CPU", "Blocked"];
const ESTIMATED = 32;
/** The tooltip of a crowded place sums this many pixels on each side. */
const REACH = 4;
const FAINTEST_SHARE = 0.02;

const barHeight = () => Math.round(6 * theme.scale);
const stripHeight = () => barHeight() + 2;

/**
 * The share of each pixel that each lane fills.
 * @param {Piece[]} pieces
 * @param {number} lanes
 */
export function sharesOf(pieces, lanes) {
  const width = Math.ceil(viewport.width);
  const shares = Array.from({ length: lanes }, () => new Float32Array(width));
  for (const { spans, from, to, left, right } of pieces) {
    for (let index = from; index < to; index++) {
      const [start, end] = [spans.start_ns[index], spans.end_ns[index]];
      const [x0, x1] = [Math.max(viewport.x(start), left), Math.min(viewport.x(end), right)];
      const [columns, rate] = [shares[spans.lane[index]], spans.total[index] / (end - start)];
      if (!columns || !(rate > 0)) continue;
      for (let x = Math.floor(x0); x < x1; x++)
        columns[x] += rate * (Math.min(x + 1, x1) - Math.max(x, x0));
    }
  }
  return shares;
}

/**
 * Fills each pixel's column between two heights, with one box for neighbours that are alike.
 * @param {CanvasRenderingContext2D} context
 * @param {number} bottom
 * @param {(x: number) => number} lowAt
 * @param {(x: number) => number} highAt
 */
export function fillColumns(context, bottom, lowAt, highAt) {
  const width = Math.ceil(viewport.width);
  for (let x = 0, from = 0, low = 0, high = 0; x <= width; x++) {
    const nextLow = x < width ? lowAt(x) : 0;
    const nextHigh = x < width ? highAt(x) : 0;
    if (nextLow === low && nextHigh === high) continue;
    if (high > low) context.fillRect(from, bottom - high, x - from, high - low);
    from = x;
    low = nextLow;
    high = nextHigh;
  }
}

/**
 * From far away, the states are stacked by their shares of the time.
 * @param {CanvasRenderingContext2D} context
 * @param {Piece[]} pieces
 * @param {number} bottom
 */
function drawStrip(context, pieces, bottom) {
  const [, running, preempted, ready, blocked] = sharesOf(pieces, BLOCKED + 1);
  const height = barHeight();
  const ran = running.map((share) =>
    Math.min(share && Math.max(Math.round(share * height), 1), height),
  );
  const queued = ran.map((low, x) => {
    const share = preempted[x] + ready[x];
    const high = Math.max(Math.round((running[x] + share) * height), low + 1);
    return share < FAINTEST_SHARE ? low : Math.min(high, height);
  });
  context.fillStyle = theme.merged;
  fillColumns(
    context,
    bottom,
    (x) => queued[x],
    (x) => (blocked[x] > 0 ? height : 0),
  );
  context.fillStyle = theme.warn;
  fillColumns(
    context,
    bottom,
    (x) => ran[x],
    (x) => queued[x],
  );
  context.fillStyle = theme.good;
  fillColumns(
    context,
    bottom,
    () => 0,
    (x) => ran[x],
  );
}

/**
 * @param {Piece[]} pieces
 * @param {Thread} thread
 * @param {number} x
 * @returns {Hit}
 */
function crowdHit(pieces, thread, x) {
  const [from, to] = [Math.max(Math.round(x) - REACH, 0), Math.round(x) + REACH];
  const [start, end] = [viewport.timeAt(from), viewport.timeAt(to)];
  const [, running, preempted, ready, blocked] = sharesOf(pieces, BLOCKED + 1).map(
    (shares) => shares.subarray(from, to).reduce((sum, share) => sum + share, 0) / (to - from),
  );
  return {
    extent: [start, end],
    tip: {
      title: `These ${duration(end - start)}`,
      facts: [
        ["Running", percent(Math.min(running, 1))],
        ["Waiting for a CPU", percent(Math.min(preempted + ready, 1))],
        blocked > 0 && ["Blocked", percent(Math.min(blocked, 1))],
        ["Thread", thread.name],
      ],
    },
    click: () => showInterval([start, end]),
  };
}

/**
 * @param {Scene} scene
 * @param {Thread} thread
 * @param {number} x
 * @returns {Hit | null}
 */
function stateAt(scene, thread, x) {
  const pieces = scene.pieces("states", String(thread.id));
  const under = spanAt(pieces, x, null, 0);
  // A brief run is what the pointer is after, rather than the long sleep around it.
  const run = spanAt(pieces, x, RUNNING);
  const isBrief = run && run.spans.total[run.index] < 2 * viewport.nsPerPixel;
  const found = isBrief ? run : (under ?? spanAt(pieces, x, null));
  if (!found) return null;
  const { spans, index } = found;
  if (spans.count[index] > 1) return crowdHit(pieces, thread, x);
  const [start, end] = [spans.start_ns[index], spans.end_ns[index]];
  const details = momentOf(scene, thread.id, start);
  if (spans.flags[index] & ESTIMATED) {
    return {
      extent: [start, end],
      tip: {
        title: `An interval of ${duration(end - start)}`,
        facts: [
          details && ["Running", duration(details.run_ns ?? 0)],
          details && ["Waiting for a CPU", duration(details.ready_ns ?? 0)],
          ["Thread", thread.name],
          ["Note", "Context switches could not be recorded."],
        ],
      },
    };
  }
  const wakerId = details?.slice?.waker_id;
  const leadsOn =
    spans.lane[index] !== RUNNING && state.overview.threads.some(({ id }) => id === wakerId);
  /** @type {Interval} */
  const extent = details ? [details.start_ns, details.end_ns] : [start, end];
  return {
    extent,
    runnerId: thread.id,
    tip: {
      title: TITLES[spans.lane[index]],
      facts: [
        ...(details ? momentFacts(details) : []),
        ["Thread", thread.name],
        leadsOn && ["Click", "to go to the thread that woke it"],
      ],
    },
    click() {
      if (leadsOn && wakerId) revealRow(threadKey(wakerId));
      showInterval(extent, 0.25);
    },
  };
}

/**
 * @param {Row} row
 * @param {Thread} thread
 * @returns {Row}
 */
export function withStateStrip(row, thread) {
  if (thread.cpu_ns === null || setting("states") === "hidden") return row;
  const id = String(thread.id);
  /** @param {Scene} scene */
  const above = (scene) => ({ ...scene, height: scene.height - stripHeight() });
  return {
    ...row,
    wants: [...row.wants, ["states", id]],
    height: (isFolded) => row.height(isFolded) + stripHeight(),
    draw(scene) {
      row.draw(above(scene));
      drawStrip(scene.context, scene.pieces("states", id), scene.top + scene.height - 3);
    },
    hit: (scene, x, y) =>
      y < scene.top + scene.height - stripHeight() - 2
        ? row.hit(above(scene), x, y)
        : stateAt(scene, thread, x),
  };
}
