/** A strip of each process's frame images, as many as there is room for. */

import { element } from "../core/dom.js";
import { decode, paint } from "../core/dxt1.js";
import { counted, moment } from "../core/format.js";
import { captionOf, previewOf, ShotLoader, shotAt } from "../core/images.js";
import { seek } from "../core/playback.js";
import { setOptions, update } from "../core/state.js";
import { theme } from "../core/theme.js";
import { viewport, wholeTrace } from "../core/viewport.js";

/** @import {Reel} from "../core/types.js" */
/** @import {Row, TrackKind} from "../timeline/rows.js" */

const GAP = 2;
const WIDEST_SHAPE = 16 / 9;
const THUMBNAIL_ROWS = 128;

/** @type {Map<number, ShotLoader>} by process, since rows are made anew while a trace grows */
const loaders = new Map();

const tallness = () => theme.lane * 3;

/**
 * The moments to show. They lie on a fixed grid, so a pan or a small zoom needs few new images.
 * @param {Reel} reel
 */
function momentsFor(reel) {
  const room = (tallness() * WIDEST_SHAPE + GAP) * viewport.nsPerPixel;
  const [step, [start, end]] = [2 ** (Math.ceil(Math.log2(room) * 2) / 2), viewport.interval()];
  const moments = [];
  for (let index = Math.max(Math.floor(start / step), 0); index * step <= end + step; index++) {
    moments.push(Math.min(Math.max(Math.round(index * step), reel.first_ns), reel.last_ns));
    if (index * step >= reel.last_ns) break;
  }
  return moments;
}

/**
 * Each stands where it begins, or at the left edge while it lasts.
 * @param {Reel} reel
 */
function* tilesOf(reel) {
  let free = Number.NEGATIVE_INFINITY;
  for (const shot of new Set(momentsFor(reel).map((time) => shotAt(reel.process_id, time)))) {
    if (!shot?.image) continue;
    const { image } = shot;
    const width = tallness() * Math.min(image.width / image.height, WIDEST_SHAPE);
    const end = Math.min(viewport.x(Math.min(shot.until, wholeTrace()[1])), viewport.width + GAP);
    const left = Math.round(Math.max(viewport.x(shot.from), Math.min(end - width - GAP, 0)));
    if (left < free || left >= viewport.width) continue;
    free = left + width;
    yield { shot, image, left, width, right: Math.max(end - GAP, free) };
  }
}

/**
 * @param {Reel} reel
 * @returns {Row}
 */
function imageRow(reel) {
  const loader = loaders.get(reel.process_id) ?? new ShotLoader();
  loaders.set(reel.process_id, loader);
  return {
    key: `i${reel.process_id}`,
    processId: reel.process_id,
    name: "images",
    detail: counted(reel.count, "image"),
    wants: [],
    height: () => tallness() + 2 * GAP + 1,
    draw({ context, top, redraw }) {
      loader.want(reel.process_id, momentsFor(reel), redraw);
      const from = Math.max(viewport.x(reel.first_ns), 0);
      const to = Math.min(viewport.x(reel.last_ns), viewport.width);
      context.fillStyle = theme.grid; // a line says that there are more images than are shown
      if (to > from) context.fillRect(from, top + GAP + tallness() / 2 - 1, to - from, 2);
      context.imageSmoothingQuality = "medium";
      for (const { shot, image, left, width, right } of tilesOf(reel)) {
        const height = (width * image.height) / image.width;
        shot.thumbnail ??= paint(element("canvas"), decode(image, THUMBNAIL_ROWS));
        context.fillStyle = theme.grid;
        context.fillRect(left, top + GAP, right - left, tallness());
        context.drawImage(
          shot.thumbnail,
          left,
          top + GAP + (tallness() - height) / 2,
          width,
          height,
        );
      }
    },
    hit(_, x) {
      const tile = [...tilesOf(reel)].findLast(({ left, right }) => x >= left && x < right);
      if (!tile) return null;
      const { shot, image } = tile;
      return {
        extent: [shot.from, Math.min(shot.until, wholeTrace()[1])],
        tip: {
          title: captionOf(image),
          facts: [
            ["Time", moment(image.time_ns)],
            ["Size", `${image.width}×${image.height}`],
          ],
          picture: previewOf(image),
        },
        click() {
          setOptions({ reel: String(reel.process_id) });
          update({ panel: "images" });
          seek(shot.from, false);
        },
      };
    },
  };
}

/** @type {TrackKind} */
export default { order: 11, rows: (overview) => overview.images.map(imageRow) };
