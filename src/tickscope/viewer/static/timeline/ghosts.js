/** Ghost zones: what the samples say was running, paler than real zones and never over them. */

import { showFrame, showInterval } from "../core/actions.js";
import { counted, duration, framePlace, isolated, moment, shortened } from "../core/format.js";
import { setting } from "../core/settings.js";
import { paintOfSite, theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { drawBars, spanAt } from "./bars.js";
import { FLAGS } from "./windows.js";

/** @import {Thread} from "../core/types.js" */
/** @import {Lanes} from "./bars.js" */
/** @import {Hit, Scene} from "./rows.js" */
/** @import {Piece, Spans} from "./windows.js" */

/** Past the first few, a lane gets room only for a ghost of this many pixels. */
const READABLE = 30;
const SURE_LANES = 3;

/** @param {Thread} thread */
export const hasGhosts = (thread) => thread.samples > 0 && setting("ghosts") === "shown";

/**
 * @param {Spans} spans
 * @param {number} index
 */
const frameOf = (spans, index) => spans.words.sites[spans.site_id[index]];

/** @param {Piece} piece */
export function ghostLanes({ spans, from, to }) {
  for (let index = to - 1; index >= from; index--) {
    const width = (spans.end_ns[index] - spans.start_ns[index]) / viewport.nsPerPixel;
    if (width > READABLE || spans.lane[index] < SURE_LANES) return spans.lane[index] + 1;
  }
  return 0;
}

/**
 * @param {Scene} scene
 * @param {Thread} thread
 * @param {Lanes} lanes
 */
export function drawGhosts({ context, pieces }, thread, lanes) {
  const shortens = setting("names") === "shortened";
  drawBars(context, pieces("ghosts", String(thread.id)), lanes, {
    isGhostly: true,
    paint(spans, index) {
      if (spans.count[index] === 1 && spans.flags[index] & FLAGS.waiting)
        return { fill: theme.merged, ink: theme.muted, line: theme.muted };
      return { ...paintOfSite(frameOf(spans, index)), ink: theme.text };
    },
    names(spans, index) {
      const { name } = frameOf(spans, index);
      return shortens ? [name, shortened(name)] : [name];
    },
  });
}

/**
 * @param {Scene} scene
 * @param {Thread} thread
 * @param {number} x
 * @param {number} lane
 * @returns {Hit | null}
 */
export function ghostAt(scene, thread, x, lane) {
  const found = spanAt(scene.pieces("ghosts", String(thread.id)), x, lane);
  if (!found) return null;
  const { spans, index } = found;
  const [start, end, frame] = [spans.start_ns[index], spans.end_ns[index], frameOf(spans, index)];
  if (spans.count[index] > 1) {
    return {
      extent: [start, end],
      tip: {
        title: counted(spans.count[index], "ghost zone"),
        facts: [["Longest", `${isolated(frame.name)}, about ${duration(spans.high[index])}`]],
      },
      click: () => showInterval([start, end]),
    };
  }
  const verb = spans.flags[index] & FLAGS.waiting ? "Waited" : "Time";
  return {
    extent: [start, end],
    tip: {
      title: frame.name,
      facts: [
        [verb, `about ${duration(end - start)}`],
        ["Start", moment(start)],
        ["Source", framePlace({ ...frame, line: null })],
        ["Note", "A ghost zone, built from samples. It may be several calls."],
      ],
    },
    click: () => showFrame(frame.id),
  };
}
