/** What changed between two of the served traces, or between two folders of runs. */

import { Query, report, request } from "../core/api.js";
import {
  button,
  chooser,
  element,
  facts,
  fill,
  searchBox,
  setChoices,
  setText,
  setValue,
} from "../core/dom.js";
import { count, counted, duration, place, signedPercent, UNNAMED } from "../core/format.js";
import { idOption, option, setOptions } from "../core/state.js";
import { FlameDifference } from "../widgets/flame_difference.js";
import { OverlaidHistograms } from "../widgets/overlaid_histograms.js";
import { sourceDiff } from "../widgets/source_diff.js";
import { Table } from "../widgets/table.js";

/** @import {Panel} from "../page/dock.js" */
/** @import {Column} from "../widgets/table.js" */
/**
 * @typedef {Record<"a" | "b" | "change" | "low" | "high", number | null>
 *   & {verdict: string, adjusted: boolean}} Measure
 */
/**
 * @typedef {Measure & {id: number, name: string, file: string | null, line: number | null,
 *   measure: string, delta_ns: number, measures: Record<string, Measure>}} Row
 */
/** @typedef {{kind: string, rows: Row[], counts: Record<string, number>, notes: string[], together: (Measure & {of: string}) | null}} Found */

/** @type {[string, string][]} */
const KINDS = [
  ["zone", "Zones"],
  ["frame", "Frames"],
  ["gpu_zone", "GPU zones"],
  ["function", "Sampled functions"],
];
const VIEWS = { histograms: "Histograms", flame: "Flame graph", source: "Source diff" };

/** @param {Measure} each */
const change = (each) =>
  each.change === null ? "" : signedPercent(each.change) + (each.adjusted ? "*" : "");
/** @param {Measure} each */
const interval = ({ low, high }) =>
  low === null || high === null ? "" : `${signedPercent(low)} to ${signedPercent(high)}`;
/**
 * @param {string} measure
 * @param {number | null} value
 */
const figure = (measure, value) =>
  value === null ? "none" : measure === "calls" ? count(Math.round(value)) : duration(value);

/** @type {Column<Row>[]} */
const COLUMNS = [
  {
    title: "Name",
    cell: (row) => element("bdi", { title: `${row.name} ${place(row)}` }, row.name || UNNAMED),
  },
  {
    title: "Verdict",
    width: 7,
    cell: (row) => element("span", `verdict-${row.verdict}`, row.verdict),
  },
  {
    title: "Change",
    width: 6,
    className: "number",
    cell: change,
    hint: "* allows for how fast the machine was in each run",
  },
  {
    title: "Interval",
    width: 15,
    className: "number",
    cell: interval,
    hint: "95%, for all rows at once",
  },
  { title: "Of", width: 5.5, cell: (row) => row.measure },
  {
    title: "Each run",
    width: 7,
    className: "number",
    cell: (row) => (row.delta_ns > 0 ? "+" : "") + duration(row.delta_ns),
  },
];

/**
 * Each folder with several of the traces, and then each trace. A value lists their numbers.
 * @param {{path: string}[]} traces
 * @returns {[string, string][]}
 */
function sidesAmong(traces) {
  /** @type {Map<string, number[]>} */
  const folders = new Map();
  traces.forEach(({ path }, number) => {
    const folder = path.slice(0, path.lastIndexOf("/"));
    folders.set(folder, [...(folders.get(folder) ?? []), number]);
  });
  const tail = (/** @type {string} */ path, /** @type {number} */ parts) =>
    path.split("/").slice(-parts).join("/");
  const groups = folders.size > 1 ? [...folders].filter(([, runs]) => runs.length > 1) : [];
  return /** @type {[string, string][]} */ ([
    ...groups.map(([folder, runs]) => [
      runs.join(),
      `${tail(folder, 1)}/ (${counted(runs.length, "run")})`,
    ]),
    ...traces.map(({ path }, number) => [String(number), tail(path, folders.size > 1 ? 2 : 1)]),
  ]);
}

/**
 * The first side, and the first that shares no trace with it, in the order in which they were named.
 * @param {string[]} values
 */
function usualSides([first, ...rest]) {
  const other = rest.find((value) => !first.split(",").includes(value.split(",")[0])) ?? first;
  return [first, other].sort((a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10));
}

/** @type {Panel["create"]} */
function create(isShown) {
  /** @type {[string, string][] | null} */
  let sides = null;
  /** @type {Found | null} */
  let found = null;
  const pick = (/** @type {number} */ id) => setOptions({ compared: String(id) });
  const sideChoosers = ["a", "b"].map((side) =>
    chooser(`Side ${side.toUpperCase()}`, (value) => setOptions({ [side]: value, compared: "" })),
  );
  const kinds = chooser(
    "What to compare",
    (comparing) => setOptions({ comparing, compared: "" }),
    KINDS,
  );
  const search = searchBox("Filter", (comparedName) => setOptions({ comparedName }));
  const views = Object.entries(VIEWS).map(([view, title]) => ({
    view,
    control: button(title, () => setOptions({ comparedAs: view })),
  }));
  const table = new Table("Changes", COLUMNS, { pick: (row) => pick(row.id) });
  const [histograms, flames] = [new OverlaidHistograms(), new FlameDifference(pick)];
  const [notes, title, figures] = [
    element("p", "compare-notes muted"),
    element("strong"),
    element("div"),
  ];
  const parts = {
    histograms: element("div", "column", figures, histograms.element),
    flame: element("div", "scrolls padded", flames.element),
    source: element("div", "scrolls"),
  };
  const alone = element(
    "p",
    "empty",
    "It takes two traces, or two folders of runs: tickscope view before/ after/",
  );
  const body = element(
    "div",
    "columns",
    element(
      "div",
      "column",
      element("div", "options", "A", sideChoosers[0], "B", sideChoosers[1], kinds, search),
      notes,
      table.element,
    ),
    element(
      "div",
      "column",
      element("div", "options", ...views.map((each) => each.control), title),
      ...Object.values(parts),
    ),
  );

  /** @param {Found} answer */
  const show = (answer) => {
    found = answer;
    const { together } = answer;
    const shared =
      together?.low != null &&
      `All ${together.of} together: ${change(together)} (${interval(together)}).`;
    setText(notes, [shared, ...answer.notes].filter(Boolean).join(" "));
    table.show(answer.rows, "Nothing of this kind matches.");
    refresh();
  };
  const queries = {
    rows: new Query("compare", show, isShown),
    histograms: new Query("compare-detail", ({ a, b }) => histograms.show([a, b]), isShown),
    flame: new Query("compare-flame", ({ boxes }) => flames.show(boxes), isShown),
    source: new Query(
      "compare-detail",
      ({ files }) => fill(parts.source, ...sourceDiff(files)),
      isShown,
    ),
  };

  /** @param {Row | undefined} row */
  const showRow = (row) => {
    table.mark((each) => each === row);
    setText(title, row?.name ?? "");
    const measures = Object.entries(row?.measures ?? {});
    fill(
      figures,
      facts(
        measures.map(([name, each]) => [name, `${figure(name, each.a)} → ${figure(name, each.b)}`]),
        "figures",
      ),
    );
  };

  function refresh() {
    if (!sides) return;
    [alone.hidden, body.hidden] = [sides.length > 1, sides.length < 2];
    if (sides.length < 2) return;
    const values = sides.map(([value]) => value);
    const [a, b] = usualSides(values).map((usual, side) => option("ab"[side], [usual, ...values]));
    // Without markup, the samples are what there is to compare.
    const present = KINDS.filter(([kind]) => found?.counts[kind] !== 0);
    const offered = present.length ? present : KINDS;
    const kind = option(
      "comparing",
      offered.map(([value]) => value),
    );
    const hasPaths = kind === "zone" || kind === "function";
    const allowed = Object.keys(VIEWS).filter((view) =>
      view === "flame" ? hasPaths : view !== "histograms" || kind !== "function",
    );
    const view = option("comparedAs", allowed);
    setChoices(kinds, offered);
    setValue(sideChoosers[0], a);
    setValue(sideChoosers[1], b);
    setValue(kinds, kind);
    setValue(search, option("comparedName"));
    for (const each of views) {
      each.control.ariaPressed = String(each.view === view);
      each.control.disabled = !allowed.includes(each.view);
    }
    for (const [name, part] of Object.entries(parts)) part.hidden = name !== view;
    const rows = found?.kind === kind ? found.rows : [];
    const row = rows.find((each) => each.id === idOption("compared")) ?? rows[0];
    showRow(row);
    if (!row && view !== "flame") parts.histograms.hidden = parts.source.hidden = true;
    queries.rows.ask({ a, b, kind, name: option("comparedName") });
    const detail = row ? { a, b, kind, id: row.id, view } : null;
    queries.histograms.ask(view === "histograms" ? detail : null);
    queries.source.ask(view === "source" ? detail : null);
    queries.flame.ask(view === "flame" ? { a, b, kind } : null);
  }

  let hasAsked = false;
  const learnSides = async () => {
    sides = sidesAmong((await request("/contents")).traces);
    for (const control of sideChoosers) setChoices(control, sides);
    refresh();
  };
  alone.hidden = body.hidden = true;
  return {
    element: element("div", "column", body, alone),
    update() {
      if (!hasAsked) learnSides().catch(report);
      hasAsked = true;
      refresh();
    },
  };
}

/** @type {Panel} */
export default { id: "compare", title: "Compare", order: 99, create };
