/** What lies under and over all rows: frame edges, annotations, the range and the cursor. */

import { duration, moment } from "../core/format.js";
import { budgetOf, chosenSet, seriesId, TOLERANCE } from "../core/frame_sets.js";
import { isPlaybackShown } from "../core/playback.js";
import { state } from "../core/state.js";
import { theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { drawTag, fitted } from "../widgets/surface.js";
import { rulerHeight } from "./ruler.js";

/** @import {Interval} from "../core/types.js" */
/** @import {Surface} from "../widgets/surface.js" */
/** @import {Windows} from "./windows.js" */

const NARROWEST_FRAME = 24;

/** @param {Interval} interval */
const pixelsOf = (interval) =>
  interval.map((ns) => Math.round(Math.min(Math.max(viewport.x(ns), -2), viewport.width + 2)));

/**
 * The edges of the chosen frames, and a tint from where each ran over its budget.
 * @param {Surface} surface
 * @param {Windows} windows
 * @returns {boolean} whether the frames were wide enough for edges
 */
export function drawFrameEdges({ context, height }, windows) {
  const set = chosenSet();
  if (!set) return false;
  const budget = budgetOf(set);
  const hasEdges = set.total / set.count >= NARROWEST_FRAME * viewport.nsPerPixel;
  for (const { spans, from, to, left, right } of windows.pieces("frames", seriesId(set))) {
    for (let index = from; index < to; index++) {
      const [start, end] = [spans.start_ns[index], spans.end_ns[index]];
      const [x0, x1] = pixelsOf([start, end]);
      if (spans.count[index] > 1 || x1 < left || x0 > right) continue;
      if (end - start > budget * TOLERANCE && x1 - x0 >= 4) {
        const overrun = Math.max(pixelsOf([start + budget, end])[0], left);
        context.fillStyle = theme["bad-wash"];
        context.fillRect(overrun, 0, Math.max(Math.min(x1, right) - overrun, 0), height);
      }
      context.fillStyle = theme.line;
      for (const x of hasEdges ? [x0, x1] : []) context.fillRect(x, 0, 1, height);
    }
  }
  return hasEdges;
}

/**
 * @param {Surface} surface
 * @param {Interval} interval
 * @param {"accent" | "note"} color
 * @param {string} text
 * @param {number} y of the text
 */
function drawBand(surface, interval, color, text, y) {
  const [{ context, width, height }, [left, right]] = [surface, pixelsOf(interval)];
  if (right < 0 || left > width) return;
  context.fillStyle = theme[`${color}-wash`];
  context.fillRect(left, 0, right - left, height);
  context.fillStyle = theme[color];
  for (const x of [left, right]) context.fillRect(x, 0, 1, height);
  const shown = fitted(context, text, Math.max(right - left - 12, 140));
  if (shown) drawTag(surface, shown, { x: (left + right) / 2, y, color: theme[color] });
}

/**
 * @param {Surface} surface
 * @param {number | null} cursorX
 */
export function drawOverlays(surface, cursorX) {
  /** @type {number[]} where the last one ends on each line of labels */
  const taken = [];
  for (const { start_ns, end_ns, text } of state.annotations) {
    const [left, right] = pixelsOf([start_ns, end_ns]);
    const line = [...taken, -Infinity].findIndex((end) => end < left);
    if (right >= 0) taken[line] = Math.max(right, left + 150);
    drawBand(
      surface,
      [start_ns, end_ns],
      "note",
      text,
      rulerHeight() + theme.lane * ((line % 8) + 0.5) + 2,
    );
  }
  if (state.range)
    drawBand(
      surface,
      state.range,
      "accent",
      duration(state.range[1] - state.range[0]),
      rulerHeight() / 2,
    );
  if (isPlaybackShown()) {
    surface.context.fillStyle = theme.text;
    surface.context.fillRect(Math.round(viewport.x(state.playhead)), 0, 1, surface.height);
  }
  if (cursorX !== null) {
    surface.context.globalAlpha = 0.5;
    surface.context.fillStyle = theme.muted;
    surface.context.fillRect(Math.round(cursorX), 0, 1, surface.height);
    surface.context.globalAlpha = 1;
    const text = moment(viewport.timeAt(cursorX), viewport.nsPerPixel);
    drawTag(surface, text, { x: cursorX, y: rulerHeight() / 2, color: theme.muted });
  }
}
