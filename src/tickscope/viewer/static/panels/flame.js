/** Which paths cost most: from the top, inverted, or as the callers and callees of one zone or function. */

import { findZone, showFrame, showSource } from "../core/actions.js";
import { Query } from "../core/api.js";
import { button, chooser, element, fill, searchBox, setValue } from "../core/dom.js";
import { isId, option, selection, setOptions, state, toggledIn } from "../core/state.js";
import { FlameChart } from "../widgets/flame_chart.js";
import { hasSamples, sampleScope, scopeControls } from "../widgets/sample_scope.js";

/** @import {Site, Sites} from "../core/types.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Graph} from "../widgets/flame_chart.js" */

/** @type {[string, string][]} */
const KINDS = [
  ["top-down", "Top down"],
  ["inverted", "Inverted"],
  ["sandwich", "Callers and callees"],
];

/** @param {string} name */
const siteIds = (name) => option(name).split(",").filter(isId);

function isOfSamples() {
  const isMarked = state.overview.threads.some((thread) => thread.is_marked);
  return hasSamples() && (option("flameOf") || (isMarked ? "zones" : "samples")) === "samples";
}

/**
 * @param {"merge" | "drop"} list
 * @param {number | string} siteId
 */
const toggle = (list, siteId) =>
  setOptions({ [list]: toggledIn(siteIds(list), String(siteId)).join(), picked: "" });

/** @type {Panel["create"]} */
function create(isShown) {
  /** @type {Sites} */
  let sites = {};
  let shownControls = "";
  /** @param {Site | null} site */
  const pick = (site) => setOptions({ picked: site ? String(site.id) : "" });
  const charts = {
    all: new FlameChart("Flame graph", true, pick),
    callers: new FlameChart("Callers", false, pick),
    callees: new FlameChart("Callees", false, pick),
  };
  const whole = element("div", "scrolls padded", charts.all.element);
  const halves = /** @type {const} */ (["callers", "callees"]).map((name) =>
    element(
      "div",
      "scrolls padded",
      element("div", "muted", name === "callers" ? "Called by" : "Calls"),
      charts[name].element,
    ),
  );
  const [sandwich, note, controls] = [
    element("div", "columns", ...halves),
    element("p", "empty"),
    element("div", "group"),
  ];
  const kinds = chooser(
    "Kind of flame graph",
    (flame) => setOptions({ flame, around: option("picked") || option("around") }),
    KINDS,
  );
  // Zones and functions have ids of their own, so what was picked or pruned cannot carry over.
  const sources = chooser(
    "Flame graph of",
    (flameOf) => setOptions({ flameOf, merge: "", drop: "", picked: "", around: "" }),
    [
      ["zones", "Zones"],
      ["samples", "Samples"],
    ],
  );
  const scope = scopeControls(isShown);
  const search = searchBox("Highlight", (highlight) => setOptions({ highlight }));
  const fold = button("Fold recursion", () => setOptions({ fold: option("fold") ? "" : "1" }));

  const showControls = () => {
    const picked = sites[Number(siteIds("picked")[0])];
    /** @param {"merge" | "drop"} list */
    const chips = (list) =>
      siteIds(list).map((id) =>
        button(`${list} ${sites[Number(id)]?.name.slice(0, 30)} ×`, () => toggle(list, id), {
          className: "chip",
        }),
      );
    const actions = picked
      ? [
          element("strong", {}, picked.name.slice(0, 40)),
          button("Callers and callees", () =>
            setOptions({ flame: "sandwich", around: String(picked.id) }),
          ),
          button("Merge", () => toggle("merge", picked.id), {
            title: "Give its own time to its callers",
          }),
          button("Drop", () => toggle("drop", picked.id), {
            title: "Leave it out, with all that it calls",
          }),
          ...(picked.frame === undefined
            ? [
                button("Statistics", () => findZone(picked.id)),
                button("Source", () => showSource(picked.id), { disabled: !picked.file }),
              ]
            : [button("Source", () => showFrame(sites[picked.id].frame ?? 0))]),
        ]
      : [element("span", "muted", "Click a box to pick it; double-click to zoom.")];
    const all = [...chips("merge"), ...chips("drop"), ...actions];
    const signature = picked?.id + all.map((each) => each.textContent).join();
    if (signature !== shownControls) fill(controls, ...all);
    shownControls = signature;
  };
  /** @param {{graphs: Record<string, Graph>, sites: Sites, is_cut: boolean, unit?: string}} found */
  const show = (found) => {
    sites = found.sites;
    for (const [name, chart] of Object.entries(charts))
      if (found.graphs[name]) chart.show(found.graphs[name], sites, found.unit);
    const isEmpty = Object.values(found.graphs).every((graph) => !graph.parent.length);
    [whole.hidden, sandwich.hidden] = [
      isEmpty || !found.graphs.all,
      isEmpty || !found.graphs.callers,
    ];
    fill(
      note,
      isEmpty
        ? found.unit
          ? "No such sample was taken in the selection."
          : "No zone ran in the selection."
        : "There are too many paths, or too deep ones. The time of the rest is shown as their callers' own.",
    );
    note.hidden = !isEmpty && !found.is_cut;
    showControls();
  };
  const [ofZones, ofSamples] = ["flame", "sample-flame"].map(
    (route) => new Query(route, show, isShown),
  );
  return {
    element: element(
      "div",
      "column",
      element(
        "div",
        "options",
        sources,
        scope.element,
        kinds,
        fold,
        search,
        element("span", "spacer"),
        controls,
      ),
      whole,
      sandwich,
      note,
    ),
    update() {
      const kind = option(
        "flame",
        KINDS.map(([value]) => value),
      );
      const site = kind === "sandwich" ? siteIds("around")[0] : null;
      const isSampled = isOfSamples();
      [sources.hidden, scope.element.hidden] = [!hasSamples(), !isSampled];
      setValue(sources, isSampled ? "samples" : "zones");
      scope.update();
      setValue(kinds, kind);
      setValue(search, option("highlight"));
      fold.ariaPressed = String(Boolean(option("fold")));
      for (const chart of Object.values(charts))
        chart.mark(option("highlight"), Number(siteIds("picked")[0]));
      showControls();
      const pruning = {
        merge: siteIds("merge").join(),
        drop: siteIds("drop").join(),
        fold: Boolean(option("fold")),
      };
      const shape = site === undefined ? null : { ...pruning, kind, site };
      ofZones.ask(shape && !isSampled ? { ...selection(), ...shape } : null);
      ofSamples.ask(shape && isSampled ? { ...sampleScope(), ...shape } : null);
      if (site !== undefined) return;
      [whole.hidden, sandwich.hidden, note.hidden] = [true, true, false];
      fill(note, "Pick a box in the top-down or the inverted graph first.");
    },
  };
}

/** @type {Panel} */
export default { id: "flame", title: "Flame graph", order: 40, create };
