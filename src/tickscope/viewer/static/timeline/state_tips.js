/** What a thread was doing at a moment, for a tooltip. It is fetched when that first asks. */

import { Query } from "../core/api.js";
import { duration, exactDuration, isolated, moment } from "../core/format.js";

/** @import {Fact} from "../core/dom.js" */
/** @import {Scene} from "./rows.js" */

/**
 * @typedef {object} Slice
 * @property {number} cpu
 * @property {string | null} reason
 * @property {number | null} from_cpu
 * @property {number | null} ready_ns
 * @property {string | null} woken_by
 * @property {string | null} waker
 * @property {number | null} waker_id
 *
 * @typedef {object} Moment
 * @property {number} track_id
 * @property {number} time_ns
 * @property {string} state
 * @property {number} start_ns
 * @property {number} end_ns
 * @property {boolean} [is_longer]
 * @property {Slice | null} [slice] the one that it is in, or else the next
 * @property {string | null} [taken_by] the thread that it was preempted for
 * @property {number} [run_ns] where there are only times for intervals
 * @property {number} [ready_ns]
 */

/** @type {Moment | null} */
let known = null;
let redraw = () => {};
const query = new Query("thread-state", (/** @type {Moment} */ answer) => {
  known = answer;
  redraw();
});

/**
 * @param {Scene} scene
 * @param {number} trackId
 * @param {number} timeNs
 */
export function momentOf(scene, trackId, timeNs) {
  redraw = scene.redraw;
  query.ask({ track: trackId, time: timeNs });
  if (known?.track_id !== trackId) return null;
  const isWithin = known.start_ns <= timeNs && timeNs < known.end_ns;
  return isWithin || known.time_ns === timeNs ? known : null;
}

/** @param {Slice} slice */
function waker({ waker, woken_by }) {
  if (waker !== null) return isolated(waker);
  return woken_by === "thread" ? "a thread of another program" : woken_by && "an interrupt";
}

/**
 * @param {Moment} found
 * @returns {Fact[]}
 */
export function momentFacts({ state, start_ns, end_ns, is_longer, slice, taken_by }) {
  const [length, isRunning] = [end_ns - start_ns, state === "running"];
  const moved = slice && slice.from_cpu !== null;
  return [
    ["Time", is_longer ? `over ${duration(length)}` : exactDuration(length)],
    !is_longer && ["Start", moment(start_ns)],
    taken_by ? ["CPU taken by", isolated(taken_by)] : null,
    slice && [isRunning ? "CPU" : "Next CPU", String(slice.cpu)],
    moved && ["Migration", `from CPU ${slice.from_cpu} to CPU ${slice.cpu}`],
    slice && ["Woken by", waker(slice)],
    slice?.ready_ns ? ["Wake-up delay", duration(slice.ready_ns)] : null,
    isRunning && ["Then", slice?.reason],
  ];
}
