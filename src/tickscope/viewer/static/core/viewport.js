/** A stretch of time across some pixels, and the smooth moves between such stretches. */

import { oncePerFrame } from "./busy.js";
import { state } from "./state.js";

/** @import {Interval} from "./types.js" */

const SHORTEST_NS = 10;
const GLIDE_MS = 200;
const ZOOM_EASE_MS = 45;
const prefersStillness = matchMedia("(prefers-reduced-motion: reduce)");

/** @returns {Interval} */
export function wholeTrace() {
  const { overview, status } = state;
  return [overview.start_ns, Math.max(overview.end_ns, status.end_ns, overview.start_ns + 1)];
}

export class Viewport {
  /** The left edge is `#whole + #fraction`. One double would be too coarse, 30 days in. */
  #whole = 0;
  #fraction = 0;
  span = 1000;
  width = 1000;
  /** @type {(() => void)[]} */
  listeners = [];
  /** @type {Interval[]} */
  #history = [];
  /** @type {((nowMs: number) => boolean) | null} a step of the present move; false at its end */
  #motion = null;
  #zoomLeft = 0;
  /** @type {{motion: unknown, interval: Interval} | null} */
  #goal = null;

  #animate = oncePerFrame((nowMs) => {
    const motion = this.#motion;
    if (motion?.(nowMs)) this.#animate();
    else if (this.#motion === motion) this.#motion = null;
  });

  get isMoving() {
    return this.#motion !== null;
  }

  get nsPerPixel() {
    return this.span / this.width;
  }

  /** @param {number} timeNs */
  x(timeNs) {
    return ((timeNs - this.#whole - this.#fraction) * this.width) / this.span;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.#whole + Math.round(this.#fraction + x * this.nsPerPixel);
  }

  /** @returns {Interval} */
  interval() {
    return [this.timeAt(0), this.timeAt(this.width)];
  }

  /** Where it will be once the present glide is over. */
  target() {
    return this.#goal && this.#goal.motion === this.#motion ? this.#goal.interval : this.interval();
  }

  /**
   * @param {number} startNs
   * @param {number} span
   */
  jump(startNs, span) {
    this.#motion = null;
    this.#zoomLeft = 0;
    this.#place(Math.round(startNs), 0, span);
  }

  /** @param {number} pixels */
  pan(pixels) {
    if (!this.#zoomLeft) this.#motion = null;
    this.#place(this.#whole, this.#fraction + pixels * this.nsPerPixel, this.span);
  }

  /**
   * @param {number} factor of the span
   * @param {number} x stays in place
   */
  zoom(factor, x) {
    const span = this.#allowed(this.span * factor);
    this.#place(this.#whole, this.#fraction + ((this.span - span) * x) / this.width, span);
  }

  /**
   * The same, spread over a few pictures, for the steps of a mouse wheel.
   * @param {number} factor
   * @param {number} x
   */
  zoomSmoothly(factor, x) {
    let lastMs = performance.now();
    this.#zoomLeft += Math.log(factor);
    this.#move((nowMs) => {
      const isLast = prefersStillness.matches || Math.abs(this.#zoomLeft) < 0.004;
      const share = isLast ? 1 : 1 - Math.exp(-Math.max(nowMs - lastMs, 1) / ZOOM_EASE_MS);
      const step = this.#zoomLeft * share;
      lastMs = nowMs;
      this.#zoomLeft -= step;
      this.zoom(Math.exp(step), x);
      return !isLast;
    });
  }

  /**
   * Glides to an interval, and remembers where it came from.
   * @param {Interval} interval
   * @param {number} margin on each side, as a share of the interval
   */
  show([start, end], margin = 0.04) {
    this.#history = [...this.#history.slice(-99), this.target()];
    const span = Math.max(Math.round((end - start) * (1 + 2 * margin)), SHORTEST_NS);
    this.#glide(start - Math.round((span - (end - start)) / 2), span);
  }

  back() {
    const earlier = this.#history.pop();
    if (earlier) this.#glide(earlier[0], earlier[1] - earlier[0]);
  }

  /**
   * @param {number} startNs
   * @param {number} span
   */
  #glide(startNs, span) {
    const [fromNs, fromSpan, beganMs] = [this.#whole, this.span, performance.now()];
    this.#zoomLeft = 0;
    this.#move((nowMs) => {
      const time = prefersStillness.matches ? 1 : Math.max(nowMs - beganMs, 0) / GLIDE_MS;
      const eased = 1 - (1 - Math.min(time, 1)) ** 3;
      const between = fromSpan * (span / fromSpan) ** eased;
      // Tied to the span, the move reads as one zoom about a fixed point.
      const left =
        Math.abs(span / fromSpan - 1) < 0.01 ? 1 - eased : (span - between) / (span - fromSpan);
      if (time >= 1) this.#place(startNs, 0, span);
      else this.#place(startNs, (fromNs - startNs) * left, between);
      return time < 1;
    });
    this.#goal = { motion: this.#motion, interval: [startNs, startNs + span] };
  }

  /** @param {(nowMs: number) => boolean} motion */
  #move(motion) {
    this.#motion = motion;
    this.#animate();
  }

  /** @param {number} span */
  #allowed(span) {
    const [start, end] = wholeTrace();
    const longest = Math.max((end - start) * 1.5, state.status.live ? 1e10 : 100);
    return Math.min(Math.max(span, SHORTEST_NS), longest);
  }

  /**
   * @param {number} whole
   * @param {number} offset
   * @param {number} span
   */
  #place(whole, offset, span) {
    const [start, end] = wholeTrace();
    this.span = this.#allowed(span);
    // Some of the trace always stays in sight.
    const least = Math.min(start, 0) - whole - this.span * 0.95;
    const kept = Math.min(Math.max(offset, least), end - whole - this.span * 0.03);
    this.#whole = whole + Math.floor(kept);
    this.#fraction = kept - Math.floor(kept);
    for (const listener of this.listeners) listener();
  }
}

/** The timeline's. */
export const viewport = new Viewport();
