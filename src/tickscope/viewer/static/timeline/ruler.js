/** The ruler. Deep in a trace its ticks count from an origin, which is shown beside it. */

import { moment, roundDuration } from "../core/format.js";
import { theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";

const TICK_PIXELS = 85;
const SECONDS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400,
];
const STEPS = [
  ...Array.from({ length: 27 }, (_, index) => [1, 2, 5][index % 3] * 10 ** Math.floor(index / 3)),
  ...[...SECONDS, ...[2, 5, 10, 50, 500, 50000].map((days) => days * 86400)].map(
    (seconds) => seconds * 1e9,
  ),
];

export const rulerHeight = () => theme.lane + 6;

export function ticks() {
  const [start, end] = viewport.interval();
  const step =
    STEPS.find((each) => each >= TICK_PIXELS * theme.scale * viewport.nsPerPixel) ??
    STEPS[STEPS.length - 1];
  // The origin is a whole number of the unit above that of the ticks.
  const unit = [1e3, 1e6, 1e9].find((each) => each > step);
  const isShort = end < 60e9 && end < step * 1e5;
  const origin = unit && start > 0 && !isShort ? start - (start % unit) : 0;
  const marks = [];
  for (
    let time = Math.max(start - (start % step), 0);
    time <= end && marks.length < 200;
    time += step
  ) {
    const text = origin
      ? `+${roundDuration(time - origin)}`
      : time < 60e9
        ? roundDuration(time)
        : moment(time, 1e9);
    marks.push({ x: Math.round(viewport.x(time)), text });
  }
  return { marks, origin: origin ? `${moment(origin, unit)} +` : "" };
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {{x: number, text: string}[]} marks
 */
export function drawRuler(context, marks) {
  const height = rulerHeight();
  context.fillStyle = theme.surface;
  context.fillRect(0, 0, viewport.width, height);
  context.fillStyle = theme.line;
  context.fillRect(0, height - 1, viewport.width, 1);
  for (const { x } of marks) context.fillRect(x, 4, 1, height - 4);
  context.fillStyle = theme.muted;
  for (const { x, text } of marks) if (x >= 0) context.fillText(text, x + 5, height / 2);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {{x: number}[]} marks
 * @param {number} top
 * @param {number} height
 */
export function drawGrid(context, marks, top, height) {
  context.fillStyle = theme.grid;
  for (const { x } of marks) context.fillRect(x, top, 1, height);
}
