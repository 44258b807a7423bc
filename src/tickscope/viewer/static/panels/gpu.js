/** What GPU zones cost and how long they waited, and all about the one that was picked. */

import { revealRow, showInterval, showSource, threadKey } from "../core/actions.js";
import { Query, report } from "../core/api.js";
import { button, element, facts, fill, link, setText } from "../core/dom.js";
import { goToMoment } from "../core/flows.js";
import { count, duration, exactDuration, isolated, moment, place } from "../core/format.js";
import { chosenGpuZone, selectGpuZone } from "../core/gpu.js";
import { option, selection, setOptions, state, update } from "../core/state.js";
import { CallStack } from "../widgets/stack.js";
import { siteName, Table } from "../widgets/table.js";

/** @import {GpuZone} from "../core/gpu.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Column} from "../widgets/table.js" */

/**
 * @typedef {"total_ns" | "count" | "mean_ns" | "p99_ns" | "max_ns" | "delay_mean_ns"
 *   | "delay_max_ns"} Figure
 * @typedef {Record<Figure | "site_id" | "track_id" | "longest_at_ns" | "longest_id", number>
 *   & Pick<GpuZone, "name" | "context" | "file" | "line" | "color">} Group
 */

/** @type {[Figure, string][]} */
const FIGURES = [
  ["total_ns", "Total"],
  ["count", "Calls"],
  ["mean_ns", "Mean"],
  ["p99_ns", "P99"],
  ["max_ns", "Longest"],
  ["delay_mean_ns", "Mean delay"],
  ["delay_max_ns", "Max delay"],
];
const ORDERS = FIGURES.map(([order]) => order);

/** @param {Group | GpuZone} found */
const nameOf = (found) => siteName({ ...found, id: found.site_id });

/** @param {Group} group */
function goToLongest({ track_id, longest_at_ns, longest_id, max_ns }) {
  selectGpuZone(track_id, longest_at_ns, longest_id);
  showInterval([longest_at_ns, longest_at_ns + max_ns], 0.25);
  revealRow(threadKey(track_id));
}

/**
 * @param {string | null} thread
 * @param {number | null} trackId
 * @param {number} timeNs
 */
function cpuSide(thread, trackId, timeNs) {
  if (!trackId) return moment(timeNs);
  const go = async () => (await goToMoment(trackId, timeNs, "from")) && update({ panel: "zone" });
  return link(`${isolated(thread ?? "")} at ${moment(timeNs)}`, () => go().catch(report));
}

/** @param {GpuZone} zone */
function factsOf(zone) {
  const since = zone.has_submission ? "its submission" : "it was recorded";
  return facts([
    ["GPU time", exactDuration(zone.dur_ns)],
    ["Start", moment(zone.start_ns)],
    ["Delay", `${duration(zone.delay_ns)} after ${since}`],
    zone.has_submission && [
      "Submitted",
      cpuSide(zone.submitter, zone.submitter_id, zone.submit_ns),
    ],
    ["Recorded", cpuSide(zone.thread, zone.thread_id, zone.cpu_start_ns)],
    zone.cpu_dur_ns > 0 && ["CPU time", duration(zone.cpu_dur_ns)],
    ["GPU", zone.context],
    ["Source", zone.file && link(place(zone), () => showSource(zone.site_id))],
  ]);
}

/** @type {Panel["create"]} */
function create(isShown) {
  /** @type {Column<Group>[]} */
  const columns = [
    { title: "Zone", cell: nameOf },
    ...FIGURES.map(([order, title]) => ({
      title,
      order,
      cell: (/** @type {Group} */ group) => (order === "count" ? count : duration)(group[order]),
      width: order.startsWith("delay") ? 7 : 6,
      className: "number",
      hint: order.startsWith("delay") ? "From the submission to the start on the GPU" : "",
    })),
    { title: "GPU", cell: (group) => group.context },
  ];
  const table = new Table("GPU zones", columns, {
    pick: goToLongest,
    sort: (gpuOrder) => setOptions({ gpuOrder }),
  });
  const [heading, details] = [element("div", "options"), element("div", "scrolls padded")];
  const [stack, more] = [new CallStack("Recorded by", isShown), element("p", "footnote")];
  table.element.append(more);
  const one = element("div", "column", heading, details, stack.element);

  /** @param {{groups: Group[], group_count: number}} found */
  const showGroups = (found) => {
    const reason = state.overview.gpus.length
      ? "No GPU zone is in the selection."
      : "This trace has no GPU zones. tickscope.integrations records those of wgpu, Vulkan, " +
        "OpenCL and CUDA.";
    table.show(found.groups, reason);
    const left = found.group_count - found.groups.length;
    setText(more, left ? `and ${count(left)} more` : "");
  };
  /** @param {{zone: GpuZone | null}} found */
  const showOne = ({ zone }) => {
    one.hidden = !zone;
    stack.show(zone?.stack_id || null);
    if (!zone) return;
    const end = zone.start_ns + zone.dur_ns;
    fill(
      heading,
      element("strong", {}, nameOf(zone)),
      element("span", "spacer"),
      button("Zoom", () => showInterval([zone.start_ns, end], 0.25)),
      button("Both sides", () =>
        showInterval([Math.min(zone.cpu_start_ns, zone.start_ns), end], 0.25),
      ),
    );
    fill(details, factsOf(zone));
  };
  const [groups, chosen] = [
    new Query("gpu-statistics", showGroups, isShown),
    new Query("gpu-zone", showOne, isShown),
  ];
  one.hidden = true;
  return {
    element: element("div", "columns", element("div", "column wide", table.element), one),
    update() {
      const order = option("gpuOrder", ORDERS);
      table.showOrder(order, false);
      groups.ask({ ...selection(), order });
      chosen.ask(chosenGpuZone());
      if (!chosenGpuZone()) one.hidden = true;
    },
  };
}

/** @type {Panel} */
export default { id: "gpu", title: "GPU", order: 98, create };
