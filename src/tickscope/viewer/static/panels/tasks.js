/** Tasks by the function that they run, and all about the one that was picked. */

import { revealRow, showFrame, showInterval, threadKey } from "../core/actions.js";
import { Query } from "../core/api.js";
import { button, element, facts, fill, link, setText } from "../core/dom.js";
import { count, counted, duration, exactDuration, moment, percent, place } from "../core/format.js";
import { option, selection, setOptions, state, update } from "../core/state.js";
import { chosenTask, showTask, taskNames } from "../core/tasks.js";
import { CallStack } from "../widgets/stack.js";
import { Table } from "../widgets/table.js";

/** @import {Line, Task} from "../core/tasks.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Column} from "../widgets/table.js" */

/**
 * @typedef {Line & Record<"count" | "dur_ns" | "run_ns" | "turns" | "longest_ns" | "longest_at_ns"
 *   | "lane_id", number>} Group
 */

/** @type {[order: string, title: string, cell: (group: Group) => string][]} */
const FIGURES = [
  ["run_ns", "Running", (group) => duration(group.run_ns)],
  ["count", "Tasks", (group) => count(group.count)],
  ["dur_ns", "Mean life", (group) => duration(group.dur_ns / group.count)],
  ["turns", "Turns", (group) => count(group.turns)],
  ["longest_ns", "Longest turn", (group) => duration(group.longest_ns)],
];
const ORDERS = FIGURES.map(([order]) => order);

/** @param {Group | Task} found */
function goToLongestTurn({ lane_id, longest_at_ns, longest_ns }) {
  if (!longest_ns) return;
  showTask(lane_id, longest_at_ns);
  showInterval([longest_at_ns, longest_at_ns + longest_ns], 0.25);
  revealRow(threadKey(lane_id));
}

/** @param {Task} task */
function factsOf(task) {
  const { stack_id, longest_in } = task;
  const share = `${percent(task.run_ns / task.dur_ns)}, in ${counted(task.turns, "turn")}`;
  return facts([
    ["Life", exactDuration(task.dur_ns) + (task.open ? "; it has not ended" : "")],
    task.turns > 0 && ["Running", `${duration(task.run_ns)} (${share})`],
    task.turns > 0 && [
      "Longest turn",
      link(duration(task.longest_ns), () => goToLongestTurn(task)),
    ],
    longest_in && ["Mostly in", `${longest_in.name} at ${place(longest_in)}`],
    ["Start", moment(task.start_ns)],
    ["Kind", task.kind],
    stack_id !== null && ["Created at", link(place(task), () => showFrame(stack_id))],
  ]);
}

/** @type {Panel["create"]} */
function create(isShown) {
  /** @type {Column<Group>[]} */
  const columns = [
    { title: "Function", cell: (group) => group.name },
    ...FIGURES.map(([order, title, cell]) => ({
      title,
      order,
      cell,
      width: 8,
      className: "number",
    })),
    { title: "Source", width: 10, cell: place },
  ];
  const table = new Table("Tasks", columns, {
    pick: goToLongestTurn,
    sort: (taskOrder) => setOptions({ taskOrder }),
  });
  const [heading, details] = [element("div", "options"), element("div", "scrolls padded")];
  const [stack, more] = [new CallStack("Created by", isShown), element("p", "footnote")];
  table.element.append(more);
  const one = element("div", "column", heading, details, stack.element);

  /** @param {{groups: Group[], group_count: number}} found */
  const showGroups = (found) => {
    const reason =
      state.range || state.tracks.length
        ? "No task is in the selection."
        : "This trace has no tasks. Those of asyncio, and greenlets, are recorded by themselves.";
    table.show(found.groups, reason);
    const left = found.group_count - found.groups.length;
    setText(more, left ? `and ${count(left)} more` : "");
  };
  /** @param {{task: Task | null}} found */
  const showOne = ({ task }) => {
    one.hidden = !task;
    stack.show(task?.stack_id ?? null);
    if (!task) return;
    const life = /** @type {[number, number]} */ ([task.start_ns, task.start_ns + task.dur_ns]);
    fill(
      heading,
      element("strong", {}, taskNames(task.name, task.function ?? "")[0]),
      element("span", "spacer"),
      button("Zoom", () => showInterval(life, 0.25)),
      button("Select", () => update({ range: life, tracks: [task.lane_id] })),
    );
    fill(details, factsOf(task));
  };
  const [groups, chosen] = [
    new Query("tasks", showGroups, isShown),
    new Query("task", showOne, isShown),
  ];
  one.hidden = true;
  return {
    element: element("div", "columns", element("div", "column wide", table.element), one),
    update() {
      const order = option("taskOrder", ORDERS);
      table.showOrder(order, false);
      groups.ask({ ...selection(), order });
      chosen.ask(chosenTask());
      if (!chosenTask()) one.hidden = true;
    },
  };
}

/** @type {Panel} */
export default { id: "tasks", title: "Tasks", order: 97, create };
