/** How much was waited for each lock and for the GIL, who waited for whom, and single waits. */

import { revealRow } from "../core/actions.js";
import { Query, report, requestAll } from "../core/api.js";
import { button, download, element, searchBox, setText, setValue } from "../core/dom.js";
import { count, counted, csv, duration, moment, percent, place, UNNAMED } from "../core/format.js";
import { option, selection, setOptions, state } from "../core/state.js";
import { chosenWait, goToHolder, isLockId, lockId, lockKey, waitAt } from "../core/waits.js";
import { Table, withShare } from "../widgets/table.js";
import { waitDetails } from "../widgets/wait_details.js";

/** @import {LockName} from "../core/types.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Column} from "../widgets/table.js" */

/**
 * @typedef {LockName & Record<"waits" | "total_ns" | "mean_ns" | "max_ns" | "open", number>} Sums
 * @typedef {Sums & {holds: number, held_ns: number, contended: number | null, busy: number | null,
 *   first_ns: number, last_ns: number, several: boolean}} Contention
 * @typedef {Sums & {track: string, holder: string | null, holder_function: string | null,
 *   holder_file: string | null, holder_line: number | null, longest_start_ns: number,
 *   longest_track_id: number}} Pair
 * @typedef {{locks: Contention[], pairs: Pair[], count: number, done: number}} Answer
 */

const ORDERS = ["total_ns", "waits", "mean_ns", "max_ns", "holds", "held_ns", "contended", "name"];
const SAVED = /** @type {const} */ ([
  "name",
  "kind",
  "file",
  "line",
  "pid",
  "waits",
  "total_ns",
  "max_ns",
  "holds",
  "held_ns",
]);

const question = () => ({
  ...selection(),
  name: option("lockName"),
  lock: isLockId(option("lock")) ? option("lock") : null,
  order: option("lockOrder", ORDERS),
  ascending: Boolean(option("lockAscending")),
});

async function saveCsv() {
  /** @type {Answer} */
  const { locks } = await requestAll("contention", question());
  download(
    "waits.csv",
    csv([[...SAVED], ...locks.map((row) => SAVED.map((key) => row[key] ?? ""))]),
  );
}

/** @param {Sums} row */
function nameOf(row) {
  const isShared = state.overview.locks.some((lock) => lock.process_id !== row.process_id);
  return (row.name || UNNAMED) + (isShared ? ` (pid ${row.pid})` : "");
}

/** @param {Pair} pair */
function holderPlace(pair) {
  const source = place({ file: pair.holder_file, line: pair.holder_line });
  return [pair.holder_function, source].filter(Boolean).join(" at ");
}

/**
 * Where it does not fit, its middle gives way: the threads of a pool differ only in their ends.
 * @param {string} name
 * @param {string} note
 */
function trackCell(name, note = "") {
  const [, start, number = ""] = /^(.*?)(\d[\d_-]{0,7})?$/s.exec(name) ?? [];
  return element(
    "span",
    { className: "numbered", title: name + note },
    element("bdi", {}, start),
    number + note,
  );
}

/** @param {Contention} lock */
function lifeOf(lock) {
  const lengthNs = lock.last_ns - lock.first_ns;
  const use = `In use for ${duration(lengthNs)} from ${moment(lock.first_ns, lengthNs / 100)}`;
  if (lock.several) return `${use}; several locks share this name and line`;
  return lock.busy === null ? use : `${use}, and held for ${percent(lock.busy)} of that`;
}

function whyEmpty() {
  if (option("lockName")) return "No lock matches the filter.";
  if (state.overview.locks.length) return "No wait or hold lies in the selection.";
  return "This trace has no waits. To record locks, use tickscope.Lock or run --locks.";
}

/**
 * @template {Sums} Row
 * @param {string} title
 * @param {(row: Row) => string} cell
 * @param {Partial<Column<Row>>} [more]
 * @returns {Column<Row>}
 */
const figure = (title, cell, more) => ({ title, width: 6, className: "number", cell, ...more });

/** @type {Panel["create"]} */
function create(isShown) {
  /** @type {Answer} */
  let answer = { locks: [], pairs: [], count: 0, done: 0 };
  let wholeNs = 0;
  /** @type {Column<Contention>[]} */
  const lockColumns = [
    {
      title: "Lock",
      order: "name",
      cell: (row) =>
        element(
          "span",
          { title: `${nameOf(row)} ${place(row)}` },
          element("bdi", {}, nameOf(row)),
          element(
            "span",
            "muted",
            row.file && !row.name.endsWith(` at ${place(row)}`) && ` ${place(row)}`,
          ),
        ),
    },
    figure("Waits", (row) => count(row.waits), { order: "waits" }),
    {
      ...figure("Waited", () => "", { order: "total_ns", width: 7 }),
      cell: (row) => withShare(duration(row.total_ns), row.total_ns / wholeNs),
    },
    figure("Mean", (row) => (row.waits ? duration(row.mean_ns) : ""), { order: "mean_ns" }),
    figure("Longest", (row) => (row.waits ? duration(row.max_ns) : ""), { order: "max_ns" }),
    figure("Holds", (row) => (row.holds ? count(row.holds) : ""), { order: "holds" }),
    figure("Held", (row) => (row.holds ? duration(row.held_ns) : ""), { order: "held_ns" }),
    figure("Contended", (row) => (row.contended === null ? "" : percent(row.contended)), {
      order: "contended",
      width: 7.5,
      hint: "The share of its holds that had to be waited for",
    }),
  ];
  /** @type {Column<Pair>[]} */
  const pairColumns = [
    { title: "Waiter", cell: (row) => trackCell(row.track, row.open ? " (open)" : "") },
    { title: "For", cell: (row) => element("span", { title: nameOf(row) }, nameOf(row)) },
    { title: "Held by", cell: (row) => trackCell(row.holder ?? "not known") },
    {
      title: "Holder in",
      cell: (row) => element("span", { title: holderPlace(row) }, holderPlace(row)),
    },
    figure("Waits", (row) => count(row.waits), { width: 5 }),
    figure("Waited", (row) => duration(row.total_ns)),
    figure("Longest", (row) => duration(row.max_ns), { hint: "A click on a row goes to this one" }),
  ];
  const locks = new Table("Contention", lockColumns, {
    pick(row) {
      const isNew = lockId(row) !== option("lock");
      setOptions({ lock: isNew ? lockId(row) : "" });
      if (isNew) revealRow(lockKey(row));
    },
    sort(order) {
      const isAscending = order === question().order ? !question().ascending : order === "name";
      setOptions({ lockOrder: order, lockAscending: isAscending ? "1" : "" });
    },
  });
  const pairs = new Table("Who waited for whom", pairColumns, {
    pick: (row) => goToHolder(waitAt(row, row.longest_start_ns, row.longest_track_id)),
  });
  const search = searchBox("Filter locks", (lockName) => setOptions({ lockName }));
  const [summary, saver] = [
    element("span", { className: "muted", role: "status", ariaLabel: "Waits" }),
    button("Save CSV", () => saveCsv().catch(report)),
  ];
  const every = button("All locks", () => setOptions({ lock: "" }), { className: "chip" });
  const showChosen = () => {
    const chosen = answer.locks.find((row) => lockId(row) === option("lock"));
    const cut =
      answer.locks.length < answer.count ? `, the first ${answer.locks.length} shown` : "";
    const all = `${counted(answer.count, "lock")}${cut}; ${duration(wholeNs)} of waiting${cut && " for those"}`;
    locks.mark((row) => row === chosen);
    every.hidden = !question().lock;
    setText(summary, chosen ? lifeOf(chosen) : answer.count ? all : "");
  };
  const query = new Query(
    "contention",
    (/** @type {Answer} */ found) => {
      answer = found;
      wholeNs = found.locks.reduce((sum, row) => sum + row.total_ns, 0);
      locks.show(found.locks, whyEmpty());
      pairs.show(found.pairs, found.locks.length ? "Nobody had to wait." : "");
      saver.disabled = found.done < 1;
      showChosen();
    },
    () => isShown() && !chosenWait(),
  );
  const details = waitDetails(isShown);
  const tables = element(
    "div",
    "column",
    element("div", "options", search, summary, every, element("span", "spacer"), saver),
    element("div", "columns", locks.element, pairs.element),
  );
  return {
    element: element("div", "column", tables, details.element),
    update() {
      tables.hidden = Boolean(chosenWait());
      details.element.hidden = !tables.hidden;
      details.update();
      setValue(search, option("lockName"));
      locks.showOrder(question().order, question().ascending);
      query.ask(question());
      showChosen();
    },
  };
}

/** @type {Panel} */
export default { id: "waits", title: "Waits", order: 96, create };
