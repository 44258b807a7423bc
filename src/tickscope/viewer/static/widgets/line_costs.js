/** The columns of sampled cost beside lines of source or of machine code. */

import { element } from "../core/dom.js";
import { percent } from "../core/format.js";
import { amount } from "./sample_scope.js";
import { withShare } from "./table.js";

/** @import {Measure} from "./sample_scope.js" */

/**
 * @param {{self: number, total: number} | undefined} costs
 * @param {Measure} measure
 * @param {number} most the cost that fills a bar
 */
export function costCells(costs, { unit, whole }, most) {
  return [costs?.self, costs?.total].map((cost) => {
    if (!cost) return element("span", "cost");
    const bar = withShare(percent(cost / whole), cost / most);
    return element("span", { className: "cost", title: amount(cost, unit) }, bar);
  });
}

export const costHeading = () =>
  element("div", "line heading", element("span", "cost", "Self"), element("span", "cost", "Total"));

/** @param {HTMLElement} listing */
export function scrollToLine(listing) {
  const marked = listing.querySelector(".selected");
  if (marked instanceof HTMLElement)
    listing.scrollTop = marked.offsetTop - listing.offsetTop - listing.clientHeight / 3;
}
