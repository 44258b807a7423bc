/**
 * The spans around a viewport. Drawing never waits for them: it takes the best of the windows that
 * have come so far, at whatever zoom they were asked for.
 */

import { addressOf, report, send } from "../core/api.js";
import { setBusy } from "../core/busy.js";
import { setting } from "../core/settings.js";
import { state } from "../core/state.js";
import { wholeTrace } from "../core/viewport.js";

/** @import {Interval, Sites} from "../core/types.js" */
/** @import {Viewport} from "../core/viewport.js" */

/**
 * Columns, by owner, lane and time. A span with a count over 1 stands for events that are too small
 * to tell apart: `total` sums their values, and `high`, `id`, `peak_ns` and `site_id` are of the highest.
 * @typedef {Record<"start_ns" | "end_ns" | "count" | "owner" | "lane" | "id" | "site_id" | "flags"
 *   | "peak_ns" | "total" | "low" | "high" | "first" | "last", Float64Array> & {
 *   words: {sites: Sites, labels?: Record<number, string>, colors?: Record<number, number>,
 *     tasks?: Record<number, string>, delays?: Record<number, number>},
 *   ranges: Map<string, Interval>}} Spans
 *
 * @typedef {{spans: Spans, from: number, to: number, left: number, right: number}} Piece
 *   some rows of `spans`, to be drawn between two pixels
 * @typedef {[table: string, id: string]} Want
 * @typedef {{start: number, end: number, shift: number, version: string, wants: Set<string>,
 *   tables: Record<string, Spans>}} Window
 */

export const FLAGS = { open: 1, suspended: 4, resumed: 8, waiting: 16 };

const MOST_KEPT = 6;
/** Events merge below a width between half of this and this. */
const STEP_PIXELS = 3;

/** @param {number} nsPerPixel */
const shiftFor = (nsPerPixel) => Math.max(Math.floor(Math.log2(nsPerPixel * STEP_PIXELS)), 0);
const currentVersion = () => `${state.status.version} ${state.status.end_ns} ${setting("depth")}`;

/** @param {ArrayBuffer} buffer */
function decode(buffer) {
  let offset = 4 + new DataView(buffer).getUint32(0, true);
  const tables = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, offset - 4)));
  for (const table of Object.values(tables)) {
    const length = table.count;
    for (const field of table.fields) {
      table[field] = new Float64Array(buffer, offset, length);
      offset += 8 * length;
    }
    const { owner, lane } = table;
    table.ranges = new Map();
    for (let from = 0, to = 1; from < length; to++) {
      if (to < length && owner[to] === owner[from] && lane[to] === lane[from]) continue;
      table.ranges.set(`${owner[from]}.${lane[from]}`, [from, to]);
      table.ranges.set(`${owner[from]}`, [table.ranges.get(`${owner[from]}`)?.[0] ?? from, to]);
      from = to;
    }
  }
  return /** @type {Record<string, Spans>} */ (tables);
}

export class Windows {
  /** @type {Window[]} newest first */
  #kept = [];
  /** @type {Window | null} the whole trace, for a sudden move */
  #backdrop = null;
  /** @type {{needed: Want[], nearby: Want[]}} */
  #wanted = { needed: [], nearby: [] };
  isLoading = false;
  #viewport;
  #onArrival;

  /**
   * @param {Viewport} viewport
   * @param {() => void} onArrival
   */
  constructor(viewport, onArrival) {
    this.#viewport = viewport;
    this.#onArrival = onArrival;
  }

  /**
   * @param {Want[]} needed
   * @param {Want[]} nearby those, and more that come along
   */
  want(needed, nearby = needed) {
    this.#wanted = { needed, nearby };
    if (!this.isLoading && state.connected && this.#nextRequest()) this.#load().catch(report);
  }

  /**
   * @param {string} table
   * @param {string} id
   * @returns {Piece[]} the best first
   */
  pieces(table, id) {
    const viewport = this.#viewport;
    const shift = shiftFor(viewport.nsPerPixel);
    const usable = [...this.#kept, this.#backdrop]
      .filter((each) => !!each)
      .filter((each) => each.wants.has(`${table},${id}`));
    /** @param {Window} window */
    const distance = (window) =>
      Math.abs(window.shift - shift) + (window.version === this.#kept[0]?.version ? 0 : 64);
    const pieces = [];
    let gaps = [[0, viewport.width]];
    for (const window of usable.sort((a, b) => distance(a) - distance(b))) {
      const [start, end] = [
        Math.floor(viewport.x(window.start)),
        Math.ceil(viewport.x(window.end)),
      ];
      const spans = window.tables[table];
      const [from, to] = spans.ranges.get(id) ?? [0, 0];
      for (const [left, right] of gaps) {
        if (start < right && end > left)
          pieces.push({
            spans,
            from,
            to,
            left: Math.max(left, start),
            right: Math.min(right, end),
          });
      }
      gaps = gaps
        .flatMap(([left, right]) => [
          [left, Math.min(right, start)],
          [Math.max(left, end), right],
        ])
        .filter(([left, right]) => left < right);
    }
    return pieces;
  }

  /** @returns {{start: number, end: number, shift: number, isBackdrop: boolean} | null} */
  #nextRequest() {
    const [viewport, { needed }, version] = [this.#viewport, this.#wanted, currentVersion()];
    if (!needed.length) return null;
    /** @param {Window | null} window */
    const hasRows = (window) =>
      window?.version === version && needed.every((want) => window.wants.has(String(want)));
    /** @param {number} margin in screens */
    const around = (margin) => ({
      start: viewport.timeAt(-margin * viewport.width) - 1,
      end: viewport.timeAt((1 + margin) * viewport.width) + 1,
    });
    const [shift, { start, end }] = [shiftFor(viewport.nsPerPixel), around(0.1)];
    if (
      !this.#kept.some(
        (each) => hasRows(each) && each.shift === shift && each.start <= start && each.end >= end,
      )
    ) {
      return { ...around(state.following ? 0.15 : 0.5), shift, isBackdrop: false };
    }
    if (state.status.live || hasRows(this.#backdrop)) return null;
    const [first, last] = wholeTrace();
    return {
      start: first,
      end: last,
      shift: shiftFor((last - first) / viewport.width),
      isBackdrop: true,
    };
  }

  async #load() {
    this.isLoading = true;
    setBusy(this, true);
    try {
      for (let next = this.#nextRequest(); next; next = this.#nextRequest()) {
        const { isBackdrop, ...place } = next;
        const [{ nearby }, version] = [this.#wanted, currentVersion()];
        /** @type {Record<string, string>} */
        const rows = {};
        for (const [table, id] of nearby) rows[table] = table in rows ? `${rows[table]},${id}` : id;
        const response = await send(
          addressOf("window", { ...place, ...rows, depth: setting("depth") }),
        );
        const window = {
          ...place,
          version,
          wants: new Set(nearby.map(String)),
          tables: decode(await response.arrayBuffer()),
        };
        if (isBackdrop) this.#backdrop = window;
        else this.#kept = [window, ...this.#kept].slice(0, MOST_KEPT);
        this.#onArrival();
      }
    } finally {
      this.isLoading = false;
      setBusy(this, false);
    }
  }
}
