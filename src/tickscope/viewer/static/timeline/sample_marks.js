/** The marks of a thread's samples: dots while it ran, and a thin line while it waited. */

import { showSamples } from "../core/actions.js";
import { counted, duration, moment } from "../core/format.js";
import { theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { spanAt } from "./bars.js";
import { stackFacts } from "./stack_tips.js";

/** @import {Thread} from "../core/types.js" */
/** @import {Hit, Scene} from "./rows.js" */

const [RUNNING, WAITING] = [0, 1];
/** Samples that are closer than this many pixels form a band. */
const DOT_ROOM = 6;

export const sampleStrip = () => Math.round(theme.lane / 2);

/**
 * @param {Scene} scene
 * @param {Thread} thread
 * @param {number} top
 */
export function drawSampleMarks({ context, pieces }, thread, top) {
  const [middle, radius] = [top + Math.floor(sampleStrip() / 2), Math.round(2 * theme.scale)];
  for (const lane of [WAITING, RUNNING]) {
    context.fillStyle = lane === WAITING ? theme.muted : theme.good;
    for (const { spans, from, to, left, right } of pieces("samples", String(thread.id))) {
      for (let index = from; index < to; index++) {
        if (spans.lane[index] !== lane) continue;
        const [x0, x1] = [viewport.x(spans.start_ns[index]), viewport.x(spans.end_ns[index])];
        if (x1 < left - radius || x0 > right + radius) continue;
        const start = Math.round(Math.max(x0, left));
        const width = Math.max(Math.round(Math.min(x1, right)) - start, 1);
        const isLone = spans.count[index] === 1 && (x1 - x0 >= DOT_ROOM || x1 === x0);
        // From far away, the band is as strong as the share of the time that it stands for.
        const share = spans.total[index] / (spans.end_ns[index] - spans.start_ns[index]) || 1;
        context.globalAlpha = isLone ? 0.45 : 0.25 + 0.5 * Math.min(share, 1);
        if (isLone || lane === WAITING) context.fillRect(start, middle, width, 1);
        else context.fillRect(start, middle - radius + 1, width, 2 * radius - 1);
        context.globalAlpha = 1;
        if (!isLone || x0 < left - radius) continue;
        if (lane === WAITING) context.fillRect(Math.round(x0), middle - radius, 1, 2 * radius + 1);
        else {
          context.beginPath();
          context.arc(x0, middle + 0.5, radius, 0, 2 * Math.PI);
          context.fill();
        }
      }
    }
  }
}

/**
 * @param {Scene} scene
 * @param {Thread} thread
 * @param {number} x
 * @returns {Hit | null}
 */
export function sampleAt(scene, thread, x) {
  const pieces = scene.pieces("samples", String(thread.id));
  const found = spanAt(pieces, x, RUNNING, 0) ?? spanAt(pieces, x, null, 4);
  if (!found) return null;
  const { spans, index } = found;
  const [start, end, number] = [spans.start_ns[index], spans.end_ns[index], spans.count[index]];
  const [stackId, sampled] = [spans.site_id[index], spans.lane[index] ? "waiting" : "running"];
  return {
    extent: [start, end],
    tip: {
      title: `${number > 1 ? counted(number, "sample") : "Sample"}, ${sampled}`,
      facts: [
        ["At", moment(start)],
        spans.total[index] > 0 && ["Time", duration(spans.total[index])],
        number > 1 && ["Stack", "of one of them"],
        ...stackFacts(stackId, scene),
      ],
    },
    click: () => showSamples({ sampled, sampleStack: String(stackId) }),
  };
}
