/** The GPU zones that one call recorded or submitted. */

import { Query } from "../core/api.js";
import { element, fill, link } from "../core/dom.js";
import { count, duration, isolated, UNNAMED } from "../core/format.js";
import { causedQuestion, goToGpuZone } from "../core/gpu.js";
import { state } from "../core/state.js";

/** @import {Caused} from "../core/gpu.js" */

/** @param {Caused["zones"][number]} zone */
function line(zone) {
  const name = `${isolated(zone.name || UNNAMED)} on the GPU`;
  if (zone.start_ns === null) return element("div", "muted", `→ ${name}, with no times`);
  const times = `, ${duration(zone.dur_ns)}, after a delay of ${duration(zone.delay_ns)}`;
  const jump = link(name, () => goToGpuZone(zone));
  return element("div", {}, "→ ", jump, element("span", "muted", times));
}

/** @param {() => boolean} isShown */
export function zoneGpu(isShown) {
  const list = element("div", { role: "group", ariaLabel: "GPU zones" });
  /** @type {number | undefined} */
  let listed;
  /** @param {Caused} caused */
  const show = ({ zone_id, zones, count: total, exact }) => {
    listed = zone_id;
    list.hidden = listed !== state.zone?.[0];
    const more = total - zones.length;
    const rest = `and ${exact ? "" : "at least "}${count(more)} more`;
    fill(list, ...zones.map(line), more > 0 && element("div", "muted", rest));
  };
  const query = new Query("zone-gpu", show, isShown);
  return {
    element: list,
    update() {
      list.hidden = listed !== state.zone?.[0];
      query.ask(causedQuestion(state.zone));
    },
  };
}
