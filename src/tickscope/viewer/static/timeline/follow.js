/** Keeps the newest events of a live trace in sight. */

import { report, request } from "../core/api.js";
import { chosenSet, seriesId } from "../core/frame_sets.js";
import { option, state, update, watch } from "../core/state.js";
import { viewport, wholeTrace } from "../core/viewport.js";

const FIRST_SPAN_NS = 2e9;
/** Where the newest event stands, as a share of the width. It may drift to the edge while easing. */
const PLACE = 0.96;
const EASE = 0.25;
const NEWEST_FRAMES = 3;
const [CHEAP_PICTURE_MS, LONGEST_REST_MS] = [8, 50];

let isEasing = false;
let isAsking = false;

/**
 * Where pictures are dear, as without a GPU, smooth motion must not hold up the newest events.
 * @param {() => void} step
 */
function afterRest(step) {
  requestAnimationFrame((beganMs) =>
    setTimeout(() => {
      const costMs = performance.now() - beganMs;
      if (costMs < CHEAP_PICTURE_MS) step();
      else setTimeout(step, Math.min(2 * costMs, LONGEST_REST_MS));
    }),
  );
}

function ease() {
  isEasing = state.following === "time";
  if (!isEasing) return;
  const ahead = viewport.x(wholeTrace()[1]) - viewport.width * PLACE;
  const slack = viewport.width * (1 - PLACE);
  isEasing = Math.abs(ahead) > 0.5;
  if (!isEasing) return;
  viewport.pan(Math.abs(ahead) > 4 * slack ? ahead : Math.max(ahead * EASE, ahead - slack));
  afterRest(ease);
}

async function showNewestFrames() {
  const set = chosenSet();
  if (!set) return;
  const { frame } = await request("frame", {
    set: seriesId(set),
    find: "before",
    time: wholeTrace()[1],
  });
  if (!frame || state.following !== "frames") return;
  const span = (NEWEST_FRAMES - 1) * (set.total / set.count) + frame.dur_ns;
  viewport.jump(frame.start_ns + frame.dur_ns - span * PLACE, span);
}

watch(["status", "following"], () => {
  if (state.following === "time" && !isEasing) ease();
  if (state.following !== "frames" || isAsking) return;
  isAsking = true;
  showNewestFrames()
    .catch(report)
    .finally(() => {
      isAsking = false;
    });
});

export const followMode = () => (option("follow") && chosenSet() ? "frames" : "time");

export function startFollowing() {
  viewport.jump(wholeTrace()[1] - FIRST_SPAN_NS * PLACE, FIRST_SPAN_NS);
  update({ following: followMode() });
}

/** @param {number} factor */
export function zoomWhileFollowing(factor) {
  update({ following: "time" });
  viewport.zoom(factor, viewport.width * PLACE);
}
