/** Draws spans as bars in lanes, and finds the one under the pointer. */

import { shortCount } from "../core/format.js";
import { theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { fitted, widthOf } from "../widgets/surface.js";
import { FLAGS } from "./windows.js";

/** @import {Paint} from "../core/theme.js" */
/** @import {Piece, Spans} from "./windows.js" */

/**
 * @typedef {object} Lanes
 * @property {number} top
 * @property {number} count
 * @property {boolean} [isFlat] all spans share one lane
 *
 * @typedef {object} Style
 * @property {(spans: Spans, index: number) => Paint} paint
 * @property {(spans: Spans, index: number) => string[]} names longest first
 * @property {(spans: Spans, index: number) => boolean} [isDimmed]
 * @property {(spans: Spans, index: number) => boolean} [isOutlined]
 * @property {boolean} [isGhostly]
 */

const NARROWEST_TEXT = 22;
const TOUCH = 2;
const GHOST_STRENGTH = 0.42;

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Piece[]} pieces
 * @param {Lanes} lanes
 * @param {Style} style
 */
export function drawBars(context, pieces, lanes, style) {
  const height = theme.lane - 1;
  const lastTop = context.canvas.height; // in device pixels, so never too soon
  for (const { spans, from, to, left, right } of pieces) {
    let [drawnTo, drawnLane] = [0, -1];
    for (let index = from; index < to; index++) {
      const lane = lanes.isFlat ? 0 : spans.lane[index];
      const top = lanes.top + lane * theme.lane;
      if (lane >= lanes.count || top > lastTop) break;
      const [x0, x1] = [viewport.x(spans.start_ns[index]), viewport.x(spans.end_ns[index])];
      if (x1 < left || x0 > right || top < -height) continue;
      const start = Math.round(Math.max(x0, left));
      const end = Math.max(Math.round(Math.min(x1, right)), start + 1);
      // A window that was meant for a closer look has many spans to a pixel.
      if (lane === drawnLane && end === drawnTo) continue;
      [drawnTo, drawnLane] = [end, lane];

      const [paint, number] = [style.paint(spans, index), spans.count[index]];
      const width = end - start - (end - start > 3 && x1 <= right ? 1 : 0);
      const strength = style.isDimmed?.(spans, index) ? 0.3 : 1;
      context.globalAlpha = style.isGhostly ? GHOST_STRENGTH : strength;
      if (number > 1) drawMerged(context, paint, number, start, top, width);
      else {
        context.fillStyle = paint.fill;
        context.fillRect(start, top, width, height);
        context.globalAlpha = strength;
        if (spans.flags[index] & FLAGS.open && x1 <= right) drawOpenEnd(context, start, top, width);
        if (width >= NARROWEST_TEXT)
          drawName(context, paint, style.names(spans, index), start, top, width);
      }
      if (style.isOutlined?.(spans, index)) {
        context.strokeStyle = theme.text;
        context.strokeRect(start + 0.5, top + 0.5, Math.max(width - 1, 0.1), height - 1);
      }
    }
  }
  context.globalAlpha = 1;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Paint} paint
 * @param {string[]} names
 * @param {number} left
 * @param {number} top
 * @param {number} width
 */
function drawName(context, paint, names, left, top, width) {
  const text = names.find((name) => widthOf(context, name) <= width - 7);
  context.fillStyle = paint.ink;
  context.fillText(
    text ?? fitted(context, names[names.length - 1], width - 5),
    left + 4,
    top + theme.lane / 2,
  );
}

/**
 * Grey, so that real bars stand out, with the count and an edge in the colour of its longest.
 * @param {CanvasRenderingContext2D} context
 * @param {Paint} paint
 * @param {number} number
 * @param {number} left
 * @param {number} top
 * @param {number} width
 */
function drawMerged(context, paint, number, left, top, width) {
  context.fillStyle = width > 6 ? theme.merged : paint.fill;
  context.fillRect(left, top, width, theme.lane - 1);
  if (width <= 6) return;
  context.fillStyle = paint.fill;
  context.fillRect(left, top + theme.lane - 3, width, 2);
  if (width < NARROWEST_TEXT) return;
  const text = `×${shortCount(number)}`;
  const room = width - widthOf(context, text);
  context.fillStyle = theme.muted;
  if (room > 3) context.fillText(text, left + room / 2, top + theme.lane / 2 - 1);
}

/**
 * A bar whose end is not known trails off in stripes.
 * @param {CanvasRenderingContext2D} context
 * @param {number} left
 * @param {number} top
 * @param {number} width
 */
function drawOpenEnd(context, left, top, width) {
  context.fillStyle = theme.page;
  for (let back = 4; back <= 16 && back < width - 2; back += 4)
    context.fillRect(left + width - back, top, back < 10 ? 2 : 1, theme.lane - 1);
}

/**
 * The nearest span to a pixel, if it is near enough.
 * @param {Piece[]} pieces
 * @param {number} x
 * @param {number | null} lane null for any
 * @param {number} reach
 */
export function spanAt(pieces, x, lane, reach = TOUCH) {
  const piece = pieces.find(({ left, right }) => x >= left && x <= right);
  if (!piece) return null;
  const { spans, from, to } = piece;
  let [found, nearest] = [-1, reach];
  for (let index = from; index < to; index++) {
    if (lane !== null && spans.lane[index] !== lane) continue;
    const distance = Math.max(
      viewport.x(spans.start_ns[index]) - x,
      x - viewport.x(spans.end_ns[index]),
      0,
    );
    if (distance <= nearest) [found, nearest] = [index, distance];
  }
  return found < 0 ? null : { spans, index: found };
}
