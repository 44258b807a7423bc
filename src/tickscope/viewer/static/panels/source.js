/** The source of a zone, message or frame, from the copy in the trace, with its sampled cost. */

import { findZone } from "../core/actions.js";
import { Query } from "../core/api.js";
import { element, fill, link } from "../core/dom.js";
import { state } from "../core/state.js";
import { createInstructions } from "../widgets/instructions.js";
import { costCells, costHeading, scrollToLine } from "../widgets/line_costs.js";
import { hasSamples, sampleScope, scopeControls } from "../widgets/sample_scope.js";

/** @import {Site, StackFrame} from "../core/types.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Measure} from "../widgets/sample_scope.js" */

/**
 * @typedef {{site: Site & Partial<StackFrame>, text: string | null, was_edited: boolean,
 *   marks: Site[]}} Copy
 * @typedef {Measure & {file: string | null,
 *   lines: {line: number, name: string, self: number, total: number}[]}} Costs
 */

const LINES_AROUND = 1500;
const LONGEST_LINE = 2000;
const KEYWORDS =
  "and as assert async await break class continue def del elif else except finally for from global if " +
  "import in is lambda nonlocal not or pass raise return try while with yield";
const PYTHON = new RegExp(
  [
    "(?<comment>#.*)",
    String.raw`(?<string>"""[^]*?"""|'''[^]*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')`,
    String.raw`(?<keyword>\b(?:${KEYWORDS.replaceAll(" ", "|")})\b)`,
    String.raw`(?<literal>\b(?:\d[\w.]*|None|True|False)\b)`,
  ].join("|"),
  "g",
);

/**
 * The pieces of each line, as text and its kind.
 * @param {string} text
 * @param {boolean} isPython
 */
function highlight(text, isPython) {
  /** @type {[string, string][][]} */
  const lines = [[]];
  /** @type {(piece: string, kind?: string) => void} */
  const add = (piece, kind = "") => {
    piece.split("\n").forEach((part, index) => {
      if (index) lines.push([]);
      lines[lines.length - 1].push([part, kind]);
    });
  };
  let done = 0;
  for (const match of isPython ? text.matchAll(PYTHON) : []) {
    add(text.slice(done, match.index));
    add(match[0], Object.entries(match.groups ?? {}).find(([, found]) => found)?.[0]);
    done = match.index + match[0].length;
  }
  add(text.slice(done));
  return lines;
}

/**
 * @param {string} text
 * @param {Site} site
 * @param {Site[]} marks
 */
function listing(text, site, marks) {
  const cut = text
    .split("\n")
    .map((line) => line.slice(0, LONGEST_LINE))
    .join("\n");
  const first = Math.max((site.line ?? 1) - LINES_AROUND, 1);
  const lines = highlight(cut, !/\.(?!pyw?$)\w+$/.test(site.file ?? "")).slice(
    first - 1,
    first + 2 * LINES_AROUND,
  );
  const made = lines.map((pieces, index) => {
    const parts = pieces.map(([piece, kind]) => (kind ? element("span", kind, piece) : piece));
    const line = element("div", first + index === site.line ? "line selected" : "line", ...parts);
    line.dataset.line = String(first + index);
    return line;
  });
  for (const mark of marks.filter((each) => each.kind !== "message")) {
    const line = made[(mark.line ?? 0) - first];
    if (line && line.querySelectorAll("button").length < 3)
      line.append(link(`◂ ${mark.name}`, () => findZone(mark.id)));
  }
  return made;
}

/** @param {Site} site */
function whyMissing(site) {
  if (!site.file || site.file === "[unknown]") return "This has no place in the source.";
  return "The trace has no copy of this file. Copying was off, or it is built in or could not be read.";
}

/**
 * Without a copy of the file, the lines that were sampled are listed by their function.
 * @param {HTMLElement} body
 * @param {Copy} copy
 * @param {Costs | null} costs
 */
function showCosts(body, { site, text }, costs) {
  for (const old of body.querySelectorAll(`.cost, .heading${text === null ? ", .line" : ""}`))
    old.remove();
  if (!costs?.lines.length || costs.file !== site.file) return;
  for (const { line, name } of text === null ? costs.lines : []) {
    const made = element(
      "div",
      line === site.line ? "line selected" : "line",
      element("span", "comment", `in ${name}`),
    );
    made.dataset.line = String(line);
    body.append(made);
  }
  const byLine = new Map(costs.lines.map((each) => [String(each.line), each]));
  const most = Math.max(...costs.lines.map((each) => each.total));
  for (const line of body.querySelectorAll("div"))
    line.prepend(...costCells(byLine.get(line.dataset.line ?? ""), costs, most));
  body.querySelector(".line")?.before(costHeading());
}

/** @type {Panel["create"]} */
function create(isShown) {
  const [title, body] = [element("div", "group"), element("div", "scrolls source")];
  const [scope, instructions] = [scopeControls(isShown, false), createInstructions(isShown)];
  /** @type {Copy | null} */
  let copy = null;
  /** @type {Costs | null} */
  let costs = null;
  const showInstructions = () => instructions.show(copy?.site.address ? copy.site.id : null);
  /** @param {Copy} found */
  const show = (found) => {
    const { site, text, was_edited, marks } = found;
    const warning =
      was_edited &&
      element(
        "span",
        "warning",
        "The file was changed after the recording began, so its lines may have moved.",
      );
    const where = site.line == null ? (site.image ?? site.file) : `${site.file}:${site.line}`;
    fill(
      title,
      element("strong", {}, site.name || site.function),
      element("span", "muted", where),
      warning,
    );
    copy = found;
    if (text === null) fill(body, element("p", "empty", whyMissing(site)));
    else fill(body, ...listing(text, site, marks));
    showCosts(body, copy, costs);
    scrollToLine(body);
    showInstructions();
  };
  const query = new Query("source", show, isShown);
  const costQuery = new Query(
    "line-costs",
    (/** @type {Costs} */ found) => {
      const isNewFile = found.file !== costs?.file;
      costs = found;
      if (copy) showCosts(body, copy, costs);
      if (isNewFile) scrollToLine(body);
    },
    isShown,
  );
  return {
    element: element(
      "div",
      "column",
      element("div", "options", title, element("span", "spacer"), scope.element),
      element("div", "columns", body, instructions.element),
    ),
    update() {
      const frame = state.frame ? { frame: state.frame } : null;
      const asked = state.source === null ? frame : { site: state.source };
      query.ask(asked);
      costQuery.ask(asked && hasSamples() ? { ...sampleScope(), layer: null, ...asked } : null);
      scope.element.hidden = !asked || !hasSamples();
      scope.update();
      if (!asked) copy = null;
      showInstructions();
      if (asked) return;
      fill(title);
      fill(body, element("p", "empty", "Click a zone on the timeline."));
    },
  };
}

/** @type {Panel} */
export default { id: "source", title: "Source", order: 70, create };
