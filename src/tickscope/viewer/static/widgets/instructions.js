/** The disassembly of a native function, with the cost of each instruction. */

import { Query } from "../core/api.js";
import { element, fill } from "../core/dom.js";
import { place } from "../core/format.js";
import { costCells, costHeading, scrollToLine } from "./line_costs.js";
import { sampleScope } from "./sample_scope.js";

/** @import {Measure} from "./sample_scope.js" */

/**
 * @typedef {{address: string, operation: string, operands: string, self: number, total: number,
 *   file: string | null, line: number | null}} Instruction
 */

/** @param {() => boolean} isShown */
export function createInstructions(isShown) {
  const body = element("div", {
    className: "scrolls source assembly",
    role: "region",
    ariaLabel: "Instructions",
  });
  let [frameId, scrolledFor] = /** @type {(number | null)[]} */ ([null, null]);

  /** @param {Measure & {instructions: Instruction[], reason: string}} found */
  const show = (found) => {
    if (found.reason) return fill(body, element("p", "empty", found.reason));
    const most = Math.max(...found.instructions.map((each) => each.total));
    /** @type {Map<string, HTMLElement>} */
    const lines = new Map();
    const known = new Set(found.instructions.map((each) => each.address));
    for (const each of found.instructions) {
      const target = each.operands.split("#").at(-1) ?? "";
      const operands = known.has(target)
        ? element(
            "a",
            { className: "jump", title: "Go there", onclick: () => select(lines.get(target)) },
            each.operands,
          )
        : each.operands;
      const source = each.line ? place({ file: each.file, line: each.line }) : "";
      const line = element(
        "div",
        "line",
        ...costCells(each, found, most),
        element("span", "keyword", each.operation.padEnd(9)),
        " ",
        operands,
        source && element("span", "comment", `  ; ${source}`),
      );
      line.dataset.line = each.address;
      lines.set(each.address, line);
    }
    fill(body, costHeading(), ...lines.values());
    const hottest = found.instructions.find((each) => each.total === most && most);
    if (scrolledFor !== frameId) select(lines.get(hottest?.address ?? ""));
    scrolledFor = frameId;
  };
  /** @param {HTMLElement | undefined} line */
  const select = (line) => {
    body.querySelector(".selected")?.classList.remove("selected");
    line?.classList.add("selected");
    scrollToLine(body);
  };
  const query = new Query("instructions", show, isShown);
  return {
    element: body,
    /** @param {number | null} stackId of a native frame; with none, the widget hides */
    show(stackId) {
      [frameId, body.hidden] = [stackId, stackId === null];
      query.ask(stackId === null ? null : { ...sampleScope(), layer: null, frame: stackId });
    },
  };
}
