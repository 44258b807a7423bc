/** The pointer and the keys that move the timeline. */

import { showInterval } from "../core/actions.js";
import { oncePerFrame } from "../core/busy.js";
import { addCommands, isTyping } from "../core/commands.js";
import { followDrag } from "../core/dom.js";
import { state, update } from "../core/state.js";
import { viewport, wholeTrace } from "../core/viewport.js";
import { zoomWhileFollowing } from "./follow.js";
import { rulerHeight } from "./ruler.js";
import { readWheel } from "./wheel.js";

/** @import {Timeline} from "./timeline.js" */

const [LEFT, MIDDLE, RIGHT] = [0, 1, 2];
/** By place on the keyboard: how far each zooms and pans in a second. */
const HELD_KEYS = new Map([
  ["KeyW", { zoom: 1 / 30, screens: 0 }],
  ["KeyS", { zoom: 30, screens: 0 }],
  ["KeyA", { zoom: 1, screens: -1.2 }],
  ["KeyD", { zoom: 1, screens: 1.2 }],
]);
const TAP_SECONDS = 0.06;

/** @param {number} pixels */
function pan(pixels) {
  if (!pixels) return;
  update({ following: "" });
  viewport.pan(pixels);
}

/**
 * @param {number} factor
 * @param {number} x
 * @param {boolean} isStep
 */
function zoom(factor, x, isStep = false) {
  if (factor === 1) return;
  if (state.following) zoomWhileFollowing(factor);
  else if (isStep) viewport.zoomSmoothly(factor, x);
  else viewport.zoom(factor, x);
}

/**
 * @param {Timeline} timeline
 * @param {PointerEvent} press
 */
function dragRange(timeline, press) {
  const from = timeline.surface.pointOf(press);
  const anchor = viewport.timeAt(from.x);
  return (/** @type {PointerEvent} */ event) => {
    const to = timeline.surface.pointOf(event);
    const time = viewport.timeAt(to.x);
    update({ range: [Math.min(anchor, time), Math.max(anchor, time)] });
    if (press.shiftKey)
      update({ tracks: timeline.tracksBetween(Math.min(from.y, to.y), Math.max(from.y, to.y)) });
  };
}

/**
 * @param {Timeline} timeline
 * @param {PointerEvent} press
 */
function dragView(timeline, press) {
  let last = press;
  return (/** @type {PointerEvent} */ event) => {
    pan(last.clientX - event.clientX);
    timeline.scrollBy(last.clientY - event.clientY);
    last = event;
  };
}

/**
 * @param {Timeline} timeline
 * @param {PointerEvent} press
 */
function onPress(timeline, press) {
  if (press.button === MIDDLE) press.preventDefault();
  const point = timeline.surface.pointOf(press);
  const hit = timeline.hitAt(point);
  const setsRange = press.ctrlKey || press.metaKey || press.shiftKey || point.y < rulerHeight();
  // What moves away under the pointer cannot be inspected.
  update({ following: "" });
  followDrag(press, (setsRange ? dragRange : dragView)(timeline, press), (event, wasDrag) => {
    if (wasDrag) return;
    if (press.button === RIGHT) update({ range: hit?.extent ?? null });
    else if (press.button === MIDDLE) showInterval(hit?.extent ?? state.range ?? wholeTrace());
    else if (press.button === LEFT && hit) hit.click?.(event);
    else if (press.button === LEFT)
      update(point.y < rulerHeight() ? { range: null } : { zone: null });
  });
}

/** @param {Timeline} timeline */
function listenForHeldKeys(timeline) {
  /** @type {Set<string>} */
  const held = new Set();
  let lastMs = 0;
  /**
   * @param {string} code
   * @param {number} seconds
   */
  const apply = (code, seconds) => {
    const { zoom: rate = 1, screens = 0 } = HELD_KEYS.get(code) ?? {};
    zoom(rate ** seconds, timeline.pointer?.x ?? viewport.width / 2);
    pan(screens * seconds * viewport.width);
  };
  const step = oncePerFrame((nowMs) => {
    for (const code of held) apply(code, Math.min(Math.max(nowMs - lastMs, 0) / 1000, 0.1));
    lastMs = nowMs;
    if (held.size) step();
  });
  addEventListener("keydown", (event) => {
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (!HELD_KEYS.has(event.code) || held.has(event.code) || hasModifier || isTyping(event))
      return;
    if (!held.size) lastMs = performance.now();
    held.add(event.code);
    apply(event.code, TAP_SECONDS);
    step();
  });
  addEventListener("keyup", (event) =>
    event.key === "Meta" ? held.clear() : held.delete(event.code),
  );
  addEventListener("blur", () => held.clear());
}

/** @param {Timeline} timeline */
export function addControls(timeline) {
  const { canvas } = timeline.surface;
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (press) => onPress(timeline, press);
  canvas.ondblclick = (event) => {
    const hit = timeline.hitAt(timeline.surface.pointOf(event));
    if (hit) showInterval(hit.extent);
  };
  /** @param {WheelEvent} event */
  const onWheel = (event) => {
    event.preventDefault();
    const wheel = readWheel(event);
    if (event.target !== canvas) return timeline.scrollBy(wheel.dy || event.deltaY);
    zoom(wheel.zoom, timeline.surface.pointOf(event).x, wheel.isStep);
    pan(wheel.dx);
    timeline.scrollBy(wheel.dy);
  };
  timeline.element.addEventListener("wheel", onWheel, { passive: false });
  listenForHeldKeys(timeline);

  const clear = () => update(state.band ? { band: null } : { range: null, tracks: [], zone: null });
  const goBack = () => {
    update({ following: "" });
    viewport.back();
  };
  addCommands(
    {
      title: "Show the whole trace",
      keys: ["Home", "0"],
      run: () => showInterval(wholeTrace(), 0.01),
    },
    { title: "Fit the range", keys: ["F"], run: () => state.range && showInterval(state.range) },
    {
      title: "Set the range to the view",
      keys: ["R"],
      run: () => update({ range: viewport.interval() }),
    },
    { title: "Back to the view before", keys: ["Backspace"], run: goBack },
    { title: "Clear the selection", keys: ["Escape"], run: clear },
    {
      title: "Scroll up",
      keys: ["PageUp"],
      run: () => timeline.scrollBy(-timeline.surface.height * 0.8),
    },
    {
      title: "Scroll down",
      keys: ["PageDown"],
      run: () => timeline.scrollBy(timeline.surface.height * 0.8),
    },
  );
}
