/** A table whose rows are reused, so that a click still lands while the data is live. */

import { element, fill, setText, swatch } from "../core/dom.js";
import { UNNAMED } from "../core/format.js";
import { paintOfSite } from "../core/theme.js";

/** @import {Child} from "../core/dom.js" */
/** @import {Site} from "../core/types.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {number} [width] in rem; those without share the rest
 * @property {string} [className]
 * @property {string} [order] the name by which it sorts
 * @property {string} [hint]
 */

/** @template Row */
export class Table {
  #body = element("tbody");
  #empty = element("p", "empty");
  /** @type {Row[]} */
  rows = [];
  #columns;
  #heads;
  #pick;

  /**
   * @param {string} label
   * @param {Column<Row>[]} columns
   * @param {{pick?: (row: Row) => void, sort?: (order: string) => void}} reactions
   */
  constructor(label, columns, { pick, sort } = {}) {
    this.#columns = columns;
    this.#pick = pick;
    this.#heads = columns.map(({ title, width, className = "", order, hint = "" }) => {
      const head = element(
        "th",
        { className, title: hint, onclick: () => order && sort?.(order) },
        title,
      );
      if (width) head.style.width = `${width}rem`;
      return head;
    });
    const table = element(
      "table",
      { ariaLabel: label },
      element("thead", {}, element("tr", {}, ...this.#heads)),
      this.#body,
    );
    table.style.minWidth = `${columns.reduce((sum, column) => sum + (column.width ?? 9), 0)}rem`;
    this.element = element("div", "scrolls", table, this.#empty);
  }

  /**
   * @param {Row[]} rows
   * @param {string} ifEmpty
   */
  show(rows, ifEmpty = "") {
    this.rows = rows;
    while (this.#body.rows.length > rows.length) this.#body.deleteRow(-1);
    while (this.#body.rows.length < rows.length)
      this.#body.append(this.#newLine(this.#body.rows.length));
    [...this.#body.rows].forEach((line, index) => {
      this.#columns.forEach((column, place) => {
        const [cell, content] = [line.cells[place], column.cell(rows[index])];
        if (!(content instanceof Node)) setText(cell, content || "");
        else if (!content.isEqualNode(cell.firstChild)) fill(cell, content);
        else if (content instanceof HTMLButtonElement)
          Object.assign(cell.children[0], { onclick: content.onclick });
      });
    });
    setText(this.#empty, ifEmpty);
    this.#empty.hidden = rows.length > 0 || !ifEmpty;
  }

  /** @param {(row: Row) => boolean} isSelected */
  mark(isSelected) {
    [...this.#body.rows].forEach((line, index) => {
      line.classList.toggle("selected", isSelected(this.rows[index]));
    });
  }

  /**
   * @param {string} order
   * @param {boolean} isAscending
   */
  showOrder(order, isAscending) {
    this.#columns.forEach((column, place) => {
      const direction = column.order !== order ? "none" : isAscending ? "ascending" : "descending";
      if (column.order) this.#heads[place].ariaSort = direction;
    });
  }

  /** @param {number} index */
  #newLine(index) {
    const line = element(
      "tr",
      {},
      ...this.#columns.map((column) => element("td", column.className ?? "")),
    );
    const pick = this.#pick;
    if (pick) {
      line.tabIndex = 0;
      line.onclick = (event) => {
        const isOwnControl =
          event.target instanceof Element && event.target.closest("button, input");
        if (!isOwnControl) pick(this.rows[index]);
      };
      line.onkeydown = (event) => {
        if (event.key === "Enter" && event.target === line) pick(this.rows[index]);
      };
    }
    return line;
  }
}

/** @param {Site} site */
export const siteName = (site) =>
  element(
    "span",
    { title: site.name },
    swatch(paintOfSite(site).fill),
    element("bdi", {}, site.name || UNNAMED),
  );

/**
 * Text over a bar.
 * @param {string} text
 * @param {number} share
 */
export function withShare(text, share) {
  const made = element("span", "share", text);
  made.style.setProperty("--share", `${((share || 0) * 100).toFixed(1)}%`);
  return made;
}
