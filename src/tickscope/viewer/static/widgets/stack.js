/** A call stack, innermost frame first. A click on a frame shows its source. */

import { showFrame } from "../core/actions.js";
import { Query } from "../core/api.js";
import { button, element, setText } from "../core/dom.js";
import { counted, framePlace } from "../core/format.js";
import { option, setOptions } from "../core/state.js";
import { siteName, Table } from "./table.js";

/** @import {StackFrame} from "../core/types.js" */

const MOST_SHOWN = 1000;

/** @param {StackFrame} frame */
function asText({ name, file, line, image, address }) {
  const source = file && (line ? `${file}:${line}` : file);
  return [name, source && `at ${source}`, image && `in ${image}`, address]
    .filter(Boolean)
    .join(" ");
}

/** Put its `element` beside others in `.columns`, and call `show` in the panel's `update`. */
export class CallStack {
  /** @type {StackFrame[]} */
  #frames = [];
  #wasHiding = false;
  #hider = button(
    "Hide libraries",
    () => setOptions({ ownFrames: option("ownFrames") ? "" : "1" }),
    {
      title: "Leave out the frames of the system, the interpreter and installed packages",
    },
  );
  #copier = button("Copy", () => this.#copy());
  #summary = element("span", "muted");
  /** @type {Table<StackFrame>} */
  #table;
  #query;

  /**
   * @param {string} label
   * @param {() => boolean} [isShown]
   */
  constructor(label, isShown) {
    this.#table = new Table(
      label,
      [
        {
          title: "Function",
          cell: (frame) => element("span", frame.is_library ? "muted" : "", siteName(frame)),
        },
        {
          title: "Source",
          className: "muted",
          cell: (frame) => element("span", { title: asText(frame) }, framePlace(frame)),
        },
      ],
      { pick: (frame) => showFrame(frame.id) },
    );
    this.#query = new Query(
      "stack",
      (/** @type {{frames: StackFrame[]}} */ { frames }) => {
        this.#frames = frames;
        this.#fill();
      },
      isShown,
    );
    const heading = [element("strong", {}, label), this.#summary, element("span", "spacer")];
    this.element = element(
      "div",
      { className: "column stack", hidden: true },
      element("div", "options", ...heading, this.#hider, this.#copier),
      this.#table.element,
    );
  }

  /** @param {number | null} stackId with none, the widget hides */
  show(stackId) {
    this.element.hidden = !stackId;
    this.#query.ask(stackId ? { id: stackId } : null);
    if (this.#wasHiding !== Boolean(option("ownFrames"))) this.#fill();
  }

  #listed() {
    return this.#frames.filter((frame) => !(this.#wasHiding && frame.is_library));
  }

  #fill() {
    this.#wasHiding = Boolean(option("ownFrames"));
    const shown = this.#listed().slice(0, MOST_SHOWN);
    const left = this.#frames.length - shown.length;
    this.#table.show(
      shown,
      left ? "All its frames are in libraries." : "Its frames are not known.",
    );
    this.#hider.ariaPressed = String(this.#wasHiding);
    setText(this.#summary, left ? `${counted(left, "frame")} hidden` : "");
    setText(this.#copier, "Copy");
  }

  #copy() {
    navigator.clipboard.writeText(this.#listed().map(asText).join("\n")).then(
      () => setText(this.#copier, "Copied"),
      () => setText(this.#copier, "Not allowed"),
    );
  }
}
