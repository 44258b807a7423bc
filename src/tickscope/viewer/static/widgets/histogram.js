/** A histogram of durations, on which a band can be dragged. */

import { button, element, facts, followDrag } from "../core/dom.js";
import { count, duration, roundDuration, shortCount } from "../core/format.js";
import { option, setOptions } from "../core/state.js";
import { theme } from "../core/theme.js";
import { Surface, widthOf } from "./surface.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import {Fact} from "../core/dom.js" */
/** @import {Bins, Figures, Interval} from "../core/types.js" */

const SIDE = 42;
const BAR = 7;

/**
 * @param {Figures} figures
 * @param {Fact[]} first
 */
export function figuresOf(figures, ...first) {
  /** @type {[string, keyof Figures][]} */
  const times = [
    ["Mean", "mean_ns"],
    ["σ", "std_ns"],
    ["Min", "min_ns"],
    ["Median", "p50_ns"],
    ["p90", "p90_ns"],
    ["p99", "p99_ns"],
    ["Max", "max_ns"],
  ];
  const made = facts(
    [...first, ...times.map(([name, key]) => /** @type {Fact} */ ([name, duration(figures[key])]))],
    "figures",
  );
  return Object.assign(made, { title: "Percentiles are within 1%." });
}

export class Histogram {
  /** @type {{bins: Bins, figures: Figures} | null} */
  #data = null;
  /** @type {Interval | null} */
  #band = null;
  /** @type {number[]} */
  #bars = [];
  #colorOf;
  #surface = new Surface("Histogram", (context) => this.#draw(context), "histogram");
  element = this.#surface.box;
  #logTime = button("Log time", () => setOptions({ linearTime: option("linearTime") ? "" : "1" }));
  #logCounts = button("Log counts", () =>
    setOptions({ linearCounts: option("linearCounts") ? "" : "1" }),
  );
  controls = element("div", "group", this.#logTime, this.#logCounts);

  /** @param {{colorOf?: (durNs: number) => string, onBand?: (band: Interval | null) => void}} hooks */
  constructor({ colorOf = () => theme.accent, onBand }) {
    this.#colorOf = colorOf;
    const { canvas } = this.#surface;
    canvas.onpointerleave = hideTooltip;
    canvas.onpointermove = (event) => this.#hover(event);
    canvas.onpointerdown = (press) => {
      if (!onBand || !this.#data) return;
      /** @param {PointerEvent} event @returns {Interval} */
      const bandTo = (event) => {
        const xs = [press, event].map((each) => this.#surface.pointOf(each).x);
        return [
          Math.max(Math.floor(this.#timeAt(Math.min(...xs))), 0),
          Math.max(Math.ceil(this.#timeAt(Math.max(...xs))), 0),
        ];
      };
      followDrag(
        press,
        (event) => onBand(bandTo(event)),
        (event, wasDrag) => onBand(wasDrag ? bandTo(event) : null),
      );
    };
  }

  /**
   * @param {Bins} bins
   * @param {Figures | null} figures
   */
  show(bins, figures) {
    this.#data = figures && { bins, figures };
    this.#surface.redraw();
  }

  /** @param {Interval | null} band */
  update(band) {
    this.#band = band;
    this.#logTime.ariaPressed = String(!option("linearTime"));
    this.#logCounts.ariaPressed = String(!option("linearCounts"));
    this.#surface.redraw();
  }

  /** Both ends of the axis, in its own measure. It is never narrower than the bins are exact. */
  #axis() {
    const { min_ns = 0, max_ns = 0 } = this.#data?.figures ?? {};
    const pad = Math.max(0, (min_ns * 0.2 - (max_ns - min_ns)) / 2);
    const ends = [min_ns - pad, max_ns + pad + 1];
    return option("linearTime") ? ends : ends.map(Math.log1p);
  }

  /** @param {number} ns */
  #x(ns) {
    const [low, high] = this.#axis();
    return (
      SIDE +
      (((option("linearTime") ? ns : Math.log1p(ns)) - low) / (high - low)) *
        (this.#surface.width - 2 * SIDE)
    );
  }

  /** @param {number} x */
  #timeAt(x) {
    const [low, high] = this.#axis();
    const value = low + ((x - SIDE) / (this.#surface.width - 2 * SIDE)) * (high - low);
    return Math.min(option("linearTime") ? value : Math.expm1(value), Number.MAX_SAFE_INTEGER);
  }

  /** @param {number} x */
  #barAt(x) {
    return Math.floor((x - SIDE) / BAR);
  }

  /** @param {PointerEvent} event */
  #hover(event) {
    const bar = this.#barAt(this.#surface.pointOf(event).x);
    if (!this.#bars[bar]) return hideTooltip();
    const [from, to] = [bar, bar + 1].map((each) => duration(this.#timeAt(SIDE + each * BAR)));
    showTooltip(
      { title: `About ${from} to ${to}`, facts: [["Count", count(this.#bars[bar])]] },
      event,
    );
  }

  /** @param {CanvasRenderingContext2D} context */
  #draw(context) {
    this.#bars = [];
    if (!this.#data) return;
    const [{ bins, figures }, { width, height }] = [this.#data, this.#surface];
    const [top, floor] = [theme.lane + 2, height - theme.lane - 2];
    bins.counts.forEach((number, index) => {
      // A bin that is wider than a bar is shared out, or there would be false gaps.
      const ends = [
        Math.max(bins.lowest[index], figures.min_ns),
        Math.min(bins.highest[index], figures.max_ns),
      ];
      const [first, last] = ends.map((ns) => Math.max(this.#barAt(this.#x(ns)), 0));
      const shares = Math.max(Math.min(last - first + 1, number), 1);
      for (let share = 0; share < shares; share++) {
        const bar = first + Math.floor(((share + 0.5) * (last - first + 1)) / shares);
        this.#bars[bar] = (this.#bars[bar] ?? 0) + Math.floor((number + share) / shares);
      }
    });
    this.#drawAxis(context, top, floor);
    const measure = option("linearCounts") ? Number : Math.log1p;
    const most = Math.max(...this.#bars.filter(Boolean));
    const tallest = measure(most);
    this.#drawCounts(
      context,
      most,
      (number) => floor - (measure(number) / tallest) * (floor - top),
    );
    this.#bars.forEach((number, bar) => {
      const tall = Math.max((measure(number) / tallest) * (floor - top), 2);
      context.fillStyle = this.#colorOf(this.#timeAt(SIDE + (bar + 0.5) * BAR));
      context.fillRect(SIDE + bar * BAR, floor - tall, BAR - 1, tall);
    });
    if (this.#band) {
      const [left, right] = this.#band.map((ns) => Math.min(Math.max(this.#x(ns), 0), width));
      context.fillStyle = theme.shade;
      context.fillRect(0, top, left, floor - top);
      context.fillRect(right, top, width - right, floor - top);
      context.fillStyle = theme["accent-wash"];
      context.fillRect(left, top, right - left, floor - top);
    }
    context.fillStyle = theme.text;
    let taken = 0;
    const marks = Object.entries({
      median: figures.p50_ns,
      p90: figures.p90_ns,
      p99: figures.p99_ns,
    });
    marks.forEach(([name, ns], index) => {
      const [x, room] = [Math.round(this.#x(ns)), widthOf(context, name)];
      const forTheRest = (marks.length - 1 - index) * (widthOf(context, "p99") + 6);
      const left = Math.min(Math.max(x - room / 2, taken), width - room - forTheRest - 2);
      for (let y = top - 4; y < floor; y += 5) context.fillRect(x, y, 1, 2);
      context.fillText(name, left, top / 2 - 1);
      taken = left + room + 6;
    });
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} most
   * @param {(number: number) => number} yOf
   */
  #drawCounts(context, most, yOf) {
    let taken = -Infinity;
    for (let number = 10 ** Math.floor(Math.log10(most)); number >= 1; number /= 10) {
      const [y, text] = [Math.round(yOf(number)), shortCount(number).replace(/\.0+/, "")];
      if (y < taken || y > yOf(0) - 6) continue;
      context.fillStyle = theme.grid;
      context.fillRect(SIDE - 3, y, this.#surface.width, 1);
      context.fillStyle = theme.muted;
      context.fillText(text, SIDE - 7 - widthOf(context, text), y);
      taken = y + theme.lane;
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} top
   * @param {number} floor
   */
  #drawAxis(context, top, floor) {
    const { width } = this.#surface;
    const [low, high] = [Math.max(this.#timeAt(0), 0), this.#timeAt(width)];
    const step = 10 ** Math.max(Math.floor(Math.log10((high - low) / 2)), 0);
    const isEven = option("linearTime") || high < low * 8;
    const ticks = isEven
      ? Array.from({ length: 21 }, (_, index) => (Math.ceil(low / step) + index) * step)
      : Array.from(
          { length: 48 },
          (_, index) => [1, 2, 5][index % 3] * 10 ** Math.floor(index / 3),
        );
    let taken = 0;
    for (const ns of ticks) {
      const [x, text] = [Math.round(this.#x(ns)), ns < 60e9 ? roundDuration(ns) : duration(ns)];
      const room = widthOf(context, text);
      if (x - room / 2 < taken || x + room / 2 > width) continue;
      context.fillStyle = theme.grid;
      context.fillRect(x, top, 1, floor - top + 3);
      context.fillStyle = theme.muted;
      context.fillText(text, x - room / 2, floor + theme.lane / 2 + 2);
      taken = x + room / 2 + 24;
    }
    context.fillStyle = theme.line;
    context.fillRect(0, floor, width, 1);
  }
}
