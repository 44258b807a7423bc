/** What the pointer finds on a span of waits. Who held the lock is fetched when it first asks. */

import { Query } from "../core/api.js";
import { counted, duration, exactDuration, moment } from "../core/format.js";
import { framed, goToHolder, waitTitle } from "../core/waits.js";

/** @import {Parameters} from "../core/api.js" */
/** @import {Fact} from "../core/dom.js" */
/** @import {Wait} from "../core/waits.js" */
/** @import {Hit, Scene} from "./rows.js" */
/** @import {Spans} from "./windows.js" */

/** @type {Wait | undefined} */
let known;
let settled = { question: "", wait: known };
let redraw = () => {};
const query = new Query("waits", (/** @type {{waits: Wait[]}} */ { waits }) => {
  known = waits[0];
  redraw();
});

/**
 * @param {Scene} scene
 * @param {Parameters} sought
 */
export function longestWait(scene, sought) {
  redraw = scene.redraw;
  query.ask(sought);
  // A live trace asks the same again and again, and the tooltip should not flicker.
  if (query.isAnswered) settled = { question: JSON.stringify(sought), wait: known };
  return settled.question === JSON.stringify(sought) ? settled.wait : undefined;
}

/**
 * @param {Scene} scene
 * @param {{spans: Spans, index: number}} found
 * @param {Parameters} scope the tracks and locks that the span stands for
 * @returns {Hit}
 */
export function waitHit(scene, { spans, index }, scope) {
  const [start, end, number] = [spans.start_ns[index], spans.end_ns[index], spans.count[index]];
  const sought = { ...scope, start, end: number > 1 ? end : start, begun: true };
  const wait = longestWait(scene, sought);
  /** @type {Fact[]} */
  const times =
    number > 1
      ? [
          ["Time in them", duration(spans.total[index])],
          wait && ["Longest", `${waitTitle(wait)}, ${duration(wait.dur_ns)}`],
        ]
      : [
          ["Time", exactDuration(end - start) + (wait?.open ? "; it has not ended" : "")],
          ["Start", moment(start)],
        ];
  return {
    extent: [start, end],
    tip: {
      title: number > 1 ? counted(number, "wait") : wait ? waitTitle(wait) : "Wait",
      facts: [
        ...times,
        wait && ["Waiter", wait.track],
        wait && ["Held by", wait.holder ?? "not known"],
        wait && ["Holder in", framed(wait.holder_place)],
        ["Click", "to see what the holder was doing"],
      ],
    },
    click: () => goToHolder(sought),
  };
}
