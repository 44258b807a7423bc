/** How steady it is: the frames of the chosen set that lie in the range. */

import { Query } from "../core/api.js";
import { element, fill, setText } from "../core/dom.js";
import { count, duration, moment, percent } from "../core/format.js";
import {
  budgetOf,
  chosenSet,
  colorOfFrame,
  goToFrame,
  seriesId,
  TOLERANCE,
} from "../core/frame_sets.js";
import { selection } from "../core/state.js";
import { figuresOf, Histogram } from "../widgets/histogram.js";
import { Table } from "../widgets/table.js";

/** @import {Bins, Figures, Frame} from "../core/types.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Column} from "../widgets/table.js" */

/** @type {Panel["create"]} */
function create(isShown) {
  let budget = 1;
  const limit = () => Math.round(budget * TOLERANCE);
  const histogram = new Histogram({ colorOf: (durNs) => colorOfFrame(durNs, budget) });
  /** @type {Column<Frame>[]} */
  const columns = [
    { title: "Slowest frames", cell: (frame) => count(frame.index) },
    { title: "Time", width: 7, className: "number", cell: (frame) => duration(frame.dur_ns) },
    {
      title: "Of budget",
      width: 7,
      className: "number",
      cell: (frame) => `${(frame.dur_ns / budget).toFixed(2)}×`,
    },
    {
      title: "Start",
      width: 12,
      className: "number",
      cell: (frame) => moment(frame.start_ns, 1000),
    },
  ];
  const slowest = new Table("Slowest frames", columns, { pick: goToFrame });
  const [title, figures] = [element("strong"), element("div")];
  const options = element("div", "options", title, element("span", "spacer"), histogram.controls);
  const both = element(
    "div",
    "columns",
    element("div", "column wide", options, figures, histogram.element),
    element("div", "column", slowest.element),
  );
  const hint = element(
    "p",
    "empty",
    "This trace has no frames. Call tickscope.frame() at the end of each.",
  );

  /** @param {{figures: Figures | null, histogram: Bins, over_budget: number, slowest: Frame[]}} found */
  const show = (found) => {
    const all = found.figures;
    const shown =
      all &&
      figuresOf(
        all,
        ["Frames", count(all.count)],
        ["Rate", `${count(Number((1e9 / all.mean_ns).toPrecision(3)))} fps`],
        [
          `Over ${duration(limit())}`,
          `${count(found.over_budget)} (${percent(found.over_budget / all.count)})`,
        ],
      );
    fill(figures, shown ?? element("p", "empty", "No frame lies wholly inside the range."));
    histogram.show(found.histogram, all);
    slowest.show(found.slowest);
  };
  const query = new Query("frame-statistics", show, isShown);
  return {
    element: element("div", "column", both, hint),
    update() {
      const set = chosenSet();
      [both.hidden, hint.hidden] = [!set, Boolean(set)];
      if (!set) return;
      budget = budgetOf(set);
      setText(title, `Frame set “${set.name}”`);
      histogram.update(null);
      query.ask({ ...selection(), set: seriesId(set), budget: limit() });
    },
  };
}

/** @type {Panel} */
export default { id: "frames", title: "Frames", order: 60, create };
