/** The source of a zone or message, from the copy in the trace. */

import { findZone } from "../core/actions.js";
import { Query } from "../core/api.js";
import { element, fill, link } from "../core/dom.js";
import { state } from "../core/state.js";

/** @import {Site} from "../core/types.js" */
/** @import {Panel} from "../page/dock.js" */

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

/** @type {Panel["create"]} */
function create(isShown) {
  const [heading, body] = [element("div", "options"), element("div", "scrolls source")];
  /** @param {{site: Site, text: string | null, was_edited: boolean, marks: Site[]}} found */
  const show = ({ site, text, was_edited, marks }) => {
    const warning =
      was_edited &&
      element(
        "span",
        "warning",
        "The file was changed after the recording began, so its lines may have moved.",
      );
    fill(
      heading,
      element("strong", {}, site.name || site.function),
      site.file && element("span", "muted", `${site.file}:${site.line}`),
      warning,
    );
    const reason = site.file
      ? "The trace has no copy of this file. Copying was off, or it is built in or could not be read."
      : "This zone has no place in the source.";
    if (text === null) return fill(body, element("p", "empty", reason));
    fill(body, ...listing(text, site, marks));
    const marked = body.querySelector(".selected");
    if (marked instanceof HTMLElement)
      body.scrollTop = marked.offsetTop - body.offsetTop - body.clientHeight / 3;
  };
  const query = new Query("source", show, isShown);
  return {
    element: element("div", "column", heading, body),
    update() {
      const asked =
        state.source !== null
          ? { site: state.source }
          : state.frame
            ? { frame: state.frame }
            : null;
      query.ask(asked);
      if (asked) return;
      fill(heading);
      fill(body, element("p", "empty", "Click a zone on the timeline."));
    },
  };
}

/** @type {Panel} */
export default { id: "source", title: "Source", order: 70, create };
