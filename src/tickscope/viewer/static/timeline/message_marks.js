/** The marks of a thread's messages. Their text is fetched when the pointer is on one. */

import { Query } from "../core/api.js";
import { counted, moment } from "../core/format.js";
import { setOptions, update } from "../core/state.js";
import { colorOfLevel, paintOf, theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { spanAt } from "./bars.js";

/** @import {Fact} from "../core/dom.js" */
/** @import {Message, Sites, Thread} from "../core/types.js" */
/** @import {Hit, Scene} from "./rows.js" */

const MOST_QUOTED = 5;

export const messageStrip = () => Math.round(theme.lane / 2);

/** @type {{messages: Message[], sites: Sites}} */
let quoted = { messages: [], sites: {} };
let redraw = () => {};
const query = new Query("messages", (/** @type {typeof quoted} */ answer) => {
  quoted = answer;
  redraw();
});

/**
 * @param {Scene} scene
 * @param {Thread} thread
 */
export function drawMessageMarks({ context, top, pieces }, thread) {
  const size = messageStrip() - 1;
  for (const { spans, from, to, left, right } of pieces("messages", String(thread.id))) {
    let [drawnAt, drawnLevel] = [Number.NEGATIVE_INFINITY, 0];
    for (let index = from; index < to; index++) {
      const x = Math.round(viewport.x(spans.start_ns[index]));
      if (
        x < left - size ||
        x > right + size ||
        (x - drawnAt < 4 && spans.high[index] <= drawnLevel)
      )
        continue;
      [drawnAt, drawnLevel] = [x, spans.high[index]];
      const { color, level } = spans.words.sites[spans.site_id[index]];
      context.fillStyle = color == null ? colorOfLevel(level ?? "info") : paintOf(color).line;
      context.beginPath();
      context.moveTo(x - size / 2, top + 2);
      context.lineTo(x + size / 2, top + 2);
      context.lineTo(x, top + 2 + size);
      context.fill();
    }
  }
}

/**
 * @param {Scene} scene
 * @param {Thread} thread
 * @param {number} x
 * @returns {Hit | null}
 */
export function messageAt(scene, thread, x) {
  const found = spanAt(scene.pieces("messages", String(thread.id)), x, 0, messageStrip() / 2 + 1);
  if (!found) return null;
  const { spans, index } = found;
  const [start, end] = [spans.start_ns[index], spans.end_ns[index]];
  redraw = scene.redraw;
  query.ask({ start, end, tracks: thread.id, limit: MOST_QUOTED });
  const own = quoted.messages.filter(
    (each) => each.track_id === thread.id && each.time_ns >= start && each.time_ns <= end,
  );
  const texts = own.map(
    (each) => /** @type {Fact} */ ([quoted.sites[each.site_id].level, each.text.slice(0, 500)]),
  );
  return {
    extent: [start, end],
    tip: {
      title: counted(spans.count[index], "message"),
      facts: [...texts, ["At", moment(start)]],
    },
    click() {
      setOptions({ from: `${start},0`, backwards: "" });
      update({ panel: "messages" });
    },
  };
}
