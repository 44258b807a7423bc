/** Allocations as a flame graph of lines, from the top or from the bottom. */

import { Query } from "../core/api.js";
import { element, fill } from "../core/dom.js";
import { framePlace } from "../core/format.js";
import { frameLink } from "./allocation_stacks.js";
import { FlameChart } from "./flame_chart.js";

/** @import {Parameters} from "../core/api.js" */
/** @import {StackFrame} from "../core/types.js" */
/** @import {Graph} from "./flame_chart.js" */

/** @typedef {{graphs: {all: Graph}, is_cut: boolean, sites: Record<number, StackFrame>}} Answer */

/**
 * @param {() => boolean} isShown
 * @param {boolean} isInverted
 */
export function allocationTree(isShown, isInverted) {
  /** @type {Answer | null} */
  let answer = null;
  /** @type {number | undefined} */
  let pickedId;
  const note = element("div", "group muted");
  const showNote = () => {
    const frame = Object.values(answer?.sites ?? {}).find(({ id }) => id && id === pickedId);
    const cut = answer?.is_cut && "The deepest and smallest boxes are left out.";
    if (!answer?.graphs.all.parent.length) fill(note, "No allocation matches.");
    else if (frame) fill(note, element("strong", {}, frame.name), frameLink(frame));
    else fill(note, "A box is a line. Click one to pick it; double-click to zoom. ", cut);
    chart.mark("", pickedId ?? -1);
  };
  const chart = new FlameChart(
    isInverted ? "Inverted allocation tree" : "Allocation tree",
    true,
    (site) => {
      pickedId = site?.id;
      showNote();
    },
  );
  const query = new Query(
    "allocation-tree",
    (/** @type {Answer} */ found) => {
      answer = found;
      const named = Object.entries(found.sites).map(([key, frame]) => [
        key,
        { ...frame, name: `${frame.name} ${framePlace(frame)}`.trim() },
      ]);
      chart.element.hidden = !found.graphs.all.parent.length;
      chart.show(found.graphs.all, Object.fromEntries(named), "bytes");
      showNote();
    },
    isShown,
  );
  return {
    element: element("div", "scrolls padded", note, chart.element),
    /** @param {Parameters} question */
    ask: (question) => query.ask({ ...question, inverted: isInverted }),
  };
}
