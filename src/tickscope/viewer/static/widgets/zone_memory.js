/** What one call allocated, with all that it called. */

import { Query } from "../core/api.js";
import { element, fill, link } from "../core/dom.js";
import { counted } from "../core/format.js";
import { amount, showMemory } from "../core/memory.js";
import { NO_STACKS, stackColumns } from "./allocation_stacks.js";
import { Table } from "./table.js";

/** @import {Stacks} from "../core/memory.js" */
/** @import {Interval, ZonePlace} from "../core/types.js" */

/** @param {() => boolean} isShown */
export function zoneMemory(isShown) {
  let answer = NO_STACKS;
  /** @type {ZonePlace | null} */
  let shown = null;
  let isWhole = true;
  /** @param {Record<string, string>} options */
  const open = (options) => {
    if (!shown) return;
    /** @type {Interval} */
    const range = [shown.start_ns, shown.start_ns + shown.dur_ns];
    showMemory({ range, tracks: [shown.track_id] }, { held: "all", ...options });
  };
  const { name, line, size, count } = stackColumns(() => answer);
  /** @type {typeof line} */
  const where = { title: "Allocated at", cell: (row) => line.cell(row) || name.cell(row) };
  const table = new Table("Allocations in the call", [where, size, count], {
    pick: (row) => open({ memory: "list", madeBy: String(row.stack_id), pool: row.pool_id }),
  });
  const summary = element("div");
  table.element.hidden = summary.hidden = true;
  const query = new Query(
    "allocation-stacks",
    (/** @type {Stacks} */ found) => {
      answer = found;
      table.show(found.stacks);
      table.element.hidden = summary.hidden = !found.stacks.length;
      const [all, kept, leaked] = [found.bytes, found.kept_bytes, found.leaked_bytes].map((bytes) =>
        amount(bytes, found.estimated),
      );
      fill(
        summary,
        link(`${all} in ${counted(found.count, "allocation")}`, () => open({})),
        `${isWhole ? "" : " in this stretch"}; ${kept} outlived it, and ${leaked} was never freed`,
        found.estimated && element("span", "badge", "estimated"),
      );
    },
    isShown,
  );
  return {
    summary,
    table: table.element,
    /**
     * @param {ZonePlace | null} stretch in which it ran; at other times the thread ran others
     * @param {boolean} isWholeCall
     */
    show(stretch, isWholeCall) {
      [shown, isWhole] = [stretch, isWholeCall];
      if (!stretch) table.element.hidden = summary.hidden = true;
      query.ask(
        stretch && {
          start: stretch.start_ns,
          end: stretch.start_ns + stretch.dur_ns,
          tracks: stretch.track_id,
          kind: "all",
          limit: 50,
        },
      );
    },
  };
}
