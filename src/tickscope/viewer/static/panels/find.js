/** How one zone varies: its histogram, its longest calls, and what they have in common. */

import { findZone, goToZone, showSamples, showSource, threadName } from "../core/actions.js";
import { Query } from "../core/api.js";
import { addCommands } from "../core/commands.js";
import {
  button,
  chooser,
  element,
  fill,
  link,
  searchBox,
  setChoices,
  setText,
  setValue,
} from "../core/dom.js";
import { count, counted, duration, isolated, moment, place } from "../core/format.js";
import { option, selection, setOptions, state, update } from "../core/state.js";
import { figuresOf, Histogram } from "../widgets/histogram.js";
import { hasSamples } from "../widgets/sample_scope.js";
import { siteName, Table } from "../widgets/table.js";

/** @import {Bins, Call, Figures, Site, Sites} from "../core/types.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Column} from "../widgets/table.js" */

/** @typedef {{name: string, count: number, total_ns: number, max_ns: number}} Group */
/** @typedef {{element: HTMLElement, update: () => void}} Part */

/** @type {[string, string][]} */
const MEASURES = [
  ["", "Duration"],
  ["self_ns", "Self time"],
  ["run_ns", "Running time"],
];
const GROUPINGS = ["thread", "text", "label", "value", "parent"];
const MOST_LISTED = 100;

const measure = () =>
  /** @type {"dur_ns" | "self_ns" | "run_ns"} */ (
    option("measure", ["dur_ns", "self_ns", "run_ns"])
  );
const question = () =>
  state.find === null ? null : { ...selection(), site: state.find, measure: measure() };

/**
 * @param {() => boolean} isShown
 * @returns {Part}
 */
function matchList(isShown) {
  /** @type {Sites} */
  let sites = {};
  /** @type {Column<Figures & {site_id: number}>[]} */
  const columns = [
    {
      title: "Zone",
      cell: (zone) =>
        element(
          "span",
          {},
          siteName(sites[zone.site_id]),
          element("span", "muted", ` ${place(sites[zone.site_id])}`),
        ),
    },
    { title: "Total", width: 6, className: "number", cell: (zone) => duration(zone.total_ns) },
  ];
  const table = new Table("Matching zones", columns, { pick: (zone) => findZone(zone.site_id) });
  const search = searchBox("Find a zone", (text) => setOptions({ search: text }));
  let picksFirst = false;
  const pickIfAsked = () => {
    if (!picksFirst || !query.isAnswered) return;
    picksFirst = false;
    const best =
      table.rows.find((zone) => sites[zone.site_id].name === option("search")) ?? table.rows[0];
    if (best) findZone(best.site_id);
  };
  const query = new Query(
    "statistics",
    (/** @type {{zones: typeof table.rows, sites: Sites}} */ found) => {
      sites = found.sites;
      table.show(found.zones, "No zone matches.");
      table.mark((zone) => zone.site_id === state.find);
      pickIfAsked();
    },
    isShown,
  );
  const ask = () =>
    query.ask({ ...selection(), name: option("search"), order: "total_ns", limit: MOST_LISTED });
  search.className = "fill";
  search.onkeydown = (event) => {
    picksFirst = event.key === "Enter";
    if (!picksFirst) return;
    search.blur();
    ask();
    pickIfAsked();
  };
  const open = () => {
    update({ panel: "find" });
    search.select();
  };
  addCommands({ title: "Find a zone", keys: ["Ctrl+F"], run: open });
  return {
    element: element("div", "column narrow", element("div", "options", search), table.element),
    update() {
      setValue(search, option("search"));
      table.mark((zone) => zone.site_id === state.find);
      ask();
    },
  };
}

/**
 * @param {() => boolean} isShown
 * @returns {Part}
 */
function spread(isShown) {
  const histogram = new Histogram({ onBand: (band) => update({ band }) });
  const [title, figures] = [element("div", "group"), element("div")];
  const measures = chooser(
    "Measure",
    (value) => {
      setOptions({ measure: value });
      update({ band: null });
    },
    MEASURES,
  );
  const query = new Query(
    "histogram",
    (/** @type {{site: Site, figures: Figures | null, histogram: Bins}} */ found) => {
      fill(
        title,
        element("strong", {}, siteName(found.site)),
        found.site.file && link(place(found.site), () => showSource(found.site.id)),
        hasSamples() &&
          button("Samples", () => showSamples({ within: String(found.site.id) }), {
            title: "What ran inside its calls",
          }),
      );
      const all = found.figures;
      fill(
        figures,
        all
          ? figuresOf(
              all,
              ["Calls", count(all.count)],
              all.open > 0 && ["Not ended", count(all.open)],
              ["Total", duration(all.total_ns)],
            )
          : element("p", "empty", "No call lies wholly inside the selection."),
      );
      histogram.show(found.histogram, all);
    },
    isShown,
  );
  const options = element(
    "div",
    "options",
    title,
    element("span", "spacer"),
    measures,
    histogram.controls,
  );
  return {
    element: element("div", "column wide", options, figures, histogram.element),
    update() {
      setValue(measures, option("measure"));
      histogram.update(state.band);
      query.ask(question());
    },
  };
}

/** @param {number} step */
function stepThroughCalls(step) {
  const calls = state.outliers.slice(0, MOST_LISTED);
  const place = calls.findIndex((call) => call.zone_id === state.zone?.[0]);
  const call = calls.at(place < 0 ? Math.min(step, 0) : (place + step) % calls.length);
  if (call) goToZone(call);
}

/**
 * @param {() => boolean} isShown
 * @returns {Part}
 */
function callList(isShown) {
  /** @type {Column<Call>[]} */
  const callColumns = [
    { title: "Time", width: 6, className: "number", cell: (call) => duration(call[measure()]) },
    { title: "Start", width: 11, className: "number", cell: (call) => moment(call.start_ns, 1000) },
    {
      title: "Thread and text",
      cell: (call) =>
        [threadName(call.track_id), call.label, call.text?.slice(0, 200)]
          .flatMap((text) => (text ? isolated(text) : []))
          .join(" · "),
    },
  ];
  /** @type {Column<Group>[]} */
  const groupColumns = [
    { title: "Group", cell: (group) => group.name.slice(0, 200) },
    { title: "Calls", width: 6, className: "number", cell: (group) => count(group.count) },
    { title: "Total", width: 5.5, className: "number", cell: (group) => duration(group.total_ns) },
    {
      title: "Mean",
      width: 5.5,
      className: "number",
      cell: (group) => duration(group.total_ns / group.count),
    },
    { title: "Max", width: 5.5, className: "number", cell: (group) => duration(group.max_ns) },
  ];
  const calls = new Table("Calls", callColumns, { pick: goToZone });
  // The prefix lets a group have the empty name.
  const groups = new Table("Groups", groupColumns, {
    pick: ({ name }) => setOptions({ group: `=${name}` }),
  });
  const grouping = chooser("Group by", (by) => setOptions({ by, group: "" }));
  const summary = element("span", "muted");
  const band = button("", () => update({ band: null }), {
    className: "chip",
    title: "List all calls again",
  });
  const group = button("", () => setOptions({ group: "" }), {
    className: "chip",
    title: "Back to the groups",
  });
  const mark = () => calls.mark((call) => call.zone_id === state.zone?.[0]);

  /** @param {{count: number, calls: Call[], groups: Group[], keys: string[]}} found */
  const show = (found) => {
    const names = [
      ...new Set([...GROUPINGS, ...found.keys.map((key) => `attribute ${key}`), option("by")]),
    ].filter(Boolean);
    setChoices(grouping, [
      ["", "No groups"],
      ...names.map((name) => /** @type {[string, string]} */ ([name, `By ${name}`])),
    ]);
    setValue(grouping, option("by"));
    setText(
      summary,
      counted(found.count, "call") + (state.band ? "" : "; drag on the histogram for some"),
    );
    calls.show(found.calls.slice(0, MOST_LISTED), "No call.");
    groups.show(found.groups, "No call.");
    mark();
    update({ outliers: found.calls });
  };
  const query = new Query("calls", show, isShown);
  addCommands(
    { title: "Next listed call", keys: ["N"], run: () => stepThroughCalls(1) },
    { title: "Previous listed call", keys: ["P"], run: () => stepThroughCalls(-1) },
  );
  return {
    element: element(
      "div",
      "column",
      element("div", "options", grouping, band, group, summary),
      groups.element,
      calls.element,
    ),
    update() {
      const [asked, [low, high]] = [question(), state.band ?? []];
      const key = /^attribute (.*)$/s.exec(option("by"))?.[1];
      const by = key === undefined ? option("by", ["none", ...GROUPINGS]) : "attribute";
      const chosen = by !== "none" && option("group") ? option("group").slice(1) : null;
      setText(band, `${duration(low ?? 0)} to ${duration(high ?? 0)} ×`);
      setText(group, `${chosen?.slice(0, 30)} ×`);
      [band.hidden, group.hidden] = [!state.band, chosen === null];
      groups.element.hidden = by === "none" || chosen !== null;
      calls.element.hidden = !groups.element.hidden;
      mark();
      query.ask(asked && { ...asked, low, high, by, key, group: chosen });
    },
  };
}

/** @type {Panel["create"]} */
function create(isShown) {
  const parts = [matchList(isShown), spread(isShown), callList(isShown)];
  const hint = element(
    "div",
    "column",
    element("p", "empty", "Pick a zone from the list, or Ctrl+click one on the timeline."),
  );
  return {
    element: element("div", "columns", ...parts.map((part) => part.element), hint),
    update() {
      hint.hidden = state.find !== null;
      for (const part of parts.slice(1)) part.element.hidden = !hint.hidden;
      for (const part of parts) part.update();
    },
  };
}

/** @type {Panel} */
export default { id: "find", title: "Find zone", order: 20, create };
