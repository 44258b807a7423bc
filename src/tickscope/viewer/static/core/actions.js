/** The ways from one part of the page to another. */

import { setOptions, state, update } from "./state.js";
import { viewport } from "./viewport.js";

/** @import {Crash, Interval, ZonePlace} from "./types.js" */

/** @typedef {{key: string, lane: number, isWhole: boolean}} Goal a row that should come into sight */

/** Carries `reveal` events, whose detail is a `Goal`. */
export const rowEvents = new EventTarget();

/**
 * @param {string} key
 * @param {number} lane
 * @param {boolean} isWhole the rest of the row is wanted too, if it fits
 */
export function revealRow(key, lane = 0, isWhole = false) {
  rowEvents.dispatchEvent(new CustomEvent("reveal", { detail: { key, lane, isWhole } }));
}

/** @param {number} trackId */
export const threadKey = (trackId) => `t${trackId}`;

/** @param {number} trackId */
export function threadName(trackId) {
  const thread = state.overview.threads.find((each) => each.id === trackId);
  const gpu = state.overview.gpus.find((each) => each.id === trackId);
  if (gpu) return gpu.name;
  const isShared = state.overview.threads.some(
    (each) => each !== thread && each.name === thread?.name,
  );
  const process = state.overview.processes.find((each) => each.id === thread?.process_id);
  const isFirst = process === state.overview.processes[0];
  return `${thread?.name ?? "<unknown>"}${isShared && !isFirst ? ` (pid ${process?.pid})` : ""}`;
}

/**
 * @param {Interval} interval
 * @param {number} [margin]
 */
export function showInterval(interval, margin) {
  update({ following: "" });
  viewport.show(interval, margin);
}

/** @param {number} timeNs */
export function centreOn(timeNs) {
  const half = Math.round(viewport.span / 2);
  showInterval([timeNs - half, timeNs + half], 0);
}

/** @param {ZonePlace} zone */
export function selectZone(zone) {
  update({ zone: [zone.zone_id, zone.track_id, zone.start_ns] });
}

/** @param {ZonePlace} zone */
export function goToZone(zone) {
  selectZone(zone);
  showInterval([zone.start_ns, zone.start_ns + zone.dur_ns], 0.25);
  revealRow(threadKey(zone.track_id), zone.depth);
}

/** @param {number} siteId */
export function findZone(siteId) {
  const { group, ...options } = state.options;
  update({ panel: "find", find: siteId, source: siteId, band: null, options });
}

/** @param {number} siteId */
export function showSource(siteId) {
  update({ panel: "source", source: siteId });
}

/** @param {number} stackId of the stack that ends with the frame */
export function showFrame(stackId) {
  update({ panel: "source", source: null, frame: stackId });
}

/** @param {Record<string, string>} options */
export function showSamples(options) {
  setOptions({ sampleStack: "", ...options });
  update({ panel: "samples" });
}

/** @param {Crash} crash */
export function showCrash({ time_ns, stack_id }) {
  setOptions({ from: `${time_ns},0`, backwards: "", stack: String(stack_id) });
  update({ panel: "messages" });
}
