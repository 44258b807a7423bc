/** What the marks of waits, the rows of locks and the Waits panel share. */

import { revealRow, showInterval, threadKey } from "./actions.js";
import { report, request } from "./api.js";
import { framePlace, isolated, UNNAMED } from "./format.js";
import { isId, option, setOptions, update } from "./state.js";
import { viewport } from "./viewport.js";

/** @import {Parameters} from "./api.js" */
/** @import {Interval, LockName, Site, StackFrame, ZonePlace} from "./types.js" */

/**
 * @typedef {LockName & {track_id: number, track: string, holder_id: number, holder: string | null,
 *   start_ns: number, dur_ns: number, open: boolean, stack_id: number, holder_stack_id: number,
 *   place: StackFrame | null, holder_place: StackFrame | null}} Wait
 * @typedef {Record<"running_ns" | "gil_ns" | "lock_ns" | "blocked_ns" | "preempted_ns"
 *   | "suspended_ns" | "unknown_ns" | "coarse_ns" | "sampled_ns", number>} Split
 * @typedef {{start_ns: number, end_ns: number, released_ns: number | null, split: Split,
 *   zone: (ZonePlace & {site: Site}) | null, sampled_stack_id: number, waits: Wait[]}} Holder
 * @typedef {{wait: Wait | null, blocked_stack_id: number, holder: Holder | null,
 *   done: number}} Culprit
 */

/** A narrower wait is zoomed to. */
const READABLE_PIXELS = 40;

/** @param {{process_id: number, site_id: number}} lock */
export const lockId = (lock) => `${lock.process_id}.${lock.site_id}`;

/** @param {LockName} lock */
export const lockKey = (lock) => `l${lockId(lock)}`;

/** @param {string} text */
export const isLockId = (text) => text.split(".").length === 2 && text.split(".").every(isId);

/** @param {Wait} wait */
export const waitTitle = ({ kind, name }) =>
  `Wait for ${kind === "gil" ? "the GIL" : name || UNNAMED}`;

/** @param {StackFrame | null} frame */
export const framed = (frame) =>
  frame ? [isolated(frame.name), framePlace(frame)].filter(Boolean).join(" at ") : "";

/**
 * @param {Wait} wait
 * @returns {Interval}
 */
export const extentOf = (wait) => [wait.start_ns, wait.start_ns + wait.dur_ns];

/** The wait that the link names, as parameters of a request. */
export function chosenWait() {
  const [, track = "", time, lock] = /^(\d+),(-?\d{1,16}),(.+)$/.exec(option("wait")) ?? [];
  return isId(track) && isLockId(lock) ? { track, time, lock } : null;
}

/**
 * @param {string} route
 * @param {Parameters} parameters
 */
async function finished(route, parameters) {
  let answer;
  do answer = await request(route, { ...parameters, brief: true });
  while (answer.done < 1);
  return answer;
}

let clicks = 0;

/**
 * @param {Parameters} sought
 * @param {() => void} ifNone
 */
async function follow(sought, ifNone) {
  const click = ++clicks;
  /** @type {Wait | undefined} */
  const wait = (await finished("waits", sought)).waits[0];
  if (click !== clicks) return;
  if (!wait) return ifNone();
  setOptions({ wait: `${wait.track_id},${wait.start_ns},${lockId(wait)}` });
  update({ panel: "waits", following: "" });
  const [[start, end], [left, right]] = [extentOf(wait), viewport.target()];
  const isNarrow = wait.dur_ns / (right - left) < READABLE_PIXELS / viewport.width;
  if (isNarrow || end < left || start > right) showInterval([start, end], 0.5);
  const asked = chosenWait() ?? {};
  /** @type {Holder["zone"] | undefined} */
  const zone = (await finished("holder", asked)).holder?.zone;
  if (click !== clicks) return;
  update({ zone: zone ? [zone.zone_id, zone.track_id, zone.start_ns] : null });
  revealRow(threadKey(wait.holder_id || wait.track_id), zone?.depth, true);
}

/**
 * Goes to what the holder was doing, for the longest of some waits.
 * @param {Parameters} sought as the route `waits` takes them
 */
export function goToHolder(sought, ifNone = () => {}) {
  follow(sought, ifNone).catch(report);
}

/**
 * @param {{process_id: number, site_id: number}} lock
 * @param {number} start
 * @param {number | null} tracks
 */
export const waitAt = (lock, start, tracks) => ({
  lock: lockId(lock),
  start,
  end: start,
  tracks,
  begun: true,
});

/** @param {LockName} lock */
export function showLock(lock) {
  setOptions({ lock: lockId(lock), wait: "" });
  update({ panel: "waits" });
}
