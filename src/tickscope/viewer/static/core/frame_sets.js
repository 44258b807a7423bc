/** The chosen frame set, its budget, and moving among its frames. */

import { showInterval } from "./actions.js";
import { request } from "./api.js";
import { state, update } from "./state.js";
import { theme } from "./theme.js";
import { viewport } from "./viewport.js";

/** @import {Frame, Series} from "./types.js" */

/** A loop that waits for the display misses its budget by a hair half of the time. */
export const TOLERANCE = 1.05;

/** @param {Series} series */
export const seriesId = (series) => `${series.process_id}.${series.site_id}`;

/** @returns {Series | undefined} */
export function chosenSet() {
  const sets = state.overview.frame_sets;
  return sets.find((each) => seriesId(each) === state.frameSet) ?? sets[0];
}

/**
 * Unless one was typed: 60 or 30 frames a second if the usual one is near that, else a round time above it.
 * @param {Series} set
 */
export function budgetOf(set) {
  if (state.budget && set === chosenSet()) return state.budget;
  const usual = Math.max(set.typical || set.total / set.count, 1);
  const rate = [60, 30].find((each) => usual > 1e6 && usual < 1.3e9 / each);
  const power = 10 ** Math.floor(Math.log10(usual * 1.2));
  return Math.round(
    rate ? 1e9 / rate : power * ([1, 2, 5].find((each) => each * power >= usual * 1.2) ?? 10),
  );
}

/**
 * @param {number} durNs
 * @param {number} budgetNs
 */
export function colorOfFrame(durNs, budgetNs) {
  return durNs <= budgetNs * TOLERANCE
    ? theme.good
    : durNs <= budgetNs * 2
      ? theme.warn
      : theme.bad;
}

/** @type {{frame: Frame, set: string} | null} */
let current = null;

/** The frame last gone to, for as long as it is in sight. */
export function currentFrame() {
  const [set, [start, end]] = [chosenSet(), viewport.target()];
  if (!current || !set || current.set !== seriesId(set)) return null;
  const { frame } = current;
  return frame.start_ns <= end && frame.start_ns + frame.dur_ns >= start ? frame : null;
}

/** @param {Frame} frame */
export function goToFrame(frame) {
  const set = chosenSet();
  current = set ? { frame, set: seriesId(set) } : null;
  update({ pickedFrame: frame });
  showInterval([frame.start_ns, frame.start_ns + frame.dur_ns]);
}

/**
 * @param {Series} set
 * @returns {Promise<Frame | undefined>}
 */
async function slowestInRange(set) {
  const [start, end] = state.range ?? [];
  for (;;) {
    const found = await request("frame-statistics", {
      set: seriesId(set),
      start,
      end,
      brief: true,
    });
    if (found.done === 1) return found.slowest[0];
  }
}

/** @type {Promise<unknown>} so that quick presses of a key each count */
let lastSearch = Promise.resolve();

/**
 * @param {"slowest" | "before" | "after" | "numbered"} find
 * @param {number} [index]
 */
export function findFrame(find, index) {
  const search = async () => {
    const [set, [start, end]] = [chosenSet(), viewport.target()];
    if (!set) return;
    const inRange = find === "slowest" && state.range && (await slowestInRange(set));
    if (inRange) return goToFrame(inRange);
    const time = currentFrame()?.start_ns ?? Math.round((start + end) / 2);
    const isRelative = find === "before" || find === "after";
    const { frame } = await request("frame", {
      set: seriesId(set),
      find,
      index,
      time: isRelative ? time : null,
    });
    update({ failure: frame || isRelative ? "" : `The set “${set.name}” has no frame ${index}.` });
    if (frame) goToFrame(frame);
  };
  lastSearch = lastSearch.then(search, search);
  return lastSearch;
}
