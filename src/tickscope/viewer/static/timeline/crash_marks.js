/** Where a thread crashed, or an exception went uncaught: a red line across its row. */

import { showCrash } from "../core/actions.js";
import { moment } from "../core/format.js";
import { state } from "../core/state.js";
import { theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { fitted, widthOf } from "../widgets/surface.js";
import { stackFacts } from "./stack_tips.js";

/** @import {Crash, Thread} from "../core/types.js" */
/** @import {Hit, Scene} from "./rows.js" */

const WIDEST_TAG = 260;
const REACH = 4;

/** @param {Thread} thread */
const crashesOf = (thread) => state.overview.crashes.filter((each) => each.track_id === thread.id);

/**
 * The tag lies before the line, since a crash is usually the last thing in a trace.
 * @param {CanvasRenderingContext2D} context
 * @param {Crash} crash
 */
function tagOf(context, crash) {
  const text = fitted(context, crash.text.split("\n")[0] || "Crash", WIDEST_TAG * theme.scale);
  const [x, width] = [Math.round(viewport.x(crash.time_ns)), widthOf(context, text) + 10];
  return { text, x, width, left: x < width && x >= 0 ? x : x - width };
}

/**
 * @param {Scene} scene
 * @param {Thread} thread
 */
export function drawCrashMarks({ context, top, height }, thread) {
  for (const crash of crashesOf(thread)) {
    const { text, x, left, width } = tagOf(context, crash);
    context.fillStyle = theme.bad;
    context.fillRect(x - 1, top, 2, height);
    context.fillRect(left, top, width, theme.lane - 2);
    context.fillStyle = theme.page;
    context.fillText(text, left + 5, top + theme.lane / 2 - 1);
  }
}

/**
 * @param {Scene} scene
 * @param {Thread} thread
 * @param {number} x
 * @param {number} y
 * @returns {Hit | null}
 */
export function crashAt(scene, thread, x, y) {
  const crash = crashesOf(thread).findLast((each) => {
    const tag = tagOf(scene.context, each);
    const isOnTag = y < scene.top + theme.lane - 2 && x >= tag.left && x <= tag.left + tag.width;
    return isOnTag || Math.abs(x - tag.x) <= REACH;
  });
  if (!crash) return null;
  return {
    extent: [crash.time_ns, crash.time_ns],
    tip: {
      title: crash.text,
      facts: [["At", moment(crash.time_ns)], ...stackFacts(crash.stack_id, scene)],
    },
    click: () => showCrash(crash),
  };
}
