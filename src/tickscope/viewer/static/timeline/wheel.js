/** Tells a mouse wheel from a trackpad, which browsers report alike. */

const GESTURE_MS = 400;
let trackpadUntilMs = 0;

/**
 * A wheel or a pinch zooms. Two fingers, or Shift or Alt with the wheel, move.
 * @param {WheelEvent & {wheelDeltaY?: number}} event
 * @returns {{zoom: number, isStep: boolean, dx: number, dy: number}}
 */
export function readWheel(event) {
  const unit = [1, 32, 600][event.deltaMode];
  const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
  const isNotch =
    unit > 1 || (dx === 0 && (Math.abs(dy) >= 50 || (event.wheelDeltaY ?? 1) % 120 === 0));
  const isStep = isNotch && event.timeStamp > trackpadUntilMs;
  if (!isStep && !event.shiftKey) trackpadUntilMs = event.timeStamp + GESTURE_MS;

  if (event.shiftKey) return { zoom: 1, isStep, dx: dx || dy, dy: 0 };
  if (event.altKey) return { zoom: 1, isStep, dx, dy };
  if (isStep)
    return {
      zoom: 1.5 ** (Math.sign(dy) * Math.min(Math.max(Math.abs(dy) / 120, 1), 5)),
      isStep,
      dx: 0,
      dy: 0,
    };
  if (event.ctrlKey || event.metaKey) return { zoom: Math.exp(dy / 100), isStep, dx: 0, dy: 0 };
  return Math.abs(dx) > Math.abs(dy)
    ? { zoom: 1, isStep, dx, dy: 0 }
    : { zoom: 1, isStep, dx: 0, dy };
}
