/** The frames of the chosen set as bars over time. It is also the map of where the timeline is. */

import { centreOn, showInterval } from "../core/actions.js";
import { Query } from "../core/api.js";
import { element, followDrag, setText } from "../core/dom.js";
import { count, counted, duration, moment, plotValue } from "../core/format.js";
import { budgetOf, chosenSet, colorOfFrame, goToFrame, seriesId } from "../core/frame_sets.js";
import { withPreview } from "../core/images.js";
import { isPlaybackShown } from "../core/playback.js";
import { state, watch } from "../core/state.js";
import { theme } from "../core/theme.js";
import { Viewport, viewport, wholeTrace } from "../core/viewport.js";
import { Surface } from "../widgets/surface.js";
import { hideTooltip, showTooltip } from "../widgets/tooltip.js";
import { readWheel } from "./wheel.js";
import { Windows } from "./windows.js";

/** @import {Frame, Interval} from "../core/types.js" */
/** @import {Tip} from "../widgets/tooltip.js" */

/** Bars are cut at this many budgets, so that one stall does not flatten the rest. */
const TALLEST = 4;
const REACH = 4;

class FrameGraph {
  #view = new Viewport();
  /** Until it is zoomed, it shows all of a trace, however that grows. */
  #showsAll = true;
  #surface = new Surface("Frame graph", (context) => this.#draw(context));
  #windows = new Windows(this.#view, this.#surface.redraw);
  #legend = [
    element("div"),
    element("div", "muted"),
    element("div", "muted"),
    element("div", "muted"),
  ];
  element = element(
    "div",
    "frame-graph",
    element("div", "frame-legend", ...this.#legend),
    this.#surface.box,
  );
  /** @type {Interval | null} */
  #dragged = null;
  /** @type {PointerEvent | null} */
  #pointer = null;
  /** @type {Map<number, number>} the time of the found zone, by the start of its frame */
  #zoneTimes = new Map();
  #zoneQuery = new Query(
    "zone-in-frames",
    (/** @type {{start_ns: number[], total_ns: number[]}} */ found) => {
      this.#zoneTimes = new Map(
        found.start_ns.map((start, index) => [start, found.total_ns[index]]),
      );
      this.#surface.redraw();
    },
  );
  #zoneAsked = "";

  constructor() {
    const { canvas, redraw } = this.#surface;
    watch(
      [
        "overview",
        "status",
        "frameSet",
        "budget",
        "range",
        "find",
        "panel",
        "connected",
        "playhead",
      ],
      redraw,
    );
    viewport.listeners.push(redraw);
    canvas.onpointerleave = () => {
      this.#pointer = null;
      hideTooltip();
    };
    canvas.onpointermove = (event) => this.#hover(event);
    canvas.onpointerdown = (press) => this.#press(press);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    event.preventDefault();
    const [wheel, [start, end]] = [readWheel(event), wholeTrace()];
    this.#view.zoom(wheel.zoom * Math.exp(wheel.dy / 200), this.#surface.pointOf(event).x);
    this.#view.pan(wheel.dx);
    this.#showsAll = this.#view.span >= end - start;
    this.#surface.redraw();
  }

  /** @param {PointerEvent} press */
  #press(press) {
    const { x } = this.#surface.pointOf(press);
    const [anchor, frame] = [this.#view.timeAt(x), this.#barAt(x)?.frame];
    let last = press;
    /** @param {PointerEvent} event */
    const move = (event) => {
      const time = this.#view.timeAt(this.#surface.pointOf(event).x);
      if (press.button) this.#view.pan(last.clientX - event.clientX);
      else this.#dragged = [Math.min(anchor, time), Math.max(anchor, time)];
      last = event;
      this.#surface.redraw();
    };
    followDrag(press, move, (_, wasDrag) => {
      if (this.#dragged) showInterval(this.#dragged, 0);
      else if (!wasDrag && frame) goToFrame(frame);
      else if (!wasDrag) centreOn(anchor);
      this.#dragged = null;
    });
  }

  /** Where frames are too many to tell apart, a bar is the slowest of them. */
  *#bars() {
    const set = chosenSet();
    for (const { spans, from, to, left, right } of set
      ? this.#windows.pieces("frames", seriesId(set))
      : []) {
      for (let index = from; index < to; index++) {
        const [x0, x1] = [this.#view.x(spans.start_ns[index]), this.#view.x(spans.end_ns[index])];
        if (x1 < left || x0 > right) continue;
        /** @type {Frame} */
        const frame = {
          index: spans.id[index],
          start_ns: spans.peak_ns[index],
          dur_ns: spans.high[index],
        };
        const start = Math.round(Math.max(x0, left));
        const end = Math.max(Math.round(Math.min(x1, right)), start + 1);
        yield { frame, start, end, number: spans.count[index], total: spans.total[index] };
      }
    }
  }

  /**
   * A thin spike is hard to hit, so among narrow bars the slowest nearby wins.
   * @param {number} x
   */
  #barAt(x) {
    const near = [...this.#bars()].filter(
      ({ start, end }) => x >= start - REACH && x < end + REACH,
    );
    const wide = near.find(({ start, end }) => x >= start && x < end && end - start > REACH);
    return wide ?? near.sort((a, b) => b.frame.dur_ns - a.frame.dur_ns).at(0);
  }

  /** @param {PointerEvent} event */
  #hover(event) {
    const bar = event.buttons ? null : this.#barAt(this.#surface.pointOf(event).x);
    const set = chosenSet();
    this.#pointer = event;
    if (!bar || !set) return hideTooltip();
    const [{ frame, number, total }, zoneNs] = [bar, this.#zoneTimes.get(bar.frame.start_ns)];
    /** @type {Tip} */
    const tip = {
      title: `Frame ${count(frame.index)}`,
      facts: [
        [
          "Time",
          `${duration(frame.dur_ns)} (${plotValue(Number((1e9 / frame.dur_ns).toPrecision(3)), "")} fps)`,
        ],
        zoneNs !== undefined && ["Found zone", duration(zoneNs)],
        ["Start", moment(frame.start_ns)],
        number > 1 && [
          "Slowest of",
          `${count(number)}, with a mean of ${duration(total / number)}`,
        ],
      ],
    };
    const again = () => this.#pointer && this.#hover(this.#pointer);
    showTooltip(withPreview(tip, set, frame, again), event);
  }

  #askForZoneTimes() {
    const set = chosenSet();
    const isWanted = set && state.panel === "find" && state.find !== null;
    const subject = isWanted ? `${seriesId(set)} ${state.find}` : "";
    if (subject !== this.#zoneAsked) this.#zoneTimes = new Map();
    this.#zoneAsked = subject;
    // Rounded, so that the question stays the same while a live trace grows a little.
    const unit = 2 ** Math.max(Math.floor(Math.log2(this.#view.span / 8)), 0);
    const [start, end] = this.#view
      .interval()
      .map((ns, side) => (Math.floor(ns / unit) + side) * unit);
    this.#zoneQuery.ask(isWanted ? { set: seriesId(set), site: state.find, start, end } : null);
  }

  /** @param {CanvasRenderingContext2D} context */
  #draw(context) {
    const [{ width, height }, [start, end], set] = [this.#surface, wholeTrace(), chosenSet()];
    this.#view.width = width;
    if (this.#showsAll) this.#view.jump(start, end - start);
    this.element.classList.toggle("bare", !set);
    this.#windows.want(set ? [["frames", seriesId(set)]] : []);
    this.#askForZoneTimes();
    const lines = set
      ? [
          counted(set.count, "frame"),
          `mean ${duration(set.total / set.count)}`,
          `slowest ${duration(set.high)}`,
          `budget ${duration(budgetOf(set))}`,
        ]
      : ["No frames are marked"];
    this.#legend.forEach((line, index) => {
      setText(line, lines[index] ?? "");
    });

    if (set) this.#drawBars(context, budgetOf(set));
    /** @param {Interval} interval */
    const pixels = (interval) =>
      interval.map((ns) => Math.round(Math.min(Math.max(this.#view.x(ns), -2), width + 2)));
    const [left, right] = pixels(this.#dragged ?? viewport.interval());
    if (left > 0 || right < width) {
      context.fillStyle = theme["accent-wash"];
      context.fillRect(left, 0, right - left, height);
      context.strokeStyle = theme.accent;
      context.strokeRect(left - 0.5, 0.5, Math.max(right - left, 1) + 1, height - 1);
    }
    if (state.range) {
      const [from, to] = pixels(state.range);
      context.fillStyle = theme.accent;
      context.fillRect(from, 0, Math.max(to - from, 2), 3);
    }
    if (isPlaybackShown()) {
      context.fillStyle = theme.text;
      context.fillRect(Math.round(this.#view.x(state.playhead)), 0, 1, height);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} budget
   */
  #drawBars(context, budget) {
    const [{ width, height }, bars] = [this.#surface, [...this.#bars()]];
    const slowest = bars.reduce((most, { frame }) => Math.max(most, frame.dur_ns), 0);
    const ceiling = Math.min(
      Math.max(slowest, budget * 1.3),
      slowest * 2 || budget,
      budget * TALLEST,
    );
    /** @param {number} ns */
    const tall = (ns) => Math.min(Math.round((ns / ceiling) * (height - 6)), height);
    for (const { frame, start, end } of bars) {
      const [wide, zoneNs] = [
        end - start - (end - start > 3 ? 1 : 0),
        this.#zoneTimes.get(frame.start_ns),
      ];
      const color = colorOfFrame(frame.dur_ns, budget);
      context.globalAlpha = this.#zoneTimes.size ? 0.4 : color === theme.good ? 0.7 : 1;
      context.fillStyle = color;
      context.fillRect(start, height, wide, -Math.max(tall(frame.dur_ns), 1));
      context.globalAlpha = 1;
      context.fillStyle = theme.accent;
      if (zoneNs) context.fillRect(start, height, wide, -Math.max(tall(zoneNs), 1));
    }
    context.fillStyle = theme.muted;
    for (let x = 0; x < width; x += 8) context.fillRect(x, height - tall(budget) - 1, 4, 1);
  }
}

export const createFrameGraph = () => new FrameGraph().element;
