/** What the zones of threads and of GPUs have in common. */

import { showInterval } from "../core/actions.js";
import { counted, duration, isolated } from "../core/format.js";

/** @import {Hit} from "./rows.js" */
/** @import {Spans} from "./windows.js" */

/**
 * @param {Spans} spans
 * @param {number} index
 */
export const siteOf = (spans, index) => spans.words.sites[spans.site_id[index]];

/**
 * Zones that are too small to tell apart. A click zooms to them.
 * @param {{spans: Spans, index: number}} found
 * @param {string} noun
 * @param {[string, string]} owner
 * @returns {Required<Pick<Hit, "extent" | "tip" | "click">>}
 */
export function mergedHit({ spans, index }, noun, owner) {
  const [start, end] = [spans.start_ns[index], spans.end_ns[index]];
  /** @type {[string, string][]} */
  const facts = [
    ["Time in them", `${duration(spans.total[index])} of ${duration(end - start)}`],
    ["Longest", `${isolated(siteOf(spans, index).name)}, ${duration(spans.high[index])}`],
    owner,
  ];
  return {
    extent: [start, end],
    tip: { title: counted(spans.count[index], noun), facts },
    click: () => showInterval([start, end]),
  };
}
