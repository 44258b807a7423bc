/** A row for each GPU context, with its zones by depth. */

import { threadKey } from "../core/actions.js";
import {
  duration,
  exactDuration,
  isolated,
  moment,
  place,
  shortCount,
  UNNAMED,
} from "../core/format.js";
import { chosenGpuZone, selectGpuZone } from "../core/gpu.js";
import { paintOfSite, theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { drawBars, spanAt } from "../timeline/bars.js";
import { mergedHit, siteOf } from "../timeline/zone_spans.js";

/** @import {Gpu} from "../core/types.js" */
/** @import {Style} from "../timeline/bars.js" */
/** @import {Hit, Row, TrackKind} from "../timeline/rows.js" */
/** @import {Piece, Spans} from "../timeline/windows.js" */

const PAD = 2;
const TABLE = "gpu_zones";

/**
 * @param {Gpu} gpu
 * @param {Hit | null} hover
 * @returns {Style}
 */
function styleOf(gpu, hover) {
  const chosen = chosenGpuZone();
  return {
    paint: (spans, index) => paintOfSite(siteOf(spans, index)),
    names(spans, index) {
      const name = siteOf(spans, index).name || UNNAMED;
      return [`${isolated(name)}  ${duration(spans.high[index])}`, name];
    },
    isOutlined: (spans, index) =>
      spans.count[index] === 1 &&
      (siteOf(spans, index).id === hover?.siteId ||
        (chosen?.track === gpu.id && chosen.id === spans.id[index])),
  };
}

/**
 * @param {Gpu} gpu
 * @param {{spans: Spans, index: number}} found
 * @returns {Hit}
 */
function zoneHit(gpu, { spans, index }) {
  if (spans.count[index] > 1) return mergedHit({ spans, index }, "GPU zone", ["GPU", gpu.name]);
  const [start, end, site] = [spans.start_ns[index], spans.end_ns[index], siteOf(spans, index)];
  const delay = spans.words.delays?.[spans.id[index]];
  return {
    extent: [start, end],
    siteId: site.id,
    tip: {
      title: site.name || UNNAMED,
      facts: [
        ["GPU time", exactDuration(end - start)],
        ["Start", moment(start)],
        delay !== undefined && ["Delay", duration(delay)],
        ["GPU", gpu.name],
        ["Source", place(site)],
      ],
    },
    click: () => selectGpuZone(gpu.id, start, spans.id[index]),
  };
}

/**
 * @param {Gpu} gpu
 * @returns {Row}
 */
function gpuRow(gpu) {
  const id = String(gpu.id);
  /** @param {boolean} isFolded */
  const shownLanes = (isFolded) => (isFolded ? gpu.lanes.slice(0, 1) : gpu.lanes);
  /**
   * @param {Piece[]} pieces
   * @param {number} lane its number is not its place, since most numbers are unused
   */
  const inLane = (pieces, lane) =>
    pieces.map((piece) => {
      const [from, to] = piece.spans.ranges.get(`${id}.${lane}`) ?? [0, 0];
      return { ...piece, from, to };
    });
  /** @param {number} place */
  const laneTop = (place) => PAD + place * theme.lane;
  return {
    key: threadKey(gpu.id),
    processId: gpu.process_id,
    trackId: gpu.id,
    name: gpu.name,
    detail: `${shortCount(gpu.zones)} GPU ${gpu.zones === 1 ? "zone" : "zones"}`,
    startsFolded: gpu.lanes.length > 1 ? false : undefined,
    wants: [[TABLE, id]],
    height: (isFolded) => laneTop(shownLanes(isFolded).length) + PAD,
    laneTop,
    arrivalLane(piecesOf, timeNs) {
      const [pieces, x] = [piecesOf(TABLE, id), viewport.x(timeNs)];
      const startsThen = (/** @type {number} */ lane) => {
        const found = spanAt(inLane(pieces, lane), x, null, 0);
        return found?.spans.start_ns[found.index] === timeNs;
      };
      return Math.max(gpu.lanes.findIndex(startsThen), 0);
    },
    draw({ context, top, isFolded, pieces, hover }) {
      const [all, style] = [pieces(TABLE, id), styleOf(gpu, hover)];
      shownLanes(isFolded).forEach((lane, place) => {
        const lanes = { top: top + laneTop(place), count: 1, isFlat: true };
        drawBars(context, inLane(all, lane), lanes, style);
      });
    },
    hit({ top, isFolded, pieces }, x, y) {
      const lane = shownLanes(isFolded)[Math.floor((y - top - PAD) / theme.lane)];
      const found = lane === undefined ? null : spanAt(inLane(pieces(TABLE, id), lane), x, null);
      return found && zoneHit(gpu, found);
    },
  };
}

/** @type {TrackKind} */
export default { order: 18, rows: (overview) => overview.gpus.map(gpuRow) };
