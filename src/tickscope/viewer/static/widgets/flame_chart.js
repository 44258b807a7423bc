/** One flame graph, widest boxes first. A double click zooms to a box. */

import { count, framePlace, isolated, percent, size } from "../core/format.js";
import { paintOfSite, theme } from "../core/theme.js";
import { amount } from "./sample_scope.js";
import { fitted, Surface, widthOf } from "./surface.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import {Fact} from "../core/dom.js" */
/** @import {Site, Sites} from "../core/types.js" */
/** @typedef {{paint: {fill: string, ink: string}, amount: string, facts: Fact[]}} Look */
/** @typedef {Record<"parent" | "site_id" | "total_ns" | "self_ns" | "count", number[]>} Graph */
/**
 * @typedef {{site: Site, parent: Box | null, children: Box[], path: string, depth: number,
 *   offset: number, total: number, self: number, count: number}} Box
 */

/**
 * @param {Graph} graph level by level, so the last box is the deepest
 * @param {Sites} sites
 */
function boxesOf(graph, sites) {
  /** @type {Box} */
  const root = {
    site: { id: -1, name: "all", color: 0x7d8799 },
    parent: null,
    children: [],
    path: "",
    depth: 0,
    offset: 0,
    total: 0,
    self: 0,
    count: 0,
  };
  const boxes = [root];
  graph.parent.forEach((number, index) => {
    const [parent, site] = [boxes[number + 1], sites[graph.site_id[index]]];
    const figures = {
      total: graph.total_ns[index],
      self: graph.self_ns[index],
      count: graph.count[index],
    };
    boxes.push({
      site,
      parent,
      children: [],
      path: `${parent.path}/${site.id}`,
      depth: parent.depth + 1,
      offset: 0,
      ...figures,
    });
    parent.children.push(boxes[index + 1]);
    if (parent === root) root.total += figures.total;
  });
  for (const box of boxes) {
    let { offset } = box;
    for (const child of box.children.sort((a, b) => b.total - a.total)) {
      child.offset = offset;
      offset += child.total;
    }
  }
  return boxes;
}

export class FlameChart {
  /** @type {Box[]} */
  #boxes = [];
  /** A path, so that the zoom outlasts new data. */
  #zoomedTo = "";
  #marks = { search: "", siteId: -1 };
  /** @type {string | undefined} only samples and allocations have one */
  #unit;
  #firstDepth;
  #surface;
  #look;

  /**
   * @param {string} label
   * @param {boolean} hasRoot
   * @param {(site: Site | null) => void} pick
   * @param {(site: Site) => Look} [look] for boxes that show something other than their width
   */
  constructor(label, hasRoot, pick, look) {
    this.#look = look;
    this.#firstDepth = hasRoot ? 0 : 1;
    this.#surface = new Surface(label, (context) => this.#draw(context), "flames");
    this.element = this.#surface.box;
    const { canvas } = this.#surface;
    canvas.onpointerleave = hideTooltip;
    canvas.onpointermove = (event) => this.#hover(event);
    canvas.onclick = (event) => {
      const box = this.#boxAt(event);
      pick(box?.parent ? box.site : null);
    };
    canvas.ondblclick = (event) => {
      this.#zoomedTo = this.#boxAt(event)?.path ?? "";
      this.#surface.redraw();
    };
  }

  /**
   * @param {Graph} graph
   * @param {Sites} sites
   * @param {string} [unit]
   */
  show(graph, sites, unit) {
    this.#unit = unit;
    this.#boxes = boxesOf(graph, sites);
    this.#fit();
  }

  /**
   * @param {string} search
   * @param {number} siteId
   */
  mark(search, siteId) {
    this.#marks = { search: search.toLowerCase(), siteId };
    this.#fit();
  }

  /** @param {number} value */
  #amount(value) {
    return this.#unit === "bytes" ? size(value) : amount(value, this.#unit);
  }

  #fit() {
    const lanes = (this.#boxes.at(-1)?.depth ?? 0) + 1 - this.#firstDepth;
    this.element.style.height = `${lanes * (theme.lane + 2)}px`;
    this.#surface.redraw();
  }

  /** Each box that can be seen, with its place. */
  *#visible() {
    const zoomed = this.#boxes.find((box) => box.path === this.#zoomedTo) ?? this.#boxes[0];
    const scale = this.#surface.width / (zoomed?.total || 1);
    for (const box of this.#boxes.slice(this.#firstDepth)) {
      const left = Math.max((box.offset - zoomed.offset) * scale, 0);
      const right = Math.min((box.offset + box.total - zoomed.offset) * scale, this.#surface.width);
      if (right - left >= 0.5)
        yield { box, left, right, top: (box.depth - this.#firstDepth) * (theme.lane + 2) };
    }
  }

  /** @param {MouseEvent} event */
  #boxAt(event) {
    const { x, y } = this.#surface.pointOf(event);
    for (const { box, left, right, top } of this.#visible()) {
      if (x >= left && x < right && y >= top && y < top + theme.lane + 2) return box;
    }
    return null;
  }

  /** @param {PointerEvent} event */
  #hover(event) {
    const box = this.#boxAt(event);
    if (!box) return hideTooltip();
    const share = percent(box.total / this.#boxes[0].total);
    const isSize = this.#unit === "bytes";
    const title = isSize ? "Size" : this.#unit === "count" ? "Seen" : "Time";
    showTooltip(
      {
        title: box.site.name,
        facts: this.#look?.(box.site).facts ?? [
          [title, `${this.#amount(box.total)} (${share})`],
          box.parent && ["Self", this.#amount(box.self)],
          !this.#unit && box.parent && ["Calls", count(box.count)],
          isSize && box.parent && ["Allocations", count(box.count)],
          ["Source", framePlace(box.site)],
        ],
      },
      event,
    );
  }

  /** @param {CanvasRenderingContext2D} context */
  #draw(context) {
    const { search, siteId } = this.#marks;
    for (const { box, left, right, top } of this.#visible()) {
      const look = this.#look?.(box.site);
      const [paint, width] = [
        look?.paint ?? paintOfSite(box.site),
        Math.max(right - left - 1, 0.5),
      ];
      context.globalAlpha = box.site.name.toLowerCase().includes(search) ? 1 : 0.25;
      context.fillStyle = paint.fill;
      context.fillRect(left, top, width, theme.lane + 1);
      if (box.parent && box.site.id === siteId) {
        context.strokeStyle = theme.text;
        context.strokeRect(left + 0.5, top + 0.5, width - 1, theme.lane);
      }
      if (width < 22) continue;
      const both = `${isolated(box.site.name)}  ${look?.amount ?? this.#amount(box.total)}`;
      context.fillStyle = paint.ink;
      const text =
        widthOf(context, both) < width - 8 ? both : fitted(context, box.site.name, width - 8);
      context.fillText(text, left + 4, top + theme.lane / 2 + 1);
    }
    context.globalAlpha = 1;
  }
}
