/** A row that stands for others until it is unfolded. */

import { theme } from "../core/theme.js";

/** @import {Row} from "./rows.js" */

/**
 * @param {Row} first of those behind it
 * @param {string} name
 * @returns {Row}
 */
export function moreRow(first, name, detail = "") {
  return {
    key: first.behind ?? "",
    processId: first.processId,
    name,
    detail,
    startsFolded: true,
    wants: [],
    height: () => theme.lane + 4,
    draw() {},
    hit: () => null,
  };
}
