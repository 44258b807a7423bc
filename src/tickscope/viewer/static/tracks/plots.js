/** A row for each plot, scaled to the values in sight. */

import { counted, moment, plotValue } from "../core/format.js";
import { seriesId } from "../core/frame_sets.js";
import { state } from "../core/state.js";
import { paintOf, theme } from "../core/theme.js";
import { viewport, wholeTrace } from "../core/viewport.js";
import { spanAt } from "../timeline/bars.js";
import { moreRow } from "../timeline/more_row.js";
import { drawLimits } from "../widgets/surface.js";

/** @import {Plot} from "../core/types.js" */
/** @import {Row, Scene, TrackKind} from "../timeline/rows.js" */
/** @import {Piece} from "../timeline/windows.js" */

/** With more plots than this, each starts as one lane. */
const MANY_PLOTS = 12;
/** So many of them show, where the rest would push other processes out of sight. */
const FIRST_PLOTS = 6;
const DOT_SPACING = 14;

/**
 * The spans in sight, and one more on each side for the line to lead to.
 * @param {Piece} piece
 */
function trimmed(piece) {
  let { from, to } = piece;
  while (from + 1 < to && viewport.x(piece.spans.end_ns[from + 1]) < piece.left) from++;
  while (to - 2 >= from && viewport.x(piece.spans.start_ns[to - 2]) > piece.right) to--;
  return { ...piece, from, to };
}

/**
 * The corners of the line, as x and value. A span outside gives only its point nearest to the piece.
 * @param {Piece} piece
 * @param {Plot} plot
 */
function cornersOf({ spans, from, to, left, right }, { step: isStep, process_id }) {
  /** @type {[number, number][]} */
  const corners = [];
  /**
   * @param {number} x
   * @param {number} value
   */
  const add = (x, value) => {
    if (isStep && corners.length) corners.push([x, corners[corners.length - 1][1]]);
    corners.push([x, value]);
  };
  for (let index = from; index < to; index++) {
    const [x0, x1] = [viewport.x(spans.start_ns[index]), viewport.x(spans.end_ns[index])];
    if (x1 >= left || spans.count[index] === 1) add(x0, spans.first[index]);
    if (spans.count[index] === 1 || x0 > right) continue;
    if (x1 >= left)
      corners.push([(x0 + x1) / 2, spans.low[index]], [(x0 + x1) / 2, spans.high[index]]);
    corners.push([x1, spans.last[index]]);
  }
  // The last step lasts as long as its process.
  const process = state.overview.processes.find(({ id }) => id === process_id);
  const [last, end] = [corners.at(-1), viewport.x(process?.end_ns ?? wholeTrace()[1])];
  if (isStep && last && last[0] < Math.min(end, right)) corners.push([end, last[1]]);
  return corners.filter(
    (_, index) => !(corners[index + 1]?.[0] < left || corners[index - 1]?.[0] > right),
  );
}

/**
 * Canvases cannot draw to a point that is billions of pixels away, so the line is cut at the edges.
 * @param {number[][]} points
 * @param {Piece} piece
 */
function cutToFit(points, { left, right }) {
  return points.map(([x, y], index) => {
    const edge = Math.min(Math.max(x, left - 2), right + 2);
    const [otherX, otherY] = points[index + (x < left ? 1 : -1)] ?? [x, y];
    return [
      edge,
      edge === x || otherX === x ? y : otherY + ((y - otherY) * (edge - otherX)) / (x - otherX),
    ];
  });
}

/**
 * With as many digits as it takes to tell them apart.
 * @param {number[]} limits
 * @param {string} format
 */
function limitTexts(limits, format) {
  const ways = [
    limits.map((value) => plotValue(value, format)),
    limits.map((value) => plotValue(value, "") + (format === "percent" ? "%" : "")),
    limits.map(String),
  ];
  return ways.find(([first, second]) => first !== second) ?? ways[0].slice(0, 1);
}

/**
 * @param {Scene} scene
 * @param {Plot} plot
 */
function drawPlot({ context, top, height, isFolded, pieces }, plot) {
  const parts = pieces("plots", seriesId(plot))
    .map(trimmed)
    .map((piece) => ({ piece, corners: cornersOf(piece, plot) }));
  let [low, high] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  for (const [, value] of parts.flatMap(({ corners }) => corners)) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  if (low > high) return;
  if (plot.fill) [low, high] = [Math.min(low, 0), Math.max(high, 0)];
  /** @param {number} value halved, so that the widest range of doubles does not overflow */
  const y = (value) =>
    top +
    height -
    5 -
    (high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5) * (height - 9);

  const color = paintOf(plot.color ?? plot.name).line;
  Object.assign(context, { strokeStyle: color, fillStyle: color, lineJoin: "bevel" });
  for (const { piece, corners } of parts) {
    // NaN and the infinities leave gaps.
    const stretches = /** @type {number[][][]} */ ([[]]);
    for (const [x, value] of corners) {
      if (Number.isFinite(value)) stretches[stretches.length - 1].push([x, y(value)]);
      else stretches.push([]);
    }
    for (const points of stretches
      .filter((each) => each.length)
      .map((each) => cutToFit(each, piece))) {
      context.beginPath();
      for (const [x, level] of points) context.lineTo(x, level);
      context.stroke();
      if (points.length === 1) context.fillRect(points[0][0] - 1, points[0][1] - 1, 2, 2);
      if (!plot.fill) continue;
      context.lineTo(points[points.length - 1][0], y(0));
      context.lineTo(points[0][0], y(0));
      context.globalAlpha = 0.2;
      context.fill();
      context.globalAlpha = 1;
    }
    const { spans, from, to, left, right } = piece;
    for (let index = from; index < to && (to - from) * DOT_SPACING < right - left; index++) {
      if (spans.count[index] === 1)
        context.fillRect(viewport.x(spans.start_ns[index]) - 1.5, y(spans.last[index]) - 1.5, 3, 3);
    }
  }
  if (!isFolded) drawLimits(context, limitTexts([high, low], plot.format), top, height);
}

/**
 * @param {Plot} plot
 * @param {boolean} isOneOfMany
 * @returns {Row}
 */
function plotRow(plot, isOneOfMany) {
  /** @param {number} value */
  const shown = (value) => plotValue(Number(value), plot.format);
  return {
    key: `v${seriesId(plot)}`,
    processId: plot.process_id,
    name: plot.name,
    detail: shown(plot.last),
    startsFolded: isOneOfMany,
    wants: [["plots", seriesId(plot)]],
    height: (isFolded) => (isFolded ? theme.lane + 4 : theme.lane * 2.5 + 1) | 0,
    draw: (scene) => drawPlot(scene, plot),
    hit({ pieces }, x) {
      const found = spanAt(pieces("plots", seriesId(plot)), x, null, Number.POSITIVE_INFINITY);
      if (!found) return null;
      const { spans, index } = found;
      const [start, end, number] = [spans.start_ns[index], spans.end_ns[index], spans.count[index]];
      const [isBefore, isAfter] = [viewport.x(end) < 0, viewport.x(start) > viewport.width];
      if (number === 1 || isBefore || isAfter) {
        const [time, value] = isAfter ? [start, spans.first[index]] : [end, spans.last[index]];
        return {
          extent: [time, time],
          tip: {
            title: plot.name,
            facts: [
              ["Value", shown(value)],
              ["At", moment(time)],
            ],
          },
        };
      }
      return {
        extent: [start, end],
        tip: {
          title: plot.name,
          facts: [
            ["Range", `${shown(spans.low[index])} to ${shown(spans.high[index])}`],
            ["Mean", shown(spans.total[index] / number)],
            ["Of", counted(number, "value")],
            ["From", moment(start)],
          ],
        },
      };
    },
  };
}

/**
 * @param {Row[]} rows of one process
 */
function withRestFolded(rows) {
  if (rows.length <= MANY_PLOTS) return rows;
  const rest = rows.splice(FIRST_PLOTS).map((row) => ({ ...row, behind: `v${row.processId}more` }));
  return [...rows, moreRow(rest[0], counted(rest.length, "more plot")), ...rest];
}

/** @type {TrackKind} */
export default {
  order: 30,
  rows({ plots, processes }) {
    const rows = plots.map((plot) => plotRow(plot, plots.length > MANY_PLOTS));
    if (processes.length < 2) return rows;
    /** @type {Map<number, Row[]>} */
    const members = new Map(processes.map(({ id }) => [id, []]));
    for (const row of rows) members.get(row.processId)?.push(row);
    return [...members.values()].flatMap(withRestFolded);
  },
};
