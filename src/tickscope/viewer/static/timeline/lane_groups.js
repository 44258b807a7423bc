/** A thread shows its first lanes of tasks, and folds the others behind one row. */

import { threadKey } from "../core/actions.js";
import { count, counted } from "../core/format.js";
import { moreRow } from "./more_row.js";

/** @import {Thread} from "../core/types.js" */
/** @import {Row} from "./rows.js" */

const FIRST_LANES = 6;

/**
 * @param {Thread[]} threads each followed by its lanes
 * @param {(thread: Thread) => Row} rowOf
 * @returns {Row[]}
 */
export function withLaneGroups(threads, rowOf) {
  let hostAt = 0;
  return threads.flatMap((thread, at) => {
    if (thread.host_id === null) hostAt = at;
    const [host, row] = [threads[hostAt], rowOf(thread)];
    if (at - hostAt <= FIRST_LANES) return [row];
    row.behind = `${threadKey(host.id)}more`;
    if (at - hostAt > FIRST_LANES + 1) return [row];
    const listed = threads.filter((each) => each.host_id === host.id).length;
    const detail = listed < host.lanes ? `the first ${count(listed)}` : "";
    return [moreRow(row, counted(host.lanes - FIRST_LANES, "more lane"), detail), row];
  });
}
