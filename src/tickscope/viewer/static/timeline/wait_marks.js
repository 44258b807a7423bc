/** A strip under a thread or task: purple where it waited for the GIL, and red for a lock. */

import { state } from "../core/state.js";
import { theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { extentOf } from "../core/waits.js";
import { spanAt } from "./bars.js";
import { waitHit } from "./wait_tips.js";

/** @import {Interval} from "../core/types.js" */
/** @import {Row, Scene} from "./rows.js" */
/** @import {Piece, Spans} from "./windows.js" */

const [LOCK, GIL] = [0, 1];
const FAINTEST = 0.3;

export const markHeight = () => Math.round(6 * theme.scale);

/**
 * From far away, a mark is as strong as the share of the time that it stands for.
 * @param {CanvasRenderingContext2D} context
 * @param {Piece[]} pieces
 * @param {number} height
 * @param {(spans: Spans, index: number) => number | undefined} topOf undefined leaves one out
 */
export function fillSpans(context, pieces, height, topOf) {
  for (const { spans, from, to, left, right } of pieces) {
    for (let index = from; index < to; index++) {
      const [x0, x1] = [viewport.x(spans.start_ns[index]), viewport.x(spans.end_ns[index])];
      const top = x1 < left || x0 > right ? undefined : topOf(spans, index);
      if (top === undefined) continue;
      const start = Math.round(Math.max(x0, left));
      const width = Math.max(Math.round(Math.min(x1, right)) - start, 1);
      const share = spans.total[index] / viewport.nsPerPixel / Math.max(x1 - x0, 1);
      context.globalAlpha = FAINTEST + (1 - FAINTEST) * Math.min(share, 1);
      context.fillRect(start, top, width - (width > 3 && x1 <= right ? 1 : 0), height);
    }
  }
  context.globalAlpha = 1;
}

/**
 * @param {Interval} interval
 * @returns {[left: number, width: number]}
 */
function pixelsOf(interval) {
  const [left, right] = interval.map((ns) =>
    Math.round(Math.min(Math.max(viewport.x(ns), -3), viewport.width + 3)),
  );
  return [left, Math.max(right - left, 1)];
}

/**
 * Outlines the chosen wait, and what its holder did meanwhile.
 * @param {Scene} scene
 * @param {number} trackId
 * @param {number} marksTop
 */
function drawCulprit({ context, top, height }, trackId, marksTop) {
  const { wait, holder } = (state.panel === "waits" && state.culprit) || {};
  if (wait?.track_id === trackId) {
    const [left, width] = pixelsOf(extentOf(wait));
    context.strokeStyle = theme.text;
    context.strokeRect(left - 0.5, marksTop - 0.5, width, markHeight() + 1);
  }
  if (holder && wait?.holder_id === trackId) {
    const [left, width] = pixelsOf([holder.start_ns, holder.end_ns]);
    context.strokeStyle = wait.kind === "gil" ? theme.note : theme.bad;
    context.strokeRect(left - 0.5, top + 0.5, width, height - 2);
  }
}

/**
 * @param {Row} row
 * @param {number} trackId
 * @returns {Row}
 */
export function withWaitMarks(row, trackId) {
  const [id, hasWaits] = [String(trackId), state.overview.waiters.includes(trackId)];
  const stripHeight = () => (hasWaits ? markHeight() + 2 : 0);
  /** @param {Scene} scene */
  const above = (scene) => ({ ...scene, height: scene.height - stripHeight() });
  /** @param {Scene} scene */
  const marksTop = (scene) => scene.top + scene.height - stripHeight() - 1;
  return {
    ...row,
    wants: hasWaits ? [...row.wants, ["waits", id]] : row.wants,
    height: (isFolded) => row.height(isFolded) + stripHeight(),
    draw(scene) {
      row.draw(above(scene));
      const top = marksTop(scene);
      for (const lane of hasWaits ? [LOCK, GIL] : []) {
        scene.context.fillStyle = lane === GIL ? theme.note : theme.bad;
        fillSpans(scene.context, scene.pieces("waits", id), markHeight(), (spans, index) =>
          spans.lane[index] === lane ? top : undefined,
        );
      }
      drawCulprit(scene, trackId, top);
    },
    hit(scene, x, y) {
      if (!hasWaits || y < marksTop(scene) - 1) return row.hit(above(scene), x, y);
      const found = spanAt(scene.pieces("waits", id), x, null);
      const kind = found?.spans.lane[found.index] === GIL ? "gil" : "lock";
      return found && waitHit(scene, found, { tracks: id, kind });
    },
  };
}
