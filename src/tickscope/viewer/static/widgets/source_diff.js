/** Edited lines, with the time that was sampled on each. */

import { element } from "../core/dom.js";
import { duration } from "../core/format.js";

/**
 * @typedef {{a: number | null, b: number | null, text: string, a_ns: number, b_ns: number,
 *   is_marked: boolean, follows_gap: boolean}} Line
 */
/** @typedef {{path: string, state: "edited" | "same" | "one copy", lines: Line[]}} File */

const STATES = { edited: "edited", same: "not edited", "one copy": "only one side has a copy" };

/** @param {Line} line */
function lineOf({ a, b, text, a_ns, b_ns, is_marked, follows_gap }) {
  const [kind, sign] = !a ? ["added", "+"] : !b ? ["removed", "-"] : ["kept", " "];
  const margins = [a_ns && duration(a_ns), b_ns && duration(b_ns), a, b];
  return element(
    "div",
    `diff-line ${kind}${is_marked ? " own" : ""}${follows_gap ? " after-gap" : ""}`,
    ...margins.map((each) => element("span", "muted", each ? String(each) : "")),
    element("bdi", {}, `${sign} ${text}`),
  );
}

/** @param {File[]} files */
export function sourceDiff(files) {
  if (!files.length)
    return [element("p", "empty", "The traces hold no copy of its source, and no edited file.")];
  return files.map(({ path, state, lines }) =>
    element(
      "div",
      { className: "diff", role: "group", ariaLabel: path },
      element(
        "div",
        "diff-title",
        element("bdi", {}, path),
        element("span", "muted", ` ${STATES[state]}`),
      ),
      element(
        "div",
        "diff-line",
        ...["in A", "in B", "A", "B"].map((text) => element("span", "muted", text)),
      ),
      ...lines.map(lineOf),
    ),
  );
}
