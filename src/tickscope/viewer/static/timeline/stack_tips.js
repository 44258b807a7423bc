/** The innermost frames of a stack, for a tooltip. They are fetched when it first asks. */

import { Query } from "../core/api.js";
import { counted, framePlace } from "../core/format.js";

/** @import {Fact} from "../core/dom.js" */
/** @import {StackFrame} from "../core/types.js" */
/** @import {Scene} from "./rows.js" */

const MOST_FRAMES = 14;

/** @type {{id: number, frames: StackFrame[]}} */
let known = { id: 0, frames: [] };
let redraw = () => {};
const query = new Query("stack", (/** @type {typeof known} */ answer) => {
  known = answer;
  redraw();
});

/**
 * @param {number} stackId
 * @param {Scene} scene
 * @returns {Fact[]}
 */
export function stackFacts(stackId, scene) {
  redraw = scene.redraw;
  query.ask({ id: stackId });
  const frames = known.id === stackId ? known.frames : [];
  const more = frames.length - MOST_FRAMES;
  return [
    ...frames
      .slice(0, MOST_FRAMES)
      .map((frame) => /** @type {Fact} */ ([framePlace(frame), frame.name.slice(0, 120)])),
    more > 0 && ["", `and ${counted(more, "more frame")}`],
  ];
}
