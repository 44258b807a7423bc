/** What costs most: a row for each zone in the selection. */

import { findZone } from "../core/actions.js";
import { Query, report, requestAll } from "../core/api.js";
import { button, download, element, searchBox, setText, setValue } from "../core/dom.js";
import { count, counted, csv, duration, percent, place } from "../core/format.js";
import { chosenSet, seriesId } from "../core/frame_sets.js";
import { option, selection, setOptions, state } from "../core/state.js";
import { siteName, Table, withShare } from "../widgets/table.js";

/** @import {Figures, Sites} from "../core/types.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Column} from "../widgets/table.js" */

/** @typedef {Figures & {site_id: number}} Line */
/**
 * @typedef {{zones: Line[], sites: Sites, total: number, self_ns: number,
 *   imports_ns: number | null}} Answer
 */

/** @type {[keyof Figures, string, string][]} */
const SUMS = [
  ["total_ns", "Total", "From begin to end, with children"],
  [
    "nonrecursive_ns",
    "Outermost",
    "The total, without calls made inside another call of the same zone",
  ],
];
/** @type {[keyof Figures, string][]} */
const PER_CALL = [
  ["mean_ns", "Mean"],
  ["p50_ns", "Median"],
  ["p99_ns", "p99"],
  ["max_ns", "Max"],
];
const FIELDS = /** @type {(keyof Figures)[]} */ ([
  "self_ns",
  "total_ns",
  "nonrecursive_ns",
  "count",
  ...PER_CALL.map(([key]) => key),
]);

/** Frames belong to one process, so only its threads can be divided by them. */
function perFrameTracks() {
  const set = option("perFrame") && !state.tracks.length && chosenSet();
  if (!set || state.overview.processes.length < 2) return {};
  return {
    tracks: state.overview.threads
      .filter((each) => each.process_id === set.process_id)
      .map((each) => each.id)
      .join(),
  };
}

const question = () => ({
  ...selection(),
  ...perFrameTracks(),
  name: option("name"),
  order: option("order", [...FIELDS, "name"]),
  ascending: Boolean(option("ascending")),
  imports: Boolean(option("imports")),
});

async function saveCsv() {
  /** @type {Answer} */
  const { zones, sites } = await requestAll("statistics", question());
  const lines = zones.map((zone) => {
    const { name, file, line } = sites[zone.site_id];
    return [name, file ?? "", line ?? "", ...FIELDS.map((field) => zone[field])];
  });
  download("statistics.csv", csv([["name", "file", "line", ...FIELDS], ...lines]));
}

/** @type {Panel["create"]} */
function create(isShown) {
  /** @type {Answer & {done: number}} */
  let answer = { zones: [], sites: {}, total: 0, self_ns: 0, imports_ns: null, done: 0 };
  let frames = 0;
  let look = state.look;
  /** @param {number} value */
  const sum = (value) => duration(value / (frames || 1));
  /** @type {Column<Line>[]} */
  const columns = [
    {
      title: "Zone",
      order: "name",
      cell: (zone) =>
        element(
          "span",
          {},
          siteName(answer.sites[zone.site_id]),
          zone.open > 0 && element("span", "warning", ` ${count(zone.open)} not ended`),
        ),
    },
    {
      title: "Source",
      width: 20,
      className: "muted",
      cell: (zone) => place(answer.sites[zone.site_id]),
    },
    {
      title: "Share",
      width: 10,
      className: "number",
      hint: "Of the self time of all these zones",
      cell: (zone) =>
        withShare(percent(zone.self_ns / answer.self_ns), zone.self_ns / answer.self_ns),
    },
    {
      title: "Self",
      order: "self_ns",
      width: 7,
      className: "number",
      hint: "Running time, without children",
      cell: (zone) => sum(zone.self_ns),
    },
    ...SUMS.map(([order, title, hint]) => ({
      title,
      order,
      hint,
      width: 7.5,
      className: "number",
      cell: (/** @type {Line} */ zone) => sum(zone[order]),
    })),
    {
      title: "Calls",
      order: "count",
      width: 9,
      className: "number",
      cell: (zone) => count(frames ? Number((zone.count / frames).toFixed(2)) : zone.count),
    },
    ...PER_CALL.map(([order, title]) => ({
      title,
      order,
      hint: order.startsWith("p") ? "Within 1%" : "",
      width: 6.5,
      className: "number",
      cell: (/** @type {Line} */ zone) => duration(zone[order]),
    })),
  ];
  const table = new Table("Zone statistics", columns, {
    pick: (zone) => findZone(zone.site_id),
    sort(order) {
      const isAscending = order === question().order ? !option("ascending") : order === "name";
      setOptions({ order, ascending: isAscending ? "1" : "" });
    },
  });
  const search = searchBox("Filter zones", (name) => setOptions({ name }));
  const perFrame = button(
    "Per frame",
    () => setOptions({ perFrame: option("perFrame") ? "" : "1" }),
    { title: "Divide sums and calls by the number of frames" },
  );
  const imports = button("", () => setOptions({ imports: option("imports") ? "" : "1" }), {
    title: "List each import too",
    hidden: true,
  });
  const [summary, saver] = [
    element("span", "muted"),
    button("Save CSV", () => saveCsv().catch(report)),
  ];

  const show = () => {
    table.show(
      answer.zones,
      option("name")
        ? "No zone has such a name."
        : state.range
          ? "No zone lies wholly inside the range."
          : "No zone has ended here.",
    );
    const division = frames
      ? `, per frame of ${count(frames)}${"tracks" in perFrameTracks() ? ", in their process" : ""}`
      : "; there is no whole frame to divide by";
    const cut =
      answer.zones.length < answer.total ? `, the first ${count(answer.zones.length)} shown` : "";
    setText(
      summary,
      counted(answer.total, "distinct zone") + cut + (option("perFrame") ? division : ""),
    );
    setText(imports, `Imports: ${duration(answer.imports_ns ?? 0)}`);
    imports.hidden = answer.imports_ns === null;
    imports.ariaPressed = String(question().imports);
    saver.disabled = answer.done < 1;
  };
  const zones = new Query(
    "statistics",
    (/** @type {typeof answer} */ found) => {
      answer = found;
      show();
    },
    isShown,
  );
  const frameCount = new Query(
    "frame-statistics",
    (/** @type {{figures: Figures | null}} */ found) => {
      frames = found.figures?.count ?? 0;
      show();
    },
    isShown,
  );

  return {
    element: element(
      "div",
      "column",
      element(
        "div",
        "options",
        search,
        perFrame,
        imports,
        summary,
        element("span", "spacer"),
        saver,
      ),
      table.element,
    ),
    update() {
      const set = chosenSet();
      const divides = Boolean(set && option("perFrame"));
      [perFrame.hidden, perFrame.ariaPressed] = [!set, String(divides)];
      setValue(search, option("name"));
      table.showOrder(question().order, question().ascending);
      zones.ask(question());
      frameCount.ask(set && divides ? { ...selection(), set: seriesId(set) } : null);
      if (look === state.look && (divides || !frames)) return;
      [look, frames] = [state.look, divides ? frames : 0];
      show();
    },
  };
}

/** @type {Panel} */
export default { id: "statistics", title: "Statistics", order: 10, create };
