/** The address space as lines of cells, each as strong as it is full. Empty lines are left out. */

import { Query } from "../core/api.js";
import { element, setText } from "../core/dom.js";
import { counted, percent, size } from "../core/format.js";
import { theme } from "../core/theme.js";
import { Surface, widthOf } from "./surface.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import {Parameters} from "../core/api.js" */
/** @typedef {{cell_bytes: number, addresses: string[], used: number[][], estimated: boolean}} Answer */

const LINE = 5;
const GAP = 9;

/** @param {bigint} address */
const hex = (address) => `0x${address.toString(16)}`;

/**
 * @param {() => boolean} isShown
 * @param {(addresses: string) => void} pick is given the first and last address of a cell
 */
export function memoryMap(isShown, pick) {
  /** @type {Answer} */
  let answer = { cell_bytes: 1, addresses: [], used: [], estimated: false };
  /** @type {{top: number, followsGap: boolean}[]} */
  let lines = [];
  let [left, cellWidth] = [0, 1];

  const surface = new Surface(
    "Memory map",
    (context) => {
      left = Math.max(...answer.addresses.map((text) => widthOf(context, text))) + 10;
      cellWidth = (surface.width - left) / (answer.used[0]?.length ?? 1);
      let taken = 0;
      lines.forEach(({ top, followsGap }, line) => {
        context.fillStyle = theme.raised;
        context.fillRect(left, top, surface.width - left, LINE - 1);
        context.fillStyle = theme.accent;
        answer.used[line].forEach((bytes, cell) => {
          const [x0, x1] = [cell, cell + 1].map((each) => Math.round(left + each * cellWidth));
          context.globalAlpha = 0.25 + (0.75 * bytes) / answer.cell_bytes;
          if (bytes) context.fillRect(x0, top, x1 - x0, LINE - 1);
        });
        context.globalAlpha = 1;
        if (top < taken + (followsGap ? 0 : 3 * theme.lane)) return;
        context.fillStyle = theme.muted;
        context.fillText(answer.addresses[line], 0, top + LINE / 2);
        taken = top + theme.lane * 0.75;
      });
    },
    "flames",
  );

  /** @param {MouseEvent} event */
  const cellAt = (event) => {
    const { x, y } = surface.pointOf(event);
    const line = lines.findIndex(({ top }) => y >= top && y < top + LINE);
    const cell = Math.floor((x - left) / cellWidth);
    const bytes = answer.used[line]?.[cell];
    if (bytes === undefined) return null;
    const first = BigInt(answer.addresses[line]) + BigInt(cell) * BigInt(answer.cell_bytes);
    return { bytes, first: hex(first), last: hex(first + BigInt(answer.cell_bytes) - 1n) };
  };
  surface.canvas.onpointerleave = hideTooltip;
  surface.canvas.onpointermove = (event) => {
    const cell = cellAt(event);
    if (!cell) return hideTooltip();
    const used = `${size(cell.bytes)} (${percent(cell.bytes / answer.cell_bytes)})`;
    showTooltip({ title: `${cell.first} to ${cell.last}`, facts: [["In use", used]] }, event);
  };
  surface.canvas.onclick = (event) => {
    const cell = cellAt(event);
    hideTooltip();
    if (cell?.bytes) pick(`${cell.first}-${cell.last}`);
  };

  const note = element("div", "muted");
  const query = new Query(
    "memory-map",
    (/** @type {Answer} */ found) => {
      answer = found;
      const lineBytes = BigInt(found.cell_bytes) * BigInt(found.used[0]?.length ?? 0);
      let bottom = 0;
      lines = found.addresses.map((address, line) => {
        const followsGap =
          !line || BigInt(address) - BigInt(found.addresses[line - 1]) !== lineBytes;
        bottom += LINE + (followsGap ? GAP : 0);
        return { top: bottom - LINE, followsGap };
      });
      surface.box.style.height = `${lines.length && bottom + GAP}px`;
      surface.redraw();
      const scale = `A cell is ${counted(found.cell_bytes, "byte")}.`;
      const sampled = found.estimated ? " Only the sampled allocations are here." : "";
      setText(
        note,
        lines.length
          ? `${scale} Gaps stand for unused lines. Click a cell to list it.${sampled}`
          : "No allocation matches.",
      );
    },
    isShown,
  );
  return {
    element: element("div", "scrolls padded", note, surface.box),
    /** @param {Parameters} question */
    ask: (question) => query.ask(question),
  };
}
