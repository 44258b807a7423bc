/** The task whose details are shown, and how tasks are named. */

import { isolated } from "./format.js";
import { option, setOptions, update } from "./state.js";

/**
 * @typedef {{name: string, file: string | null, line: number | null}} Line
 * @typedef {Record<"start_ns" | "dur_ns" | "run_ns" | "turns" | "longest_ns" | "longest_at_ns"
 *   | "lane_id", number> & {name: string, kind: string, function: string | null, open: boolean,
 *   file: string | null, line: number | null, stack_id: number | null, longest_in: Line | null}} Task
 */

/** Its track, and a time in its life. */
export function chosenTask() {
  const found = /^(\d{1,9})\.(\d{1,16})$/.exec(option("task"));
  return found && { track: Number(found[1]), time: Number(found[2]) };
}

/**
 * @param {number} trackId
 * @param {number} timeNs
 */
export function showTask(trackId, timeNs) {
  setOptions({ task: `${trackId}.${timeNs}` });
  update({ panel: "tasks" });
}

/**
 * Longest first. A name that asyncio made up says less than the function.
 * @param {string | undefined} name
 * @param {string} functionName
 */
export function taskNames(name, functionName) {
  if (!name || !functionName || name === functionName) return [name || functionName];
  const [first, second] = /^Task-\d+$/.test(name) ? [functionName, name] : [name, functionName];
  return [`${isolated(first)} (${isolated(second)})`, first];
}
