/** What the memory rows and the Memory panel share. */

import { size } from "./format.js";
import { state, update } from "./state.js";
import { wholeTrace } from "./viewport.js";

/** @import {StackFrame} from "./types.js" */

/**
 * @typedef {{pool: string, pool_id: string, pid: number, process_id: number, peak_bytes: number,
 *   peak_ns: number, live_bytes: number, allocated_bytes: number, allocations: number,
 *   estimated: boolean}} Pool
 * @typedef {Record<number, {frame: StackFrame, caller: StackFrame | null}>} Origins by stack
 * @typedef {{bytes: number, count: number, kept_bytes: number, leaked_bytes: number}} Sums
 * @typedef {Sums & {pool: string, pool_id: string, stack_id: number}} StackSums
 * @typedef {Sums & {stacks: StackSums[], stack_count: number, origins: Origins,
 *   estimated: boolean}} Stacks
 * @typedef {{pool: string, address: string, size: number, bytes: number, alloc_ns: number,
 *   track_id: number, stack_id: number, free_ns: number | null, free_track_id: number,
 *   free_stack_id: number}} Allocation
 */

/**
 * @param {number} bytes
 * @param {boolean} isEstimate
 */
export const amount = (bytes, isEstimate) => (isEstimate && bytes ? "≈ " : "") + size(bytes);

/**
 * Opens the Memory panel with these options, and without its earlier filters.
 * @param {Partial<typeof state>} changes
 * @param {Record<string, string>} values
 */
export function showMemory(changes, values) {
  const { pool, held, address, madeBy, ...options } = state.options;
  update({ ...changes, panel: "memory", following: "", options: { ...options, ...values } });
}

/**
 * Ends the selection at a moment, since the panel shows what is live at its end.
 * @param {Pool} pool
 * @param {number} timeNs
 */
export function showLiveAt(pool, timeNs) {
  const start = state.range && state.range[0] < timeNs ? state.range[0] : wholeTrace()[0];
  showMemory({ range: [Math.min(start, timeNs - 1), timeNs] }, { pool: pool.pool_id });
}
