/** What became of one call's time, and its longest waits. */

import { Query } from "../core/api.js";
import { state } from "../core/state.js";
import { TimeSplit, waitTable } from "./time_split.js";

/** @import {Split, Wait} from "../core/waits.js" */

/** @param {() => boolean} isShown */
export function zoneWaits(isShown) {
  const [split, table] = [new TimeSplit(), waitTable("Waits in the call", "Waited for")];
  /** @param {{split: Split | null, waits: Wait[]}} answer */
  const show = (answer) => {
    split.show(answer.split);
    table.show(answer.waits);
    table.element.hidden = !answer.waits.length;
  };
  const query = new Query("zone-split", show, isShown);
  show({ split: null, waits: [] });
  return {
    summary: split.element,
    table: table.element,
    update: () => query.ask(state.zone && { id: state.zone[0], time: state.zone[2] }),
  };
}
