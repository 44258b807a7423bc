/** The flows that arrive in one call, and those that leave it. */

import { Query, report } from "../core/api.js";
import { element, fill, link } from "../core/dom.js";
import { endName, followFlow, zoneQuestion } from "../core/flows.js";
import { count, duration, isolated, UNNAMED } from "../core/format.js";
import { state } from "../core/state.js";

/** @import {End, Flow, ZoneAnswer} from "../core/flows.js" */

/**
 * @param {Flow} flow
 * @param {End} end
 */
const delay = (flow, end) =>
  `${duration(flow.to_ns - flow.from_ns)} ${end === "from" ? "earlier" : "later"}`;

/**
 * @param {Flow} flow
 * @param {End} end the one that is not in this zone
 * @param {string} when
 */
function line(flow, end, when = delay(flow, end)) {
  const text = `${isolated(flow.kind || UNNAMED)} ${end} ${isolated(endName(flow, end))}`;
  return element(
    "div",
    {},
    end === "from" ? "← " : "→ ",
    link(text, () => followFlow(flow, end).catch(report)),
    element("span", "muted", `, ${when}`),
  );
}

/**
 * @param {Flow[]} flows
 * @param {End} end
 * @param {number} total
 * @param {boolean} isExact
 */
function lines(flows, end, total, isExact) {
  const listed = flows.map((flow) => line(flow, end));
  const more = total - flows.length;
  const rest = `and ${isExact ? "" : "about "}${count(more)} more`;
  return [...listed, more > 0 && element("div", "muted", rest)];
}

/** @param {() => boolean} isShown */
export function zoneFlows(isShown) {
  const list = element("div", { role: "group", ariaLabel: "Flows" });
  /** @type {number | undefined} */
  let listed;
  const query = new Query(
    "zone-flows",
    (/** @type {ZoneAnswer} */ { zone_id, found }) => {
      listed = zone_id;
      list.hidden = listed !== state.zone?.[0];
      if (!found) return fill(list);
      fill(
        list,
        !found.arriving.length &&
          found.cause &&
          line(found.cause, "from", "which arrived before this zone"),
        ...lines(found.arriving, "from", found.arriving_count, found.exact),
        ...lines(found.leaving, "to", found.leaving_count, found.exact),
      );
    },
    isShown,
  );
  return {
    element: list,
    update() {
      list.hidden = listed !== state.zone?.[0];
      query.ask(zoneQuestion(state.zone));
    },
  };
}
