/** The curve of one arrow: how it is drawn, and how near a point is to it. */

import { theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";

/** @import {Flow} from "../core/flows.js" */

/**
 * @typedef {{x: number, y: number}} Point
 * @typedef {Point & {isHidden?: boolean}} Anchor a hidden end stands for a row that is not listed
 * @typedef {{flow: Flow, points: [Anchor, Point, Point, Anchor]}} Arrow a cubic Bézier curve
 */

/** Ends that are further off screen are drawn as if they were this near. */
const FARTHEST = 240;
const SEGMENTS = 24;

/** @param {number} timeNs */
export const clampedX = (timeNs) =>
  Math.min(Math.max(viewport.x(timeNs), -FARTHEST), viewport.width + FARTHEST);

/**
 * @param {Flow} flow
 * @param {Anchor | null} start null if its row is not listed, which leaves a stub at the other end
 * @param {Anchor | null} end
 * @returns {Arrow | null}
 */
export function arrowOf(flow, start, end) {
  const [across, down] = [theme.lane * 0.8, theme.lane * 0.45];
  const from = start ?? (end && { x: end.x - across, y: end.y - down, isHidden: true });
  const to = end ?? (start && { x: start.x + across, y: start.y + down, isHidden: true });
  if (!from || !to) return null;
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  // Within one lane it hops, or it would hide in the bars.
  const hop = Math.abs(dy) < 2 ? Math.min(4 + Math.abs(dx) / 6, theme.lane * 0.8) : 0;
  const [pull, lean] = hop ? [dx / 4, 0] : [Math.min(dx / 2, 80), dy / 4];
  return {
    flow,
    points: [
      from,
      { x: from.x + pull, y: from.y + lean - hop },
      { x: to.x - pull, y: to.y - lean - hop },
      to,
    ],
  };
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Arrow[]} arrows
 * @param {{color: string, width: number, alpha: number}} look
 */
export function drawArrows(context, arrows, { color, width, alpha }) {
  const [size, dot] = [(4 + width * 1.5) * theme.scale, (1 + width * 0.7) * theme.scale];
  context.save();
  Object.assign(context, { strokeStyle: color, fillStyle: color, lineWidth: width });
  context.globalAlpha = alpha;
  // One path for each: a browser is slow to stroke one that crosses itself all over the canvas.
  for (const { points } of arrows) {
    const [from, first, second, to] = points;
    context.beginPath();
    context.moveTo(from.x, from.y);
    context.bezierCurveTo(first.x, first.y, second.x, second.y, to.x, to.y);
    context.stroke();
    const angle = Math.atan2(to.y - second.y, to.x - second.x);
    for (const end of [from, to]) {
      context.beginPath();
      if (end === from || end.isHidden) {
        context.arc(end.x, end.y, end.isHidden ? 2.5 * theme.scale : dot, 0, 2 * Math.PI);
      } else {
        context.moveTo(to.x, to.y);
        for (const turn of [angle - 0.45, angle + 0.45])
          context.lineTo(to.x - size * Math.cos(turn), to.y - size * Math.sin(turn));
      }
      if (end.isHidden) context.stroke();
      else context.fill();
    }
  }
  context.restore();
}

/**
 * @param {Arrow} arrow
 * @param {Point} point
 */
export function distanceTo({ points: [a, b, c, d] }, { x, y }) {
  let [nearest, lastX, lastY] = [Infinity, a.x, a.y];
  for (let step = 1; step <= SEGMENTS; step++) {
    const [t, s] = [step / SEGMENTS, 1 - step / SEGMENTS];
    const nextX = s ** 3 * a.x + 3 * s * t * (s * b.x + t * c.x) + t ** 3 * d.x;
    const nextY = s ** 3 * a.y + 3 * s * t * (s * b.y + t * c.y) + t ** 3 * d.y;
    const [dx, dy] = [nextX - lastX, nextY - lastY];
    const along = ((x - lastX) * dx + (y - lastY) * dy) / (dx * dx + dy * dy || 1);
    const share = Math.min(Math.max(along, 0), 1);
    nearest = Math.min(nearest, Math.hypot(lastX + share * dx - x, lastY + share * dy - y));
    [lastX, lastY] = [nextX, nextY];
  }
  return nearest;
}
