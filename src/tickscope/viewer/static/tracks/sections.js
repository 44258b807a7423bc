/** A row for the sections of each process. */

import { counted, exactDuration, moment } from "../core/format.js";
import { paintOf, theme } from "../core/theme.js";
import { drawBars, spanAt } from "../timeline/bars.js";
import { FLAGS } from "../timeline/windows.js";

/** @import {Process} from "../core/types.js" */
/** @import {Row, TrackKind} from "../timeline/rows.js" */
/** @import {Spans} from "../timeline/windows.js" */

/**
 * @param {Spans} spans
 * @param {number} index
 */
const nameOf = (spans, index) => spans.words.sites[spans.id[index]].name;

/**
 * @param {Process} process
 * @returns {Row}
 */
function sectionRow(process) {
  const id = String(process.id);
  /** @param {boolean} isFolded */
  const lanes = (isFolded) => (isFolded ? 1 : process.section_lanes);
  return {
    key: `s${id}`,
    processId: process.id,
    name: "sections",
    detail: "",
    startsFolded: process.section_lanes > 1 ? false : undefined,
    wants: [["sections", id]],
    height: (isFolded) => lanes(isFolded) * theme.lane + 4,
    draw({ context, top, isFolded, pieces }) {
      drawBars(
        context,
        pieces("sections", id),
        { top: top + 2, count: lanes(isFolded) },
        {
          paint: (spans, index) => paintOf(nameOf(spans, index)),
          names: (spans, index) => [nameOf(spans, index)],
        },
      );
    },
    hit({ top, pieces }, x, y) {
      const found = spanAt(pieces("sections", id), x, Math.floor((y - top - 2) / theme.lane));
      if (!found) return null;
      const { spans, index } = found;
      const [start, end, number] = [spans.start_ns[index], spans.end_ns[index], spans.count[index]];
      return {
        extent: [start, end],
        tip: {
          title: number > 1 ? counted(number, "section") : nameOf(spans, index),
          facts: [
            ["Time", exactDuration(end - start)],
            ["Start", moment(start)],
            spans.flags[index] & FLAGS.open ? ["Note", "It has not ended."] : null,
          ],
        },
      };
    },
  };
}

/** @type {TrackKind} */
export default {
  order: 0,
  rows: (overview) => overview.processes.filter((each) => each.section_lanes).map(sectionRow),
};
