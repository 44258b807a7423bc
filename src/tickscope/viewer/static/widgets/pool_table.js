/** The pools, with their peak and use in the selection. A click picks one, or lets it go. */

import { Query } from "../core/api.js";
import { element, link, swatch } from "../core/dom.js";
import { counted, moment } from "../core/format.js";
import { amount, showLiveAt } from "../core/memory.js";
import { option, selection, setOptions } from "../core/state.js";
import { paintOf } from "../core/theme.js";
import { Table } from "./table.js";

/** @import {Pool} from "../core/memory.js" */
/** @import {Column} from "./table.js" */

/**
 * @param {() => boolean} isShown
 * @param {() => void} onArrival
 */
export function poolTable(isShown, onArrival) {
  let isRead = false;
  /** @param {Pool} pool */
  const name = (pool) => {
    const isShared = table.rows.some((other) => other.process_id !== pool.process_id);
    const text = isShared ? `${pool.pool} (pid ${pool.pid})` : pool.pool;
    const mark = swatch(paintOf(pool.pool).line);
    return element("span", { title: text }, mark, element("bdi", {}, text));
  };
  /** @type {Column<Pool>[]} */
  const columns = [
    { title: "Pool", cell: name },
    {
      title: "Peak",
      width: 6.5,
      className: "number",
      cell: (pool) =>
        Object.assign(
          link(amount(pool.peak_bytes, pool.estimated), () => showLiveAt(pool, pool.peak_ns)),
          { title: `Show what was live at ${moment(pool.peak_ns)}` },
        ),
    },
    {
      title: "In use",
      width: 6.5,
      className: "number",
      hint: "At the end of the selection",
      cell: (pool) => amount(pool.live_bytes, pool.estimated),
    },
    {
      title: "Allocated",
      width: 6.5,
      className: "number",
      hint: "During the selection",
      cell: (pool) =>
        element(
          "span",
          { title: counted(pool.allocations, "allocation") },
          amount(pool.allocated_bytes, pool.estimated),
        ),
    },
  ];
  /** @type {Table<Pool>} */
  const table = new Table("Pools", columns, {
    pick: ({ pool_id }) => setOptions({ pool: option("pool") === pool_id ? "" : pool_id }),
  });
  const query = new Query(
    "pools",
    (/** @type {{pools: Pool[], done: number}} */ { pools, done }) => {
      isRead = done === 1;
      const isShared = pools.some((pool) => pool.process_id !== pools[0].process_id);
      table.element.classList.toggle("with-pids", isShared);
      table.show(pools);
      onArrival();
    },
    isShown,
  );
  table.element.classList.add("pools");
  return {
    element: table.element,
    pools: () => table.rows,
    isRead: () => isRead,
    /** @param {string[]} shown the ids of those that the panel is narrowed to */
    update(shown) {
      query.ask(selection());
      table.mark((pool) => shown.includes(pool.pool_id));
    },
  };
}
