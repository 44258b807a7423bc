/** The GPU zone whose details are shown, and the ways to it. */

import { centreOn, revealRow, threadKey } from "./actions.js";
import { request } from "./api.js";
import { option, setOptions, state, update } from "./state.js";
import { viewport } from "./viewport.js";

/**
 * @typedef {Record<"gpu_zone_id" | "site_id" | "track_id" | "cpu_start_ns" | "cpu_dur_ns"
 *   | "submit_ns" | "submitter_id", number> & {name: string, context: string, file: string | null,
 *   line: number | null, color: number | null, thread: string | null, thread_id: number | null,
 *   submitter: string | null, has_submission: boolean, stack_id: number}} Submitted
 *   without `has_submission`, `submit_ns` is when its commands were recorded
 * @typedef {Submitted & Record<"start_ns" | "dur_ns" | "delay_ns" | "lane", number>} GpuZone
 * @typedef {{zone_id: number, zones: (GpuZone | Submitted & {start_ns: null})[], count: number,
 *   exact: boolean}} Caused
 */

/** @param {number} trackId */
export const gpuOf = (trackId) => state.overview.gpus.find((each) => each.id === trackId);

/** Its track, its start and its id. */
export function chosenGpuZone() {
  const found = /^(\d{1,9})\.(\d{1,16})\.(\d{1,19})$/.exec(option("gpuZone"));
  return found && { track: Number(found[1]), time: Number(found[2]), id: Number(found[3]) };
}

/**
 * @param {number} trackId
 * @param {number} startNs
 * @param {number} id
 */
export function selectGpuZone(trackId, startNs, id) {
  setOptions({ gpuZone: `${trackId}.${startNs}.${id}` });
  update({ zone: null, panel: "gpu" });
}

/**
 * Selects it, and brings it into sight without zooming.
 * @param {GpuZone} zone
 */
export function goToGpuZone({ track_id, start_ns, gpu_zone_id, lane }) {
  const [first, last] = viewport.target();
  if (start_ns < first || start_ns > last) centreOn(start_ns);
  else update({ following: "" });
  selectGpuZone(track_id, start_ns, gpu_zone_id);
  revealRow(threadKey(track_id), Math.max(gpuOf(track_id)?.lanes.indexOf(lane) ?? 0, 0));
}

/**
 * @param {{track: number, time: number, id?: number}} place
 * @returns {Promise<GpuZone | null>}
 */
export const findGpuZone = async (place) => (await request("gpu-zone", place)).zone;

/** @param {typeof state.zone} zone */
export const causedQuestion = (zone) =>
  zone && state.overview.gpus.length ? { id: zone[0], track: zone[1], time: zone[2] } : null;

/** To the first that the selected zone recorded or submitted. */
export async function goToCausedGpuZone() {
  const question = causedQuestion(state.zone);
  /** @type {Caused | null} */
  const caused = question && (await request("zone-gpu", question));
  const zone = caused?.zones.find((each) => each.start_ns !== null);
  if (zone) goToGpuZone(zone);
}
