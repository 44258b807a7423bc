/** One call: its times, what it said, where it was called from, and what it called and allocated. */

import {
  findZone,
  goToZone,
  revealRow,
  selectZone,
  showSource,
  threadKey,
  threadName,
} from "../core/actions.js";
import { Query, request } from "../core/api.js";
import { addCommands } from "../core/commands.js";
import { button, element, facts, fill, link } from "../core/dom.js";
import { count, counted, duration, exactDuration, moment, percent, place } from "../core/format.js";
import { selection, state, update, watch } from "../core/state.js";
import { showTask } from "../core/tasks.js";
import { viewport } from "../core/viewport.js";
import { CallStack } from "../widgets/stack.js";
import { siteName, Table, withShare } from "../widgets/table.js";
import { zoneFlows } from "../widgets/zone_flows.js";
import { zoneGpu } from "../widgets/zone_gpu.js";
import { zoneMemory } from "../widgets/zone_memory.js";
import { zoneWaits } from "../widgets/zone_waits.js";

/** @import {Fact} from "../core/dom.js" */
/** @import {Figures, Message, Site, Sites, ZonePlace} from "../core/types.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Column} from "../widgets/table.js" */

/**
 * @typedef {ZonePlace & Omit<Site, "id"> & {site_id: number, self_ns: number, run_ns: number, open: boolean,
 *   label: string | null, text: string | null, value: string | null, stack_id: number | null,
 *   task: string | null}} Zone
 * @typedef {ZonePlace & {site_id: number, whole: boolean}} Parent
 * @typedef {{site_id: number, count: number, run_ns: number, longest: ZonePlace}} Children
 * @typedef {{zone: Zone | null, stretch: ZonePlace | null, attributes: [string, string][], parents: Parent[], children: Children[],
 *   sites: Sites, done: number}} Answer
 */

const MOST_MESSAGES = 20;

/**
 * @param {Zone} zone
 * @param {Figures | null} all
 */
function comparison(zone, all) {
  if (!all?.mean_ns) return "No call to compare with lies in the selection.";
  const scope = state.range || state.tracks.length ? " in the selection" : "";
  return `${(zone.dur_ns / all.mean_ns).toFixed(2)}× the mean of ${duration(all.mean_ns)}, over ${counted(all.count, "call")}${scope}`;
}

/** @param {ZonePlace} zone */
function selectAndKeepInSight(zone) {
  const [start, end] = viewport.target();
  if (zone.start_ns > end || zone.start_ns + zone.dur_ns < start) goToZone(zone);
  else selectZone(zone);
  revealRow(threadKey(zone.track_id), zone.depth);
}

/** @param {"before" | "after"} find */
async function stepToNeighbour(find) {
  if (!state.zone) return;
  const [id, track, time] = state.zone;
  const { zone } = await request("neighbour", { id, track, time, find });
  if (zone) selectAndKeepInSight(zone);
}

/** @type {Panel["create"]} */
function create(isShown) {
  /** @type {Answer | null} */
  let answer = null;
  /** @type {NonNullable<typeof state.zone>[]} */
  const visited = [];
  watch(["zone"], () => state.zone && visited.push(state.zone));
  const back = button("Back", () => update({ zone: visited.splice(-2)[0] }));
  const [heading, details, versus, said] = [
    element("div", "options"),
    element("div"),
    element("span"),
    element("div"),
  ];
  /** @param {{site_id: number}} row */
  const name = (row) => answer && siteName(answer.sites[row.site_id]);
  /** @type {Column<Parent>[]} */
  const parentColumns = [
    { title: "Parents", cell: name },
    {
      title: "Time",
      width: 7,
      className: "number",
      cell: (parent) => (parent.whole ? duration(parent.dur_ns) : "suspended"),
    },
  ];
  /** @param {Children} row */
  const share = (row) => row.run_ns / (answer?.zone?.run_ns ?? 1);
  /** @type {Column<Children>[]} */
  const childColumns = [
    { title: "Children", cell: name },
    { title: "Calls", width: 6, className: "number", cell: (row) => count(row.count) },
    { title: "Time", width: 6, className: "number", cell: (row) => duration(row.run_ns) },
    {
      title: "Share",
      width: 8,
      className: "number",
      cell: (row) => withShare(percent(share(row)), share(row)),
    },
  ];
  const parents = new Table("Parents", parentColumns, { pick: selectAndKeepInSight });
  const children = new Table("Children", childColumns, {
    pick: (row) => selectAndKeepInSight(row.longest),
  });
  const [stack, memory] = [new CallStack("Call stack", isShown), zoneMemory(isShown)];
  const waits = zoneWaits(isShown);
  const [flows, gpu] = [zoneFlows(isShown), zoneGpu(isShown)];
  const hint = element("p", "empty");
  const own = element(
    "div",
    "column wide",
    heading,
    element(
      "div",
      "scrolls padded",
      waits.summary,
      details,
      memory.summary,
      flows.element,
      gpu.element,
      said,
    ),
  );
  const columns = element(
    "div",
    "columns",
    own,
    element("div", "column stacked", parents.element, stack.element),
    element("div", "column stacked", children.element, waits.table, memory.table),
  );

  /** @type {Figures | null | undefined} */
  let figures;
  const compare = () =>
    fill(versus, answer?.zone && figures !== undefined && comparison(answer.zone, figures));
  const means = new Query(
    "histogram",
    (/** @type {{figures: Figures | null}} */ found) => {
      figures = found.figures;
      compare();
    },
    isShown,
  );
  const messages = new Query(
    "messages",
    (/** @type {{messages: Message[], sites: Sites, count: number}} */ found) => {
      const lines = found.messages.map((each) =>
        element("div", found.sites[each.site_id].level ?? "", `▾ ${each.text.slice(0, 500)}`),
      );
      const more = found.count - lines.length;
      fill(said, ...lines, more > 0 && element("div", "muted", `and ${count(more)} more`));
    },
    isShown,
  );

  /** @param {Zone} zone */
  const describe = (zone) => {
    const site = { ...zone, id: zone.site_id };
    const range = () => update({ range: [zone.start_ns, zone.start_ns + zone.dur_ns] });
    const actions = [
      back,
      button("Zoom", () => goToZone(zone)),
      button("Set range", range),
      button("Statistics", () => findZone(site.id)),
    ];
    fill(heading, element("strong", {}, siteName(site)), element("span", "spacer"), ...actions);
    /** @type {Fact[]} */
    const list = [
      ["Time", exactDuration(zone.dur_ns) + (zone.open ? "; it has not ended" : "")],
      zone.run_ns !== zone.dur_ns && ["Running", exactDuration(zone.run_ns)],
      ["Self", `${duration(zone.self_ns)} (${percent(zone.self_ns / zone.run_ns)})`],
      ["Compared", versus],
      ["Start", moment(zone.start_ns)],
      zone.task === null
        ? ["Thread", threadName(zone.track_id)]
        : ["Task", link(zone.task, () => showTask(zone.track_id, zone.start_ns))],
      [
        "Source",
        zone.file && link(`${zone.function ?? ""} at ${place(site)}`, () => showSource(site.id)),
      ],
      ["Label", zone.label],
      ["Text", zone.text],
      ["Value", zone.value],
    ];
    fill(
      details,
      facts([
        ...list,
        ...(answer?.attributes ?? []).map(
          ([key, value]) => /** @type {Fact} */ ([key, value || '""']),
        ),
      ]),
    );
  };
  const refresh = () => {
    const zone = state.zone && answer?.zone;
    [columns.hidden, hint.hidden, back.disabled] = [!zone, Boolean(zone), visited.length < 2];
    fill(
      hint,
      !state.zone
        ? "Click a zone on the timeline."
        : answer?.done === 1
          ? "This trace has no such zone."
          : "Looking for its end…",
    );
    means.ask(zone ? { ...selection(), site: zone.site_id } : null);
    // While it was suspended, the thread's messages were those of others.
    const ran = zone && answer?.stretch;
    messages.ask(
      ran
        ? {
            start: ran.start_ns,
            end: ran.start_ns + ran.dur_ns,
            tracks: ran.track_id,
            limit: MOST_MESSAGES,
          }
        : null,
    );
    said.hidden = !ran;
    memory.show(ran || null, zone?.run_ns === zone?.dur_ns);
    waits.update();
    stack.show(zone?.stack_id ?? null);
    compare();
  };
  const query = new Query(
    "zone",
    (/** @type {Answer} */ found) => {
      if (found.zone?.site_id !== answer?.zone?.site_id) figures = undefined;
      answer = found;
      if (found.zone) {
        describe(found.zone);
        parents.show(found.parents, "It is at the top of its thread.");
        children.show(found.children, "It has none.");
        update({ source: found.zone.site_id });
      }
      refresh();
    },
    isShown,
  );

  /** @param {(found: Answer) => ZonePlace | undefined} choose */
  const goBy = async (choose) => {
    if (!state.zone) return;
    const [id, track, time] = state.zone;
    const found = await request("zone", { id, track, time });
    const zone = found.zone && choose(found);
    if (zone) selectAndKeepInSight(zone);
  };
  addCommands(
    { title: "Previous zone at this depth", keys: ["["], run: () => stepToNeighbour("before") },
    { title: "Next zone at this depth", keys: ["]"], run: () => stepToNeighbour("after") },
    {
      title: "Parent of the zone",
      keys: ["ArrowUp"],
      run: () => goBy((found) => found.parents[0]),
    },
    {
      title: "Costliest child of the zone",
      keys: ["ArrowDown"],
      run: () => goBy((found) => found.children[0]?.longest),
    },
  );
  return {
    element: element("div", "column", columns, hint),
    update() {
      const [id, track, time] = state.zone ?? [];
      query.ask(state.zone && { id, track, time });
      flows.update();
      gpu.update();
      refresh();
    },
  };
}

/** @type {Panel} */
export default { id: "zone", title: "Zone", order: 30, create };
