/** Which rows the timeline has, and in what order. */

import { counted } from "../core/format.js";
import { state, toggledIn, update } from "../core/state.js";
import { processRow } from "./process_row.js";

/** @import {Interval, Overview} from "../core/types.js" */
/** @import {Tip} from "../widgets/tooltip.js" */
/** @import {Piece, Want} from "./windows.js" */

/**
 * The default export of a module in `tracks/`.
 * @typedef {object} TrackKind
 * @property {number} order of its rows within a process
 * @property {(overview: Overview) => Row[]} rows
 *
 * @typedef {object} Row
 * @property {string} key unique, and the same on every visit; without `,`, `<` or `>`
 * @property {number} processId
 * @property {string} name
 * @property {string} detail
 * @property {number} [trackId] what selecting the row adds to the selection, and whose flows end on it
 * @property {boolean} [isIdle]
 * @property {boolean} [isHeading]
 * @property {string} [behind] the key of a row that hides this one while it is folded
 * @property {boolean} [startsFolded] undefined if it cannot fold
 * @property {{name: string, top: number}[]} [laneNames] for the gutter
 * @property {Want[]} wants
 * @property {(isFolded: boolean) => number} height
 * @property {(lane: number) => number} [laneTop] from the top of the unfolded row
 * @property {(pieces: Scene["pieces"], timeNs: number) => number} [arrivalLane] where a flow ends,
 *   if that is not in the innermost zone
 * @property {(scene: Scene) => void} draw
 * @property {(scene: Scene, x: number, y: number) => Hit | null} hit
 *
 * @typedef {object} Scene
 * @property {CanvasRenderingContext2D} context
 * @property {number} top
 * @property {number} height
 * @property {boolean} isFolded
 * @property {(table: string, id: string) => Piece[]} pieces
 * @property {Hit | null} hover
 * @property {() => void} redraw
 *
 * @typedef {object} Hit what is under the pointer
 * @property {Tip} tip
 * @property {Interval} extent
 * @property {number} [siteId] of a zone
 * @property {[number, number, number]} [zone] as in `state.zone`
 * @property {number} [runnerId] a thread whose slices stand out on the CPUs
 * @property {(event: MouseEvent) => void} [click]
 */

/** The `processId` of rows that come before all processes. */
export const MACHINE = -1;

/** @param {Row} row */
export const isFolded = (row) =>
  row.startsFolded !== undefined && row.startsFolded !== state.toggled.includes(row.key);

/**
 * @param {"toggled" | "pinned" | "hidden"} list
 * @param {string} key
 */
export const toggleRow = (list, key) => update({ [list]: toggledIn(state[list], key) });

/**
 * Rows move among those of their process, and processes among processes.
 * @param {Row[]} rows
 */
function withMoves(rows) {
  for (const move of state.moves) {
    const [moved, other] = move.split(/[<>]/).map((key) => rows.find((row) => row.key === key));
    if (!moved || !other || moved === other) continue;
    rows.splice(rows.indexOf(moved), 1);
    rows.splice(rows.indexOf(other) + (move.includes(">") ? 1 : 0), 0, moved);
  }
  return rows;
}

export class Rows {
  /** @type {Row[]} */
  all = [];
  /** @type {Row[]} */
  pinned = [];
  /** @type {Row[]} */
  scrolling = [];
  #kinds;

  /** @param {TrackKind[]} kinds */
  constructor(kinds) {
    this.#kinds = kinds;
  }

  arrange() {
    /** @type {Map<number, Row[]>} */
    const members = new Map(state.overview.processes.map(({ id }) => [id, []]));
    members.set(MACHINE, []);
    for (const row of this.#kinds.flatMap((kind) => kind.rows(state.overview)))
      members.get(row.processId)?.push(row);
    const words = state.filter
      .toLowerCase()
      .split(",")
      .map((word) => word.trim())
      .filter(Boolean);
    /** @param {Row} row */
    const matches = (row) => words.some((word) => row.name.toLowerCase().includes(word));
    const [hidden, pinned] = [new Set(state.hidden), new Set(state.pinned)];
    const toggled = new Set(state.toggled);

    this.all = members.get(MACHINE) ?? [];
    this.scrolling = this.all.filter(
      (row) => !hidden.has(row.key) && !pinned.has(row.key) && (!words.length || matches(row)),
    );
    for (const heading of withMoves(state.overview.processes.map(processRow))) {
      const own = withMoves(members.get(heading.processId) ?? []);
      const shown = own.filter((row) => {
        if (hidden.has(row.key) || pinned.has(row.key)) return false;
        if (words.length) return matches(row) || matches(heading);
        return (state.showsIdle || !row.isIdle) && (!row.behind || toggled.has(row.behind));
      });
      this.all = this.all.concat(heading, own);
      const isDull =
        words.length || (heading.isIdle && !state.showsIdle && own.every((row) => row.isIdle));
      if (hidden.has(heading.key) || (isDull && !shown.length)) continue;
      if (isFolded(heading)) heading.detail = counted(shown.length, "row");
      this.scrolling = this.scrolling.concat(heading, isFolded(heading) ? [] : shown);
    }
    this.pinned = state.pinned.flatMap((key) => this.all.filter((row) => row.key === key));
  }

  /**
   * Undoes whatever keeps a row out of the list.
   * @param {string} key
   */
  uncover(key) {
    const row = this.all.find((each) => each.key === key);
    const isListed = () => [...this.pinned, ...this.scrolling].some((each) => each.key === key);
    if (!row || isListed()) return;
    const heading =
      this.all.find((each) => each.isHeading && each.processId === row.processId) ?? row;
    if (isFolded(heading)) toggleRow("toggled", heading.key);
    if (row.behind && !state.toggled.includes(row.behind)) toggleRow("toggled", row.behind);
    update({ hidden: state.hidden.filter((each) => each !== key && each !== heading.key) });
    if (!isListed()) update({ filter: "", showsIdle: state.showsIdle || Boolean(row.isIdle) });
  }
}
