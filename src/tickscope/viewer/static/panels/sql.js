/** SQL over the trace. A row that names a time leads there. */

import { centreOn, goToZone, revealRow, showInterval, threadKey } from "../core/actions.js";
import { Query, Refusal, report, request } from "../core/api.js";
import { addCommands } from "../core/commands.js";
import { button, chooser, download, element, fill, link, setText } from "../core/dom.js";
import { count, counted, csv, duration } from "../core/format.js";
import { option, setOptions, state, update } from "../core/state.js";
import { Table } from "../widgets/table.js";

/** @import {Panel} from "../page/dock.js" */

/**
 * @typedef {{start_ns: number, dur_ns: number, track_id: number | null, track: string | null,
 *   zone_id: number | null, depth: number}} Place
 * @typedef {{cells: (string | null)[], place: Place | null}} Row
 * @typedef {{name: string, is_number: boolean}} Field
 * @typedef {{columns: Field[], rows: Row[], has_more: boolean, is_plan: boolean,
 *   problems: {detail: string}[]}} Answer
 */

const EXAMPLES = {
  "Longest zones": `select name, track, start_ns, dur_ns, depth, track_id, zone_id
from zones
where start_ns between $start_ns and $end_ns
order by dur_ns desc limit 100`,
  "Self time by thread": `select track, name, count(*) as calls, sum(self_ns) as self_ns
from zones
where start_ns between $start_ns and $end_ns
group by all order by self_ns desc`,
  "Slowest frames": `select set, index, start_ns, dur_ns
from frames order by dur_ns desc limit 100`,
  "Longest waits": `select kind, name, track, holder, start_ns, dur_ns, track_id
from waits order by dur_ns desc limit 100`,
};
const [FIRST_QUERY] = Object.values(EXAMPLES);

/** @param {Place} place */
function goTo(place) {
  const { start_ns, dur_ns, zone_id, depth } = place;
  const named = state.overview.threads.filter((thread) => thread.name === place.track);
  const track_id = place.track_id ?? (named.length === 1 ? named[0].id : null);
  const isThread = state.overview.threads.some((thread) => thread.id === track_id);
  if (zone_id !== null && track_id !== null && isThread && dur_ns) {
    goToZone({ start_ns, dur_ns, zone_id, track_id, depth });
    return;
  }
  if (dur_ns) showInterval([start_ns, start_ns + dur_ns], 0.25);
  else centreOn(start_ns);
  if (track_id !== null) revealRow(threadKey(track_id), depth);
}

/** @param {Answer} answer */
function tableOf({ columns, rows }) {
  /** @type {Table<Row>} */
  const table = new Table(
    "Result",
    columns.map(({ name, is_number }, index) => {
      const longest = Math.max(name.length, ...rows.map((row) => row.cells[index]?.length ?? 4));
      return {
        title: name,
        width: Math.min(2 + 0.66 * longest, 40),
        className: is_number ? "number" : "",
        cell: (row) => {
          const text = row.cells[index];
          if (text === null) return element("span", "muted", "null");
          const isTime = is_number && name.endsWith("_ns");
          return element("bdi", { title: isTime ? duration(Number(text)) : text }, text);
        },
      };
    }),
    rows.some((row) => row.place)
      ? {
          pick(row) {
            table.mark((each) => each === row);
            if (row.place) goTo(row.place);
          },
        }
      : {},
  );
  table.show(rows, "No rows.");
  return table.element;
}

/** @param {Answer} answer */
const planOf = ({ rows }) =>
  element("pre", "scrolls padded", rows.map((row) => row.cells[1]).join("\n"));

/** @param {Answer} answer */
function save({ columns, rows }) {
  const lines = rows.map((row) => row.cells.map((text) => text ?? ""));
  download("query.csv", csv([columns.map(({ name }) => name), ...lines]));
}

/** @type {Panel["create"]} */
function create(isShown) {
  /** @type {{id?: string} | null} the query under way */
  let running = null;
  /** @type {Answer | null} */
  let answer = null;
  let linked = "";
  const editor = element("textarea", { ariaLabel: "Query", spellcheck: false, value: FIRST_QUERY });
  const [status, output] = [element("span", "muted"), element("div", "column sql-output")];
  const tables = element("div", "scrolls sql-tables");

  /** @param {string} text */
  const settle = (text) => {
    [stop.disabled, keep.disabled] = [!running, !answer];
    setText(status, text);
  };
  const cancel = () => {
    if (running?.id) request("sql", { id: running.id }, "DELETE").catch(report);
    running = null;
    settle("Cancelled");
  };
  /** @param {Answer & {error?: string}} found */
  const show = (found) => {
    [running, answer] = [null, found.error ? null : found];
    if (!answer) fill(output, element("pre", "scrolls padded error", found.error));
    else {
      const notes = answer.problems.map(({ detail }) => element("p", "footnote warning", detail));
      fill(output, answer.is_plan ? planOf(answer) : tableOf(answer), ...notes);
    }
    const rows = answer?.rows.length ?? 0;
    settle(!answer ? "" : answer.has_more ? `The first ${count(rows)} rows` : counted(rows, "row"));
  };
  const run = async () => {
    cancel();
    /** @type {{id?: string}} */
    const own = {};
    [running, linked] = [own, editor.value];
    setOptions({ sql: linked });
    settle("Running");
    try {
      const [start, end] = state.range ?? [];
      own.id = (await request("sql", { query: linked, start, end }, "POST")).id;
      if (running !== own) await request("sql", own, "DELETE");
      while (running === own) {
        const found = await request("sql", own);
        if (running !== own) return;
        if (found.done === 1) show(found);
        else settle(found.done ? `Running: ${Math.floor(found.done * 100)}% read` : "Running");
      }
    } catch (error) {
      if (running !== own) return;
      show(/** @type {any} */ ({ error: /** @type {Error} */ (error).message }));
      if (!(error instanceof Refusal)) report(error);
    }
  };
  /** @param {string} text */
  const runText = (text) => {
    editor.value = text;
    run();
  };

  const stop = button("Cancel", cancel, { disabled: true });
  const keep = button("CSV", () => answer && save(answer), {
    disabled: true,
    title: "Save the rows that are shown",
  });
  const examples = chooser(
    "Examples",
    (text) => {
      examples.value = "";
      runText(text);
    },
    [
      ["", "Examples"],
      ...Object.entries(EXAMPLES).map(
        ([name, text]) => /** @type {[string, string]} */ ([text, name]),
      ),
    ],
  );
  editor.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
  };
  /** @param {{tables: Record<string, string[]>}} found */
  const list = (found) => {
    const entries = Object.entries(found.tables).map(([name, columns]) => {
      const made = link(name, () => runText(`select * from ${name} limit 100`));
      return Object.assign(made, { title: columns.join(", ") });
    });
    fill(tables, ...entries);
  };
  const names = new Query("tables", list, isShown);
  const controls = [button("Run", run, { title: "Ctrl+Enter" }), stop, examples, keep, status];
  return {
    element: element(
      "div",
      "columns",
      element("div", "column sql-editor", editor, element("div", "options", ...controls), tables),
      output,
    ),
    update() {
      names.ask({});
      // A link fills the editor. It does not run what someone else wrote.
      if (option("sql") && option("sql") !== linked) editor.value = linked = option("sql");
    },
  };
}

addCommands({ title: "Query with SQL", keys: ["Q"], run: () => update({ panel: "sql" }) });

/** @type {Panel} */
export default { id: "sql", title: "SQL", order: 99, create };
