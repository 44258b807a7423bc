/** What is hot, and where threads wait: samples by function, by line or by whole stack. */

import { showFrame } from "../core/actions.js";
import { Query, report, requestAll } from "../core/api.js";
import {
  button,
  chooser,
  download,
  element,
  link,
  searchBox,
  setChoices,
  setText,
  setValue,
} from "../core/dom.js";
import { count, counted, csv, duration, framePlace, percent } from "../core/format.js";
import { idOption, option, setOptions, state, update } from "../core/state.js";
import { amount, hasSamples, sampleScope, scopeControls } from "../widgets/sample_scope.js";
import { CallStack } from "../widgets/stack.js";
import { siteName, Table, withShare } from "../widgets/table.js";

/** @import {StackFrame} from "../core/types.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Measure} from "../widgets/sample_scope.js" */
/** @import {Column} from "../widgets/table.js" */

/** @typedef {StackFrame & {key: number, self: number, total: number}} Line its heaviest frame */
/** @typedef {Measure & {rows: Line[], count: number, images: string[], done: number}} Answer */

/** @type {[string, string][]} */
const GROUPINGS = [
  ["function", "By function"],
  ["line", "By line"],
  ["stack", "By stack"],
];

const question = () => ({
  ...sampleScope(),
  by: option(
    "sampleBy",
    GROUPINGS.map(([value]) => value),
  ),
  name: option("function"),
  image: option("image"),
  order: option("sampleOrder", ["self", "total", "name"]),
  ascending: Boolean(option("sampleAscending")),
});

async function saveCsv() {
  const asked = question();
  /** @type {Answer} */
  const { rows, unit } = await requestAll("samples", asked);
  const lines = rows.map(({ name, file, line, image, self, total }) => [
    ...[name, file ?? "", asked.by === "function" ? "" : (line ?? ""), image ?? ""],
    ...[self, total],
  ]);
  const titles = ["name", "file", "line", "image", `self_${unit}`, `total_${unit}`];
  download("samples.csv", csv([titles, ...lines]));
}

/** @param {Answer} answer */
function summaryOf({ rows, count: all, unit, whole, samples }) {
  const [{ by, state: sampled }, times] = [question(), counted(samples, "sample")];
  const basis =
    unit === "count"
      ? times
      : sampled === "running"
        ? `${duration(whole)} in ${times}`
        : `${duration(whole)}${samples ? `, and ${times} of no length left out` : ""}`;
  const cut = rows.length < all ? `, the first ${count(rows.length)} shown` : "";
  return whole ? `${counted(all, by)}${cut}; ${basis}` : "";
}

function whyEmpty() {
  if (!hasSamples()) return "This trace has no samples.";
  if (option("function") || option("image")) return "No sampled function matches the filters.";
  return `No such sample was taken of a ${question().state} thread here.`;
}

/** @type {Panel["create"]} */
function create(isShown) {
  /** @type {Answer} */
  let answer = { rows: [], count: 0, images: [], unit: "ns", whole: 0, samples: 0, done: 0 };
  let look = state.look;
  /** @type {(order: "self" | "total", title: string, hint: string) => Column<Line>[]} */
  const costColumns = (order, title, hint) => [
    {
      title,
      order,
      hint,
      width: 7,
      className: "number",
      cell: (row) => amount(row[order], answer.unit),
    },
    {
      title: `${title} share`,
      width: 9,
      className: "number",
      cell: (row) => withShare(percent(row[order] / answer.whole), row[order] / answer.whole),
    },
  ];
  /** @type {Column<Line>[]} */
  const columns = [
    { title: "Function", order: "name", cell: siteName },
    {
      title: "Source",
      width: 16,
      hint: "For a function, the line of its heaviest stack",
      cell: (row) => link(framePlace(row), () => showFrame(row.id)),
    },
    { title: "Image", width: 10, className: "muted", cell: (row) => row.image?.split("/").at(-1) },
    ...costColumns("self", "Self", "Where the stack ended"),
    ...costColumns("total", "Total", "With all that it called"),
  ];
  const table = new Table("Sample statistics", columns, {
    pick: (row) => setOptions({ sampleStack: String(row.id) }),
    sort(order) {
      const isAscending = order === question().order ? !question().ascending : order === "name";
      setOptions({ sampleOrder: order, sampleAscending: isAscending ? "1" : "" });
    },
  });
  const [scope, stack] = [scopeControls(isShown), new CallStack("Sampled stack", isShown)];
  const groupings = chooser("Group samples", (sampleBy) => setOptions({ sampleBy }), GROUPINGS);
  const images = chooser("Image", (image) => setOptions({ image }));
  const search = searchBox("Filter functions", (text) => setOptions({ function: text }));
  const waits = button(
    "Wait stacks",
    () => setOptions({ sampled: "waiting", sampleBy: "stack", sampleStack: "" }),
    { title: "The whole stacks in which threads waited" },
  );
  const flames = button("Flame graph", () => {
    setOptions({ flameOf: "samples", merge: "", drop: "", picked: "", around: "", flame: "" });
    update({ panel: "flame" });
  });
  const [summary, saver] = [
    element("span", "muted"),
    button("Save CSV", () => saveCsv().catch(report)),
  ];

  const showStack = () => {
    const stackId = idOption("sampleStack") ?? answer.rows[0]?.id ?? null;
    table.mark((row) => row.id === stackId);
    stack.show(stackId);
  };
  const show = () => {
    table.show(answer.rows, whyEmpty());
    const names = [...new Set([...answer.images, option("image")])].filter(Boolean);
    /** @type {[string, string][]} */
    const choices = names.map((name) => [name, name.split("/").at(-1)?.slice(0, 30) ?? ""]);
    setChoices(images, [["", "All images"], ...choices]);
    setValue(images, option("image"));
    [images.hidden, saver.disabled] = [!names.length, answer.done < 1];
    setText(summary, summaryOf(answer));
    showStack();
  };
  const query = new Query(
    "samples",
    (/** @type {Answer} */ found) => {
      answer = found;
      show();
    },
    isShown,
  );
  const filters = [scope.element, groupings, images, search, summary];
  return {
    element: element(
      "div",
      "column",
      element("div", "options", ...filters, element("span", "spacer"), waits, flames, saver),
      element("div", "columns", table.element, stack.element),
    ),
    update() {
      scope.update();
      setValue(groupings, question().by);
      setValue(search, option("function"));
      table.showOrder(question().order, question().ascending);
      query.ask(question());
      if (look !== state.look) show();
      else showStack();
      look = state.look;
    },
  };
}

/** @type {Panel} */
export default { id: "samples", title: "Samples", order: 92, create };
