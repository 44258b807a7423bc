/** Arrows from cause to effect, over all rows. */

import { Query, report } from "../core/api.js";
import { setBusy } from "../core/busy.js";
import { addCommands } from "../core/commands.js";
import { endName, followFlow, followFromZone, zoneQuestion } from "../core/flows.js";
import { count, exactDuration, isolated, moment, UNNAMED } from "../core/format.js";
import { save, setting } from "../core/settings.js";
import { state } from "../core/state.js";
import { theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { drawTag, widthOf } from "../widgets/surface.js";
import { arrowOf, clampedX, distanceTo, drawArrows } from "./flow_shapes.js";
import { isFolded } from "./rows.js";

/** @import {End, Flow, ZoneAnswer} from "../core/flows.js" */
/** @import {Surface} from "../widgets/surface.js" */
/** @import {Anchor, Arrow, Point} from "./flow_shapes.js" */
/** @import {Placed} from "./gutter.js" */
/** @import {Hit, Row} from "./rows.js" */
/** @import {Piece, Windows} from "./windows.js" */

/**
 * @typedef {{placed: Placed[], top: number, bottom: number}} Area
 * @typedef {{placed: Placed, area: Area}} Seat
 * @typedef {{flows: Flow[], count: number, exact: boolean}} InWindow
 */

const REACH = 4;
const FEW_ARROWS = 60;
const ASK_EVERY_MS = 80;
const MOST_OFF_SCREEN = 300;
/** @type {InWindow} */
const NO_FLOWS = { flows: [], count: 0, exact: true };

/**
 * The lane of the innermost zone at a time, as far as the page knows it.
 * @param {Piece[]} pieces
 * @param {number} trackId
 * @param {number} timeNs
 */
function laneAt(pieces, trackId, timeNs) {
  const x = Math.min(Math.max(viewport.x(timeNs), 0), viewport.width);
  const spans = pieces.find(({ left, right }) => x >= left && x <= right)?.spans;
  for (let lane = 0; spans; lane++) {
    const [first, last] = spans.ranges.get(`${trackId}.${lane}`) ?? [0, 0];
    let [low, high] = [first, last];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (spans.start_ns[middle] <= timeNs) low = middle + 1;
      else high = middle;
    }
    const [start, end] = [spans.start_ns[low - 1], spans.end_ns[low - 1]];
    // Zones that were merged into one bar may fill little of it.
    const isSparse = spans.count[low - 1] > 1 && spans.total[low - 1] < (end - start) / 2;
    if (low === first || end < timeNs || isSparse) return Math.max(lane - 1, 0);
  }
  return 0;
}

/** The flows of whichever zone it was last asked about. */
class ZoneFlows {
  /** @type {ZoneAnswer | null} */
  #answer = null;
  #query;

  /** @param {() => void} redraw */
  constructor(redraw) {
    this.#query = new Query("zone-flows", (/** @type {ZoneAnswer} */ answer) => {
      this.#answer = answer;
      redraw();
    });
  }

  /** @param {typeof state.zone | undefined} zone */
  of(zone) {
    this.#query.ask(zoneQuestion(zone));
    const found = this.#answer?.zone_id === zone?.[0] && this.#answer?.found;
    return found ? [...found.arriving, ...found.leaving] : [];
  }
}

export class FlowArrows {
  #surface;
  #windows;
  #query;
  #selected;
  #hovered;
  #inWindow = NO_FLOWS;
  /** @type {Record<string, string | number> | null} */
  #question = null;
  #isResting = false;
  /** @type {{plain: Arrow[], selected: Arrow[]}} as they were last drawn */
  #drawn = { plain: [], selected: [] };
  /** @type {WeakMap<Hit, Flow>} */
  #hits = new WeakMap();
  /** @type {Flow | undefined} */
  #pointedAt;

  /**
   * @param {Surface} surface
   * @param {Windows} windows
   */
  constructor(surface, windows) {
    this.#surface = surface;
    this.#windows = windows;
    this.#selected = new ZoneFlows(surface.redraw);
    this.#hovered = new ZoneFlows(surface.redraw);
    this.#query = new Query("flows", (/** @type {InWindow} */ answer) => {
      this.#inWindow = answer;
      surface.redraw();
    });
    /** @param {End} end */
    const follow = (end) =>
      this.#pointedAt ? followFlow(this.#pointedAt, end) : followFromZone(end);
    addCommands(
      { title: "Follow a flow back to its cause", keys: [","], run: () => follow("from") },
      { title: "Follow a flow to its effect", keys: ["."], run: () => follow("to") },
      {
        title: "Show or hide flow arrows",
        keys: ["X"],
        run: () => save("flows", setting("flows") === "hidden" ? "all" : "hidden"),
      },
    );
  }

  /**
   * An arrow must not keep a zone from being clicked, nor a thicket of them anything.
   * @param {Point} point
   * @param {Hit | null} under
   * @returns {Hit | null}
   */
  hit(point, under) {
    /** @param {Point} other */
    const away = (other) => Math.hypot(other.x - point.x, other.y - point.y);
    const { plain, selected } = this.#drawn;
    const givesWay = under && (under.zone || under.siteId || plain.length > FEW_ARROWS);
    const candidates = [...selected, ...(givesWay ? [] : plain)].filter(
      ({ points }) => !under || Math.min(away(points[0]), away(points[3])) > 2 * REACH,
    );
    let [found, nearest] = [/** @type {Arrow | null} */ (null), under ? REACH / 2 : REACH];
    for (const arrow of candidates) {
      const distance = distanceTo(arrow, point);
      if (distance < nearest) [found, nearest] = [arrow, distance];
    }
    if (!found) return under;
    const { flow, points } = found;
    const [from, to] = [points[0], points[3]].map((end) => (end.isHidden ? Infinity : away(end)));
    const goal = from > to ? "from" : "to";
    /** @type {Hit} */
    const hit = {
      extent: [flow.from_ns, flow.to_ns],
      tip: {
        title: `Flow: ${flow.kind || UNNAMED}`,
        facts: [
          ["Delay", exactDuration(flow.to_ns - flow.from_ns)],
          ["From", `${isolated(endName(flow, "from"))} at ${moment(flow.from_ns)}`],
          ["To", `${isolated(endName(flow, "to"))} at ${moment(flow.to_ns)}`],
          ["Click", goal === "to" ? "goes to its effect" : "goes to its cause"],
        ],
      },
      click: () => followFlow(flow, goal).catch(report),
    };
    this.#hits.set(hit, flow);
    return hit;
  }

  /**
   * @param {Area[]} areas
   * @param {Row[]} rows also those that are not listed
   * @param {Hit | null} hover
   */
  draw(areas, rows, hover) {
    const [mode, { context, width, height }] = [setting("flows"), this.#surface];
    [this.#drawn, this.#pointedAt] = [{ plain: [], selected: [] }, undefined];
    if (!state.overview.has_flows || mode === "hidden") return;
    const seats = seatsOf(areas, rows);
    if (mode === "all") this.#ask(seats);
    const inWindow = mode === "all" ? this.#inWindow : NO_FLOWS;
    const arrowsOf = this.#shaper(seats);
    this.#pointedAt = hover ? this.#hits.get(hover) : undefined;
    const [plain, selected, hovered] = [
      inWindow.flows,
      this.#selected.of(state.zone),
      this.#pointedAt ? [this.#pointedAt] : this.#hovered.of(hover?.zone),
    ].map(arrowsOf);
    this.#drawn = { plain, selected };

    context.save();
    context.beginPath();
    context.rect(0, areas[0].top, width, height);
    context.clip();
    const alpha = (plain.length > FEW_ARROWS ? 0.2 : 0.6) * (selected.length ? 0.55 : 1);
    drawArrows(context, plain, { color: theme.text, width: 1, alpha });
    drawArrows(context, [...selected, ...hovered], { color: theme.page, width: 3, alpha: 0.7 });
    drawArrows(context, selected, { color: theme.warn, width: 1.5, alpha: 1 });
    drawArrows(context, hovered, { color: theme.accent, width: 1.5, alpha: 1 });
    context.restore();
    if (inWindow.count > inWindow.flows.length) {
      const all = `${inWindow.exact ? "" : "about "}${count(inWindow.count)}`;
      const text = `${count(inWindow.flows.length)} of ${all} flows`;
      const x = width - widthOf(context, text) / 2 - theme.lane - 4;
      drawTag(this.#surface, text, { x, y: height - theme.lane * 0.7, color: theme.muted });
    }
  }

  /** @param {Map<number, Seat>} seats */
  #shaper(seats) {
    /** @type {Map<number, Piece[]>} */
    const pieces = new Map();
    /**
     * @param {Flow} flow
     * @param {End} end
     * @returns {Anchor | null}
     */
    const anchor = (flow, end) => {
      const [trackId, timeNs] = [flow[`${end}_track_id`], flow[`${end}_ns`]];
      const seat = seats.get(trackId);
      if (!seat) return null;
      const [{ row, top, height }, { area }] = [seat.placed, seat];
      let down = height / 2;
      if (row.laneTop) {
        if (!pieces.has(trackId)) pieces.set(trackId, this.#windows.pieces("zones", `${trackId}`));
        const lane = isFolded(row)
          ? 0
          : (row.arrivalLane?.((table, id) => this.#windows.pieces(table, id), timeNs) ??
            laneAt(pieces.get(trackId) ?? [], trackId, timeNs));
        down = Math.min(row.laneTop(lane), height - theme.lane - 2) + theme.lane / 2;
      }
      // One that is scrolled out of its area ends at the edge, not on another's row.
      const y = Math.min(Math.max(top + down, area.top), area.bottom);
      return { x: clampedX(timeNs), y };
    };
    return (/** @type {Flow[]} */ flows) =>
      flows.flatMap((flow) => arrowOf(flow, anchor(flow, "from"), anchor(flow, "to")) ?? []);
  }

  /** @param {Map<number, Seat>} seats */
  #ask(seats) {
    /** @type {Record<"tracks" | "above" | "below", number[]>} */
    const sides = { tracks: [], above: [], below: [] };
    for (const [trackId, { placed, area }] of seats) {
      const { top, height } = placed;
      const side = top + height <= area.top ? "above" : top >= area.bottom ? "below" : "tracks";
      sides[side].push(trackId);
    }
    const [start, end] = viewport.interval();
    this.#question = {
      start,
      end,
      tracks: sides.tracks.slice(0, 10 * MOST_OFF_SCREEN).join(),
      above: sides.above.slice(-MOST_OFF_SCREEN).join(),
      below: sides.below.slice(0, MOST_OFF_SCREEN).join(),
    };
    this.#send();
  }

  /** The server has one thread, and during a move the bars need it more. */
  #send() {
    if (this.#isResting) return;
    const sent = this.#question;
    this.#query.ask(sent);
    if (this.#query.isAnswered) return;
    this.#isResting = true;
    setBusy(this, true);
    setTimeout(() => {
      this.#isResting = false;
      if (this.#question !== sent) this.#send();
      setBusy(this, this.#isResting);
    }, ASK_EVERY_MS);
  }
}

/**
 * For each track its row, or the heading of its process if that is folded.
 * @param {Area[]} areas
 * @param {Row[]} rows
 */
function seatsOf(areas, rows) {
  /** @type {Map<Row | number, Seat>} by row, and by process */
  const listed = new Map();
  for (const area of areas) {
    for (const placed of area.placed) {
      const { row } = placed;
      listed.set(row.isHeading && isFolded(row) ? row.processId : row, { placed, area });
    }
  }
  /** @type {Map<number, Seat>} */
  const seats = new Map();
  for (const row of rows) {
    const seat = listed.get(row) ?? listed.get(row.processId);
    if (seat && row.trackId !== undefined && !seats.has(row.trackId)) seats.set(row.trackId, seat);
  }
  return seats;
}
