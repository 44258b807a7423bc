/** Notes on ranges of time. They are saved as they are made. */

import { showInterval } from "../core/actions.js";
import { deleteAnnotation, saveAnnotation } from "../core/annotations.js";
import { addCommands } from "../core/commands.js";
import { button, element, link } from "../core/dom.js";
import { duration, moment } from "../core/format.js";
import { state, update } from "../core/state.js";
import { viewport } from "../core/viewport.js";
import { Table } from "../widgets/table.js";

/** @import {Annotation} from "../core/types.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Column} from "../widgets/table.js" */

const LONGEST_TEXT = 2000;

/** @type {Panel["create"]} */
function create() {
  const text = element("input", {
    className: "fill",
    ariaLabel: "New annotation",
    maxLength: LONGEST_TEXT,
  });
  const add = async () => {
    if (!text.value.trim()) return text.focus();
    const [start_ns, end_ns] = state.range ?? viewport.interval();
    const before = state.annotations;
    await saveAnnotation({
      id: crypto.randomUUID().slice(0, 8),
      start_ns,
      end_ns,
      text: text.value,
    });
    if (state.annotations === before) return; // it could not be saved, so the words stay
    text.value = "";
    text.blur();
  };
  text.onkeydown = (event) => {
    if (event.key === "Enter") add();
  };
  /** @param {Annotation} annotation */
  const editor = (annotation) => {
    const input = element("input", {
      defaultValue: annotation.text,
      name: annotation.id,
      ariaLabel: "Annotation",
      maxLength: LONGEST_TEXT,
    });
    input.onchange = () => saveAnnotation({ ...annotation, text: input.value });
    return input;
  };
  /** @type {Column<Annotation>[]} */
  const columns = [
    { title: "Start", width: 13, className: "number", cell: (each) => moment(each.start_ns) },
    {
      title: "Length",
      width: 7,
      className: "number",
      cell: (each) => duration(each.end_ns - each.start_ns),
    },
    { title: "Text", cell: editor },
    {
      title: "",
      width: 7,
      cell: (each) => link("Set range", () => update({ range: [each.start_ns, each.end_ns] })),
    },
    { title: "", width: 6, cell: (each) => link("Delete", () => deleteAnnotation(each)) },
  ];
  const table = new Table("Annotations", columns, {
    pick: (each) => showInterval([each.start_ns, each.end_ns], 0.25),
  });
  const begin = () => {
    update({ panel: "annotations" });
    text.focus();
  };
  addCommands({ title: "Annotate the range", keys: ["M"], run: begin });
  /** @type {Annotation[] | null} */
  let shown = null;
  return {
    element: element(
      "div",
      "column",
      element("div", "options", text, button("Add", add)),
      table.element,
    ),
    update() {
      const [start, end] = state.range ?? [];
      text.placeholder = `A note on ${state.range ? "the range" : "what is in view"}`;
      if (shown !== state.annotations)
        table.show(
          state.annotations,
          "There are none yet. They are saved in a file beside the trace.",
        );
      table.mark(
        (each) =>
          start !== undefined && end !== undefined && each.start_ns <= end && each.end_ns >= start,
      );
      shown = state.annotations;
    },
  };
}

/** @type {Panel} */
export default { id: "annotations", title: "Annotations", order: 80, create };
