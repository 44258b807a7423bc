/** What run this is, and whether it can be trusted. */

import { revealRow, showInterval } from "../core/actions.js";
import { Query, report, request } from "../core/api.js";
import { addCommands } from "../core/commands.js";
import { button, element, facts, fill } from "../core/dom.js";
import { count, counted, duration, size } from "../core/format.js";
import { update } from "../core/state.js";
import { wholeTrace } from "../core/viewport.js";
import { Table } from "../widgets/table.js";

/** @import {Fact} from "../core/dom.js" */
/** @import {Problem, Process} from "../core/types.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Column} from "../widgets/table.js" */

/**
 * @typedef {Process & {process_id: number}} Listed
 * @typedef {Record<"path" | "started" | "host" | "system" | "clock" | "exit", string | null> & {
 *   size_bytes: number, duration_ns: number, cpus: number | null, app_info: string[],
 *   triggers: {kind: string, text: string}[], counts: Record<string, number>, processes: Listed[], problems: Problem[]}} Info
 */

const MOST_PROCESSES = 1000;
/** @type {Record<string, string>} */
const NOUNS = { plots: "plot value", processes: "process" };

/** @param {Listed} process */
const endOf = (process) => process.end_ns ?? wholeTrace()[1];

/** @param {Info} info */
function describe(info) {
  const counts = Object.entries(info.counts).filter(([, number]) => number);
  /** @type {Fact[]} */
  const list = [
    ["File", `${info.path} (${size(info.size_bytes)})`],
    ["Length", duration(info.duration_ns)],
    ["Started", info.started && new Date(info.started).toLocaleString()],
    ["Program", info.exit],
    ["Host", info.host && `${info.host}, ${info.cpus} CPUs`],
    ["System", info.system],
    ["Clock", info.clock],
    [
      "Contents",
      counts
        .map(([table, number]) =>
          counted(
            number,
            NOUNS[table] ?? table.replace("_", " ").slice(0, -1),
            table === "processes" ? table : undefined,
          ),
        )
        .join(", "),
    ],
  ];
  return facts([
    ...info.triggers.map(({ text }) => /** @type {Fact} */ (["Trigger", text])),
    ...info.app_info.map((text) => /** @type {Fact} */ (["Application", String(text)])),
    ...list,
  ]);
}

/** @type {Panel["create"]} */
function create(isShown) {
  /** @type {Column<Problem>[]} */
  const problemColumns = [
    {
      title: "Problem",
      width: 12,
      cell: (problem) => element("span", "warning", problem.kind.replaceAll("_", " ")),
    },
    { title: "Count", width: 7, className: "number", cell: (problem) => count(problem.count) },
    { title: "Detail", className: "wraps", cell: (problem) => problem.detail },
  ];
  /** @type {Column<Listed>[]} */
  const processColumns = [
    { title: "Process", width: 18, cell: (process) => process.name },
    { title: "Pid", width: 7, className: "number", cell: (process) => String(process.pid) },
    {
      title: "Length",
      width: 6,
      className: "number",
      cell: (process) => duration(endOf(process) - process.start_ns),
    },
    {
      title: "End",
      width: 14,
      cell: (process) => element("span", { title: process.cause ?? "" }, process.cause),
    },
    { title: "Python", width: 6, cell: (process) => process.python },
    {
      title: "Command",
      cell: (process) => element("span", { title: process.command ?? "" }, process.command),
    },
  ];
  const problems = new Table("Problems", problemColumns);
  const processes = new Table("Processes", processColumns, {
    pick(process) {
      showInterval([process.start_ns, endOf(process)]);
      revealRow(`p${process.process_id}`);
    },
  });
  const details = element("div");
  const quit = () =>
    request("/quit", {}, "POST").then(() => update({ hasQuit: true, connected: false }), report);
  addCommands({ title: "Quit the viewer", run: quit });
  const query = new Query(
    "info",
    (/** @type {Info} */ info) => {
      fill(details, describe(info));
      problems.show(info.problems, "Nothing was lost or repaired.");
      processes.show(info.processes.slice(0, MOST_PROCESSES));
    },
    isShown,
  );
  const own = element(
    "div",
    "scrolls padded",
    details,
    element("p", {}, button("Quit the viewer", quit)),
  );
  return {
    element: element(
      "div",
      "columns",
      own,
      element("div", "column wide", problems.element, processes.element),
    ),
    update: () => query.ask({}),
  };
}

/** @type {Panel} */
export default { id: "info", title: "Info", order: 90, create };
