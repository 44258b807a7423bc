/** Single allocations, with who made and freed each, and when. */

import { centreOn, revealRow, showInterval, threadKey, threadName } from "../core/actions.js";
import { Query } from "../core/api.js";
import { button, element, facts, fill, link, setText } from "../core/dom.js";
import { count, duration, moment, size } from "../core/format.js";
import { option, setOptions } from "../core/state.js";
import { wholeTrace } from "../core/viewport.js";
import { frameLink } from "./allocation_stacks.js";
import { CallStack } from "./stack.js";
import { Table } from "./table.js";

/** @import {Parameters} from "../core/api.js" */
/** @import {Allocation, Origins} from "../core/memory.js" */
/** @import {Column} from "./table.js" */

/** @typedef {{allocations: Allocation[], matches: number, origins: Origins}} Answer */

const ORDERS = ["size", "oldest", "newest"];

/** @param {Allocation | null} row */
const keyOf = (row) => row && `${row.address} ${row.alloc_ns} ${row.pool}`;

/**
 * @param {number} timeNs
 * @param {number} trackId
 */
const event = (timeNs, trackId) =>
  link(`${moment(timeNs)} by ${threadName(trackId)}`, () => {
    centreOn(timeNs);
    revealRow(threadKey(trackId));
  });

/** @param {Allocation} row */
function describe(row) {
  const { alloc_ns, free_ns } = row;
  const life = () => showInterval([alloc_ns, free_ns ?? wholeTrace()[1]]);
  return facts([
    ["Block", `${count(row.size)} bytes at ${row.address} in ${row.pool}`],
    row.bytes !== row.size && ["Stands for", `≈ ${size(row.bytes)}`],
    ["Allocated", event(alloc_ns, row.track_id)],
    free_ns !== null && ["Freed", event(free_ns, row.free_track_id)],
    ["Lived", link(free_ns === null ? "to the end" : duration(free_ns - alloc_ns), life)],
  ]);
}

/** @param {() => boolean} isShown */
export function allocationList(isShown) {
  /** @type {Answer} */
  let answer = { allocations: [], matches: 0, origins: {} };
  /** @type {Allocation | null} */
  let picked = null;
  let showsFree = false;
  /** @type {Column<Allocation>[]} */
  const columns = [
    { title: "Address", width: 10.5, className: "address", cell: (row) => row.address },
    { title: "Size", width: 6, className: "number", order: "size", cell: (row) => size(row.size) },
    { title: "Line", cell: (row) => frameLink(answer.origins[row.stack_id].frame) },
    {
      title: "Allocated",
      width: 10.5,
      className: "number",
      order: "time",
      cell: (row) => moment(row.alloc_ns),
    },
    { title: "By", width: 8, cell: (row) => threadName(row.track_id) },
    {
      title: "Freed after",
      width: 7,
      className: "number",
      cell: (row) => (row.free_ns === null ? "never" : duration(row.free_ns - row.alloc_ns)),
    },
  ];
  const table = new Table("Allocations", columns, {
    pick(row) {
      [picked, showsFree] = [keyOf(row) === keyOf(picked) ? null : row, false];
      showPicked();
    },
    sort(by) {
      const byTime = option("listed") === "oldest" ? "newest" : "oldest";
      setOptions({ listed: by === "size" ? "" : byTime });
    },
  });
  const [details, more] = [element("div", "padded"), element("p", "footnote")];
  const stacks = [new CallStack("Allocated by", isShown), new CallStack("Freed by", isShown)];
  const turn = button("", () => {
    showsFree = !showsFree;
    showPicked();
  });
  turn.className = "link";
  const side = element("div", "column allocation", details, ...stacks.map((each) => each.element));

  const showPicked = () => {
    table.mark((row) => keyOf(row) === keyOf(picked));
    side.hidden = !picked;
    const ids = [picked?.stack_id ?? 0, picked?.free_stack_id ?? 0];
    const shown = Number(showsFree || !ids[0]);
    stacks.forEach((stack, index) => {
      stack.show(index === shown ? ids[index] : null);
    });
    setText(turn, `Show the stack that ${showsFree ? "allocated" : "freed"} it`);
    if (picked && details.dataset.row !== JSON.stringify(picked))
      fill(details, describe(picked), ids.every(Boolean) && turn);
    details.dataset.row = JSON.stringify(picked);
  };
  const query = new Query(
    "allocations",
    (/** @type {Answer} */ found) => {
      answer = found;
      picked = found.allocations.find((row) => keyOf(row) === keyOf(picked)) ?? null;
      table.show(found.allocations, "No allocation matches.");
      const left = found.matches - found.allocations.length;
      setText(more, left ? `and ${count(left)} more` : "");
      showPicked();
    },
    isShown,
  );
  table.element.append(more);
  return {
    element: element("div", "columns", table.element, side),
    /** @param {Parameters} question */
    ask(question) {
      const order = option("listed", ORDERS);
      table.showOrder(order === "size" ? order : "time", order === "oldest");
      query.ask({ ...question, order });
      showPicked();
    },
  };
}
