/** Lays out the rows that are in sight, and has them drawn. */

import { revealRow, rowEvents } from "../core/actions.js";
import { paletteSources } from "../core/commands.js";
import { element, setText } from "../core/dom.js";
import { chosenSet, seriesId } from "../core/frame_sets.js";
import { setting } from "../core/settings.js";
import { EVERYTHING, state, update, watch } from "../core/state.js";
import { theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { Surface } from "../widgets/surface.js";
import { hideTooltip, showTooltip } from "../widgets/tooltip.js";
import { addControls } from "./controls.js";
import { FlowArrows } from "./flow_arrows.js";
import { Labels } from "./gutter.js";
import { drawFrameEdges, drawOverlays } from "./overlays.js";
import { isFolded, Rows, toggleRow } from "./rows.js";
import { drawGrid, drawRuler, rulerHeight, ticks } from "./ruler.js";
import { Windows } from "./windows.js";

/** @import {Goal} from "../core/actions.js" */
/** @import {Process} from "../core/types.js" */
/** @import {Placed} from "./gutter.js" */
/** @import {Hit, Row, Scene, TrackKind} from "./rows.js" */
/** @import {Want} from "./windows.js" */

/** @typedef {{placed: Placed[], top: number, bottom: number, labels: Labels}} Area */

const MOST_PINNED_SHARE = 0.7;
const FEW_PROCESSES = 4;
/** What a row is scrolled to shows with this many lanes, as far as the row has them. */
const LANES_OF_GOAL = 4;

/**
 * @param {Row[]} rows
 * @param {number} top
 */
function stack(rows, top) {
  let next = top;
  return rows.map((row) => {
    const placed = { row, top: next, height: row.height(isFolded(row)) };
    next += placed.height;
    return placed;
  });
}

/** @param {Placed[]} placed */
const heightOf = (placed) => placed.reduce((sum, each) => sum + each.height, 0);

/**
 * @param {Area} area
 * @param {number} margin
 */
const inSight = (area, margin = 0) =>
  area.placed.filter(
    ({ top, height }) => top + height > area.top - margin && top < area.bottom + margin,
  );

export class Timeline {
  surface = new Surface("Timeline", (context) => this.#draw(context));
  /** @type {{x: number, y: number, clientX: number, clientY: number, isDown: boolean} | null} */
  pointer = null;
  #windows = new Windows(viewport, this.surface.redraw);
  #arrows = new FlowArrows(this.surface, this.#windows);
  #rows;
  /** @type {Area} */
  #pinned = { placed: [], top: 0, bottom: 0, labels: new Labels() };
  /** @type {Area} */
  #scrolling = { placed: [], top: 0, bottom: 0, labels: new Labels() };
  #mostScroll = 0;
  /** @type {Goal | null} */
  #goal = null;
  /** The process last gone to, which stays in the list. */
  #visitedId = 0;
  #calmPictures = 0;
  #origin = element("div", "ruler-origin");
  #extent = element("div");
  #scroller = element("div", "row-scroller", this.#extent);
  #scrollerAt = 0;

  /** @param {TrackKind[]} kinds */
  constructor(kinds) {
    this.#rows = new Rows(kinds);
    const gutter = element(
      "div",
      "gutter",
      this.#origin,
      this.#pinned.labels.element,
      this.#scrolling.labels.element,
    );
    this.element = element("div", "timeline", gutter, this.surface.box, this.#scroller);
    watch(["overview", "filter", "showsIdle", "toggled", "pinned", "hidden", "moves", "look"], () =>
      this.#rows.arrange(),
    );
    watch(EVERYTHING, this.surface.redraw);
    viewport.listeners.push(this.surface.redraw);
    rowEvents.addEventListener("reveal", (event) =>
      this.#reveal(/** @type {CustomEvent} */ (event).detail),
    );
    paletteSources.push(() =>
      this.#rows.all.map((row) => ({ title: `Go to ${row.name}`, run: () => revealRow(row.key) })),
    );
    this.#scroller.onscroll = () => {
      if (Math.abs(this.#scroller.scrollTop - this.#scrollerAt) >= 1)
        update({ scroll: Math.round(this.#scroller.scrollTop) });
    };
    this.surface.canvas.onpointermove = (event) => {
      this.pointer = {
        ...this.surface.pointOf(event),
        clientX: event.clientX,
        clientY: event.clientY,
        isDown: event.buttons > 0,
      };
      this.surface.redraw();
    };
    this.surface.canvas.onpointerleave = () => {
      this.pointer = null;
      hideTooltip();
      this.surface.redraw();
    };
    addControls(this);
  }

  /** @param {number} pixels */
  scrollBy(pixels) {
    if (pixels) this.#goal = null;
    this.#scrollTo(Math.min(state.scroll, this.#mostScroll) + pixels);
  }

  /** @param {{x: number, y: number}} point */
  hitAt({ x, y }) {
    const area = [this.#pinned, this.#scrolling].find(({ top, bottom }) => y >= top && y < bottom);
    const placed = area?.placed.find(({ top, height }) => y >= top && y < top + height);
    const under = placed?.row.hit(this.#scene(placed, null), x, y) ?? null;
    return area ? this.#arrows.hit({ x, y }, under) : null;
  }

  /**
   * @param {number} top
   * @param {number} bottom
   */
  tracksBetween(top, bottom) {
    const placed = [this.#pinned, this.#scrolling].flatMap((area) =>
      top < area.bottom && bottom >= area.top
        ? inSight({
            ...area,
            top: Math.max(top, area.top),
            bottom: Math.min(bottom + 1, area.bottom),
          })
        : [],
    );
    return placed.flatMap(({ row }) => row.trackId ?? []);
  }

  /** @param {Goal} goal */
  #reveal(goal) {
    const row = this.#rows.all.find(({ key }) => key === goal.key);
    this.#rows.uncover(goal.key);
    this.#visitedId = row?.processId ?? 0;
    if (row && goal.lane && isFolded(row)) toggleRow("toggled", row.key);
    if (goal.lane >= Number(setting("depth"))) {
      update({
        failure: `That zone is ${goal.lane + 1} levels deep. Settings can show more levels.`,
      });
    }
    [this.#goal, this.#calmPictures] = [goal, 0];
    this.surface.redraw();
  }

  /** Rows change their height as their spans arrive, so this goes on until all has settled. */
  #approachGoal() {
    const [goal, { placed, top, bottom }] = [this.#goal, this.#scrolling];
    const found = placed.find(({ row }) => row.key === goal?.key);
    if (!goal || !found) return;
    const y = found.top + Math.min(found.row.laneTop?.(goal.lane) ?? 0, found.height - theme.lane);
    const until = Math.min(y + LANES_OF_GOAL * theme.lane, found.top + found.height);
    let move = y < top || until > bottom ? y - (top + bottom) / 2 : 0;
    if (goal.isWhole && found.height <= bottom - top)
      move = Math.min(Math.max(move, found.top + found.height - bottom), found.top - top);
    if (move) {
      this.#scrollTo(Math.min(state.scroll, this.#mostScroll) + move);
      this.#layOut();
    }
    if (this.#windows.isLoading || viewport.isMoving) this.#calmPictures = 0;
    if (++this.#calmPictures > 3 || state.status.live) this.#goal = null;
    else this.surface.redraw();
  }

  /** @param {number} pixels */
  #scrollTo(pixels) {
    update({ scroll: Math.round(Math.min(Math.max(pixels, 0), this.#mostScroll)) });
  }

  /**
   * Workers come and go, and those of other times would stand between the ones that matter.
   * @param {Row[]} rows
   */
  #ofLiving(rows) {
    const { processes } = state.overview;
    if (processes.length <= FEW_PROCESSES) return rows;
    const isAbsent = (/** @type {Process} */ { id, start_ns, end_ns }) =>
      id !== this.#visitedId &&
      (viewport.x(start_ns) > viewport.width || (end_ns !== null && viewport.x(end_ns) < 0));
    const absent = new Set(
      processes
        .slice(1)
        .filter(isAbsent)
        .map(({ id }) => id),
    );
    const living = absent.size ? rows.filter((row) => !absent.has(row.processId)) : rows;
    return living.length ? living : rows; // a filter may ask for just the others
  }

  #layOut() {
    const [pinned, scrolling, { height }] = [this.#pinned, this.#scrolling, this.surface];
    pinned.top = rulerHeight();
    pinned.placed = stack(this.#rows.pinned, pinned.top);
    pinned.bottom =
      pinned.top + Math.min(heightOf(pinned.placed), Math.round(height * MOST_PINNED_SHARE));
    Object.assign(scrolling, {
      top: pinned.bottom,
      bottom: height,
      placed: stack(this.#ofLiving(this.#rows.scrolling), pinned.bottom),
    });
    this.#mostScroll = Math.max(heightOf(scrolling.placed) - (height - scrolling.top), 0);
    for (const placed of scrolling.placed) placed.top -= Math.min(state.scroll, this.#mostScroll);
  }

  /**
   * @param {Placed} placed
   * @param {Hit | null} hover
   * @returns {Scene}
   */
  #scene({ row, top, height }, hover) {
    const { context, redraw } = this.surface;
    return {
      context,
      top,
      height,
      hover,
      redraw,
      isFolded: isFolded(row),
      pieces: (table, id) => this.#windows.pieces(table, id),
    };
  }

  #askForSpans() {
    const set = chosenSet();
    /** @type {Want[]} */
    const frames = set ? [["frames", seriesId(set)]] : [];
    /** @param {number} margin */
    const wants = (margin) => [
      ...frames,
      ...[...inSight(this.#pinned), ...inSight(this.#scrolling, margin)].flatMap(
        ({ row }) => row.wants,
      ),
    ];
    this.#windows.want(wants(0), wants(state.following ? 0 : this.surface.height / 2));
  }

  /** @param {string} origin */
  #showAround(origin) {
    setText(this.#origin, origin);
    this.#origin.style.height = `${rulerHeight()}px`;
    this.#pinned.labels.element.style.height = `${this.#pinned.bottom - this.#pinned.top}px`;
    for (const area of [this.#pinned, this.#scrolling]) {
      area.labels.show(inSight(area).map((placed) => ({ ...placed, top: placed.top - area.top })));
    }
    this.#extent.style.height = `${this.surface.height + this.#mostScroll}px`;
    const scroll = Math.min(state.scroll, this.#mostScroll);
    if (scroll !== this.#scrollerAt) this.#scroller.scrollTop = this.#scrollerAt = scroll;
  }

  /** @param {CanvasRenderingContext2D} context */
  #draw(context) {
    const [{ width, height }, { pointer }] = [this.surface, this];
    viewport.width = width;
    this.#layOut();
    this.#askForSpans();
    this.#approachGoal();
    const { marks, origin } = ticks();
    const hover = pointer && !pointer.isDown ? this.hitAt(pointer) : null;

    if (!drawFrameEdges(this.surface, this.#windows)) drawGrid(context, marks, 0, height);
    for (const area of [this.#pinned, this.#scrolling]) {
      context.save();
      context.beginPath();
      context.rect(0, area.top, width, area.bottom - area.top);
      context.clip();
      for (const placed of inSight(area)) {
        if (chosenSet() && chosenSet()?.process_id !== placed.row.processId) {
          // The frames of one process say nothing about another.
          context.fillStyle = theme.page;
          context.fillRect(0, placed.top, width, placed.height);
          drawGrid(context, marks, placed.top, placed.height);
        }
        context.fillStyle = area === this.#pinned ? theme.line : theme.grid;
        context.fillRect(0, placed.top + placed.height - 1, width, 1);
        placed.row.draw(this.#scene(placed, hover));
      }
      context.restore();
    }
    if (!this.#rows.scrolling.length && !this.#rows.pinned.length) {
      context.fillStyle = theme.muted;
      const reason = this.#rows.all.length
        ? "No row is shown. Change the filter, or show hidden rows."
        : "Nothing has been recorded.";
      context.fillText(reason, 16, rulerHeight() + 24);
    }
    this.#arrows.draw([this.#pinned, this.#scrolling], this.#rows.all, hover);
    drawRuler(context, marks);
    drawOverlays(this.surface, pointer?.x ?? null);
    this.#showAround(origin);
    if (pointer && hover) showTooltip(hover.tip, pointer);
    else if (pointer) hideTooltip();
  }
}

/** @param {TrackKind[]} kinds */
export const createTimeline = (kinds) => new Timeline(kinds).element;
