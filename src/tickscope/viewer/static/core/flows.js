/** What the timeline and the panels both do with flows. */

import { centreOn, revealRow, selectZone, threadKey } from "./actions.js";
import { request } from "./api.js";
import { chosenGpuZone, findGpuZone, goToCausedGpuZone, goToGpuZone, gpuOf } from "./gpu.js";
import { state, update } from "./state.js";
import { viewport } from "./viewport.js";

/**
 * @typedef {"from" | "to"} End
 * @typedef {{kind: string} & Record<`${End}_track`, string>
 *   & Record<`${End}_${"ns" | "track_id" | "process_id" | "pid"}`, number>} Flow
 * @typedef {{leaving: Flow[], arriving: Flow[], leaving_count: number, arriving_count: number,
 *   cause: Flow | null, exact: boolean}} ZoneFlows
 *   `cause` is the last flow to arrive on the zone's track before it
 * @typedef {{zone_id: number, found: ZoneFlows | null}} ZoneAnswer
 */

/** @param {typeof state.zone | undefined} zone */
export const zoneQuestion = (zone) =>
  zone && state.overview.has_flows ? { id: zone[0], track: zone[1], time: zone[2] } : null;

/**
 * @param {Flow} flow
 * @param {End} end
 */
export function endName(flow, end) {
  const isAbroad = flow.from_process_id !== flow.to_process_id;
  return `${flow[`${end}_track`]}${isAbroad ? ` (pid ${flow[`${end}_pid`]})` : ""}`;
}

/**
 * Brings one end into sight, and selects the zone there.
 * @param {Flow} flow
 * @param {End} end
 */
export async function followFlow(flow, end) {
  const [track, time] = [flow[`${end}_track_id`], flow[`${end}_ns`]];
  const gpuZone = gpuOf(track) && (await findGpuZone({ track, time }));
  if (gpuZone) goToGpuZone(gpuZone);
  else await goToMoment(track, time, end);
}

/**
 * Returns whether there is a zone to select.
 * @param {number} track
 * @param {number} time
 * @param {End} end
 */
export async function goToMoment(track, time, end) {
  const { zone } = await request("flow-end", { track, time, end });
  const [first, last] = viewport.target();
  const goal = Math.max(time, zone?.start_ns ?? time);
  if (goal < first || goal > last) centreOn(goal);
  else update({ following: "" });
  if (zone) selectZone(zone);
  else update({ zone: null });
  revealRow(threadKey(track), zone?.depth ?? 0);
  return Boolean(zone);
}

/** @param {End} end of the first flow that arrives in the selected zone, or leaves it */
export async function followFromZone(end) {
  const question = zoneQuestion(state.zone);
  /** @type {ZoneAnswer["found"]} */
  const found = question && (await request("zone-flows", question)).found;
  const flow = end === "to" ? found?.leaving[0] : (found?.arriving[0] ?? found?.cause);
  if (flow) return followFlow(flow, end);
  // Tracy's GPU zones have no flows, and ours have one only for each submission.
  if (end === "to") return goToCausedGpuZone();
  const place = state.zone ? null : chosenGpuZone();
  const zone = place && (await findGpuZone(place));
  if (zone?.submitter_id) await goToMoment(zone.submitter_id, zone.submit_ns, end);
}
