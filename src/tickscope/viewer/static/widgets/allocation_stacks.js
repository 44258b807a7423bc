/** The columns of a table of allocations by stack. */

import { showFrame } from "../core/actions.js";
import { element, link } from "../core/dom.js";
import { count, framePlace, size } from "../core/format.js";
import { siteName, withShare } from "./table.js";

/** @import {StackSums, Stacks} from "../core/memory.js" */
/** @import {StackFrame} from "../core/types.js" */
/** @import {Column} from "./table.js" */

/** @type {Stacks} */
export const NO_STACKS = {
  stacks: [],
  stack_count: 0,
  origins: {},
  estimated: false,
  bytes: 0,
  count: 0,
  kept_bytes: 0,
  leaked_bytes: 0,
};

/** @param {StackFrame | null} frame */
export const frameLink = (frame) =>
  frame?.id ? link(framePlace(frame) || frame.name, () => showFrame(frame.id)) : "";

/**
 * @param {() => Stacks} answer
 * @returns {Record<"name" | "line" | "caller" | "pool" | "size" | "count", Column<StackSums>>}
 */
export function stackColumns(answer) {
  /** @param {StackSums} row */
  const origin = (row) => answer().origins[row.stack_id];
  return {
    name: {
      title: "Allocated in",
      cell: (row) =>
        row.stack_id
          ? siteName(origin(row).frame)
          : element("span", "muted", `${row.pool} (no stack)`),
    },
    line: { title: "Line", cell: (row) => frameLink(origin(row).frame) },
    caller: {
      title: "Called from",
      hint: "For a line in a library, the nearest line of the program",
      cell: (row) => frameLink(origin(row).caller),
    },
    pool: { title: "Pool", width: 6.5, cell: (row) => row.pool },
    size: {
      title: "Size",
      width: 8,
      className: "number",
      cell: (row) => withShare(size(row.bytes), row.bytes / answer().bytes),
    },
    count: { title: "Count", width: 6.5, className: "number", cell: (row) => count(row.count) },
  };
}
