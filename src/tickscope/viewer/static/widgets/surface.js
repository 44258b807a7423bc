/** A canvas that fills its box, is sharp on any display, and draws at most once a frame. */

import { oncePerFrame } from "../core/busy.js";
import { element } from "../core/dom.js";
import { watch } from "../core/state.js";
import { theme } from "../core/theme.js";

export class Surface {
  canvas = element("canvas");
  context = /** @type {CanvasRenderingContext2D} */ (
    this.canvas.getContext("2d", { alpha: false })
  );
  width = 0;
  height = 0;
  #ratio = 0;

  /**
   * @param {string} label
   * @param {(context: CanvasRenderingContext2D) => void} draw
   * @param {string} className
   */
  constructor(label, draw, className = "") {
    Object.assign(this.canvas, { role: "img", ariaLabel: label });
    this.box = element("div", `canvas-box ${className}`, this.canvas);
    const paint = () => {
      if (!this.width || !this.height) return;
      if (this.#ratio !== devicePixelRatio) this.#resize();
      this.context.setTransform(this.#ratio, 0, 0, this.#ratio, 0, 0);
      this.context.fillStyle = theme.page;
      this.context.fillRect(0, 0, this.width + 1, this.height + 1);
      Object.assign(this.context, { font: theme.font, textBaseline: "middle", textAlign: "left" });
      draw(this.context);
    };
    this.redraw = oncePerFrame(paint);
    new ResizeObserver(() => {
      this.#resize();
      paint(); // now, since resizing has blanked it
    }).observe(this.box);
    watch(["look"], this.redraw);
  }

  #resize() {
    [this.width, this.height, this.#ratio] = [
      this.box.clientWidth,
      this.box.clientHeight,
      devicePixelRatio,
    ];
    this.canvas.width = Math.ceil(this.width * this.#ratio);
    this.canvas.height = Math.ceil(this.height * this.#ratio);
    this.canvas.style.width = `${this.canvas.width / this.#ratio}px`;
    this.canvas.style.height = `${this.canvas.height / this.#ratio}px`;
  }

  /** @param {MouseEvent} event */
  pointOf(event) {
    const box = this.canvas.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top };
  }
}

/** @type {Map<string, number>} */
const widths = new Map();
watch(["look"], () => widths.clear());

/**
 * In `theme.font`, which must be the context's.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 */
export function widthOf(context, text) {
  let width = widths.get(text);
  if (width === undefined) {
    if (widths.size > 20000) widths.clear();
    width = context.measureText(text).width;
    widths.set(text, width);
  }
  return width;
}

/**
 * As much of the text as fits.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} room
 */
export function fitted(context, text, room) {
  const width = widthOf(context, text);
  if (width <= room) return text;
  let length = Math.floor((text.length * room) / width);
  while (length > 1 && widthOf(context, `${text.slice(0, length)}…`) > room)
    length -= Math.ceil(length / 16);
  return length > 1 ? `${text.slice(0, length)}…` : "";
}

/**
 * A line of text on a plate, kept inside the canvas.
 * @param {Surface} surface
 * @param {string} text
 * @param {{x: number, y: number, color: string}} centre
 */
export function drawTag({ context, width }, text, { x, y, color }) {
  const [plateWidth, plateHeight] = [widthOf(context, text) + 10, theme.lane - 2];
  const left = Math.max(0, Math.min(x - plateWidth / 2, width - plateWidth));
  context.fillStyle = color;
  context.beginPath();
  context.roundRect(left, y - plateHeight / 2, plateWidth, plateHeight, 3);
  context.fill();
  context.fillStyle = theme.page;
  context.fillText(text, left + 5, y + 0.5);
}

/**
 * The highest and the lowest value of a graph, in its left corners.
 * @param {CanvasRenderingContext2D} context
 * @param {string[]} texts
 * @param {number} top
 * @param {number} height
 */
export function drawLimits(context, texts, top, height) {
  for (const [index, text] of texts.entries()) {
    const middle = index ? top + height - 9 : top + 9;
    context.fillStyle = theme.shade;
    context.fillRect(0, middle - 7, widthOf(context, text) + 8, 14);
    context.fillStyle = theme.muted;
    context.fillText(text, 4, middle);
  }
}
