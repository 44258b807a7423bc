/** The playhead: the moment whose image is shown. It moves the timeline, and follows it. */

import { state, update, watch } from "./state.js";
import { viewport, wholeTrace } from "./viewport.js";

/** A page that was hidden goes on where it was. */
const LONGEST_STEP_MS = 250;

let isSteering = false;
let animation = 0;

export const isPlaybackShown = () => state.panel === "images" && state.overview.images.length > 0;

/** @param {number} time */
function inTrace(time) {
  const [start, end] = wholeTrace();
  return Math.min(Math.max(Math.round(time), start), end);
}

/**
 * @param {number} time
 * @param {boolean} centres otherwise the timeline moves only if the time is out of sight
 */
export function seek(time, centres = true) {
  const [[first, last], [start, end], playhead] = [
    wholeTrace(),
    viewport.interval(),
    inTrace(time),
  ];
  update({ playhead, following: "" });
  const isAllInSight = start <= first && end >= last;
  if (isAllInSight || (!centres && playhead >= start && playhead <= end)) return;
  isSteering = true;
  viewport.jump(playhead - viewport.span / 2, viewport.span);
  isSteering = false;
}

export function stopPlaying() {
  cancelAnimationFrame(animation);
  update({ isPlaying: false });
}

/**
 * At the end of a live trace, it follows that.
 * @param {() => number} speed
 */
export function play(speed) {
  let lastMs = performance.now();
  const step = () => {
    const nowMs = performance.now();
    seek(state.playhead + Math.min(nowMs - lastMs, LONGEST_STEP_MS) * 1e6 * speed());
    lastMs = nowMs;
    if (state.playhead < wholeTrace()[1]) animation = requestAnimationFrame(step);
    else update({ isPlaying: false, following: state.status.live ? "time" : "" });
  };
  stopPlaying();
  if (state.following || state.playhead >= wholeTrace()[1]) seek(wholeTrace()[0]);
  update({ isPlaying: true });
  animation = requestAnimationFrame(step);
}

function followTimeline() {
  if (isSteering || !isPlaybackShown()) return;
  const middle = viewport.timeAt(viewport.width / 2);
  update({ playhead: state.following ? wholeTrace()[1] : inTrace(middle) });
}

viewport.listeners.push(followTimeline);
watch(["status"], () => state.following && followTimeline());
watch(["panel"], followTimeline);
watch(["panel", "following"], () => (state.following || !isPlaybackShown()) && stopPlaying());
