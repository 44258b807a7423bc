/** The names of the rows in sight, with their buttons. Dragging one moves its row. */

import { button, element, followDrag, setText } from "../core/dom.js";
import { state, toggledIn, update } from "../core/state.js";
import { isFolded, toggleRow } from "./rows.js";

/** @import {Row} from "./rows.js" */
/** @typedef {{row: Row, top: number, height: number}} Placed */

/** @type {WeakMap<Element, Label>} */
const labelsByElement = new WeakMap();

/** @param {MouseEvent} event */
function labelUnder(event) {
  const found = document.elementFromPoint(event.clientX, event.clientY)?.closest(".label");
  return found ? labelsByElement.get(found) : undefined;
}

/**
 * @param {Row} row
 * @param {boolean} adds
 */
function select(row, adds) {
  const ofProcess = state.overview.threads.filter(
    (each) => row.isHeading && each.process_id === row.processId,
  );
  const ids = row.trackId === undefined ? ofProcess.map((each) => each.id) : [row.trackId];
  if (!ids.length) return;
  if (adds) update({ tracks: ids.reduce(toggledIn, state.tracks) });
  else update({ tracks: String(ids) === String(state.tracks) ? [] : ids });
}

class Label {
  #fold = button("", () => toggleRow("toggled", this.row.key), { className: "fold" });
  #name = element("span", "name");
  #detail = element("span", "detail");
  #pin = button("", () => toggleRow("pinned", this.row.key), { className: "tool" });
  #hide = button("hide", () => toggleRow("hidden", this.row.key), { className: "tool" });
  #lanes = element("div");
  element = element(
    "div",
    "label",
    element("div", "title", this.#fold, this.#name, this.#detail, this.#pin, this.#hide),
    this.#lanes,
  );

  /** @param {Row} row */
  constructor(row) {
    this.row = row;
    labelsByElement.set(this.element, this);
    this.element.onpointerdown = (press) => {
      if (press.button === 0 && !(press.target instanceof HTMLButtonElement)) this.#follow(press);
    };
  }

  /** @param {Placed} placed */
  show({ row, top, height }) {
    const [isPinned, canFold] = [state.pinned.includes(row.key), row.startsFolded !== undefined];
    this.row = row;
    this.element.style.top = `${top}px`;
    this.element.style.height = `${height}px`;
    this.element.classList.toggle("heading", Boolean(row.isHeading));
    this.element.classList.toggle(
      "selected",
      row.trackId !== undefined && state.tracks.includes(row.trackId),
    );
    setText(this.#fold, canFold ? (isFolded(row) ? "▸" : "▾") : "");
    setText(this.#name, row.name);
    setText(this.#detail, isPinned ? "pinned" : row.detail);
    setText(this.#pin, isPinned ? "unpin" : "pin");
    Object.assign(this.#fold, { ariaLabel: isFolded(row) ? "Unfold" : "Fold", disabled: !canFold });
    this.#name.title = row.name;
    this.#pin.hidden = Boolean(row.isHeading);
    this.#hide.hidden = isPinned;
    this.#lanes.replaceChildren(
      ...(isFolded(row) ? [] : (row.laneNames ?? [])).map((lane) => {
        const name = element("span", "lane-name", lane.name);
        name.style.top = `${lane.top}px`;
        return name;
      }),
    );
  }

  /** @param {PointerEvent} press */
  #follow(press) {
    /** @type {Label | undefined} */
    let target;
    /** @param {Label | undefined} label */
    const aim = (label) => {
      target?.element.classList.remove("target");
      target =
        label !== this && label?.element.parentNode === this.element.parentNode ? label : undefined;
      target?.element.classList.add("target");
    };
    followDrag(
      press,
      (event) => aim(labelUnder(event)),
      (event, wasDrag) => {
        if (!wasDrag) select(this.row, event.ctrlKey || event.metaKey || event.shiftKey);
        else if (target) this.#moveTo(target.row, event.clientY > press.clientY);
        aim(undefined);
      },
    );
  }

  /**
   * @param {Row} other
   * @param {boolean} isDownwards
   */
  #moveTo(other, isDownwards) {
    const { key, isHeading, processId } = this.row;
    if (state.pinned.includes(key)) {
      const pinned = state.pinned.filter((each) => each !== key);
      pinned.splice(pinned.indexOf(other.key) + Number(isDownwards), 0, key);
      update({ pinned });
    } else if (isHeading || (other.processId === processId && !other.isHeading)) {
      update({
        moves: [
          ...state.moves,
          `${key}${isDownwards ? ">" : "<"}${isHeading ? `p${other.processId}` : other.key}`,
        ],
      });
    }
  }
}

export class Labels {
  element = element("div", "labels");
  /** @type {Map<string, Label>} */
  #labels = new Map();
  #shown = "";

  /** @param {Placed[]} placed with tops from that of this element */
  show(placed) {
    const facts = placed.map(({ row, top, height }) => [
      row.key,
      row.name,
      row.detail,
      top,
      height,
    ]);
    const picture = JSON.stringify([facts, state.tracks, state.toggled, state.pinned]);
    if (picture === this.#shown) return;
    this.#shown = picture;
    const labels = new Map(
      placed.map(({ row }) => [row.key, this.#labels.get(row.key) ?? new Label(row)]),
    );
    for (const [key, label] of this.#labels) if (!labels.has(key)) label.element.remove();
    this.#labels = labels;
    [...labels.values()].forEach((label, index) => {
      label.show(placed[index]);
      const there = this.element.children[index] ?? null;
      if (there !== label.element) this.element.insertBefore(label.element, there);
    });
  }
}
