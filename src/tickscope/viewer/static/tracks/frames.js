/** A row for each frame set. */

import { count, counted, duration, exactDuration, moment } from "../core/format.js";
import { budgetOf, goToFrame, seriesId, TOLERANCE } from "../core/frame_sets.js";
import { withPreview } from "../core/images.js";
import { state, update } from "../core/state.js";
import { paintOf, theme } from "../core/theme.js";
import { drawBars, spanAt } from "../timeline/bars.js";

/** @import {Series} from "../core/types.js" */
/** @import {Row, TrackKind} from "../timeline/rows.js" */

const [OVER, FAR_OVER] = [0xe0a030, 0xe0504a];

/**
 * @param {Series} set
 * @returns {Row}
 */
function frameRow(set) {
  const id = seriesId(set);
  return {
    key: `f${id}`,
    processId: set.process_id,
    name: set.name === "main" ? "frames" : set.name,
    detail: counted(set.count, "frame"),
    wants: [["frames", id]],
    height: () => theme.lane + 4,
    draw({ context, top, pieces }) {
      const budget = budgetOf(set);
      const plain = { fill: theme.merged, ink: theme.text, line: theme.muted };
      drawBars(
        context,
        pieces("frames", id),
        { top: top + 2, count: 1, isFlat: true },
        {
          paint: ({ high }, index) =>
            high[index] <= budget * TOLERANCE
              ? plain
              : paintOf(high[index] > 2 * budget ? FAR_OVER : OVER),
          names: (spans, index) => {
            const [number, time] = [count(spans.id[index]), duration(spans.high[index])];
            return [`Frame ${number}  ${time}`, `${number}  ${time}`, time, ""];
          },
        },
      );
    },
    hit({ pieces, redraw }, x) {
      const found = spanAt(pieces("frames", id), x, null);
      if (!found) return null;
      const { spans, index } = found;
      const frame = {
        index: spans.id[index],
        start_ns: spans.peak_ns[index],
        dur_ns: spans.high[index],
      };
      const [isOne, overrun] = [spans.count[index] === 1, frame.dur_ns - budgetOf(set)];
      return {
        extent: [spans.start_ns[index], spans.end_ns[index]],
        tip: withPreview(
          {
            title: isOne ? `Frame ${count(frame.index)}` : counted(spans.count[index], "frame"),
            facts: [
              ["Set", set.name],
              isOne
                ? ["Time", exactDuration(frame.dur_ns)]
                : ["Slowest", `${duration(frame.dur_ns)} (frame ${count(frame.index)})`],
              overrun > 0 && ["Over budget by", duration(overrun)],
              ["Start", moment(spans.start_ns[index])],
            ],
          },
          set,
          frame,
          redraw,
        ),
        click() {
          const isChosen = id === (state.frameSet || seriesId(state.overview.frame_sets[0]));
          if (!isChosen) update({ frameSet: id, budget: null });
          goToFrame(frame);
        },
      };
    },
  };
}

/** @type {TrackKind} */
export default { order: 10, rows: (overview) => overview.frame_sets.map(frameRow) };
