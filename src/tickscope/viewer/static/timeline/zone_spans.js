/** What the zones of threads and of GPUs have in common. */

import { counted, duration, isolated } from "../core/format.js";

/** @import {Spans} from "./windows.js" */

/**
 * @param {Spans} spans
 * @param {number} index
 */
export const siteOf = (spans, index) => spans.words.sites[spans.site_id[index]];

/**
 * The tooltip of zones that are too small to tell apart.
 * @param {{spans: Spans, index: number}} found
 * @param {string} noun
 * @param {[string, string]} owner
 */
export function mergedTip({ spans, index }, noun, owner) {
  const extent = spans.end_ns[index] - spans.start_ns[index];
  /** @type {[string, string][]} */
  const facts = [
    ["Time in them", `${duration(spans.total[index])} of ${duration(extent)}`],
    ["Longest", `${isolated(siteOf(spans, index).name)}, ${duration(spans.high[index])}`],
    owner,
  ];
  return { title: counted(spans.count[index], noun), facts };
}
