/** Frame images: those that have come, and asking for more. Drawing never waits for one. */

import { addressOf, report, send } from "./api.js";
import { setBusy } from "./busy.js";
import { element } from "./dom.js";
import { decode, paint } from "./dxt1.js";
import { count, moment } from "./format.js";
import { state } from "./state.js";
import { wholeTrace } from "./viewport.js";

/** @import {Compressed} from "./dxt1.js" */
/** @import {Frame, Series} from "./types.js" */
/** @import {Tip} from "../widgets/tooltip.js" */

/**
 * What a process shows from `from` up to `until`.
 * @typedef {object} Shot
 * @property {number} processId
 * @property {number} from
 * @property {number} until
 * @property {(Compressed & {time_ns: number, frame: number | null}) | null} image
 * @property {string | null} version of the trace, if more of that may change this
 * @property {HTMLCanvasElement} [thumbnail]
 */

const MOST_SHOTS = 400;
const SURE_SHOTS = 64;
const MOST_BYTES = 64 << 20;
const UNSETTLED_NS = 1e9;
const PREVIEW_ROWS = 360;

/** @type {Shot[]} newest first */
let kept = [];

/** @param {Shot} shot */
function keep(shot) {
  let bytes = 0;
  const others = kept.filter(
    (each) => each.processId !== shot.processId || !each.version || each.from !== shot.from,
  );
  kept = [shot, ...others].filter((each, index) => {
    bytes += each.image?.blocks.byteLength ?? 0;
    return index < SURE_SHOTS || (index < MOST_SHOTS && bytes < MOST_BYTES);
  });
}

/**
 * @param {number} processId
 * @param {number} time
 */
export const shotAt = (processId, time) =>
  kept.find((each) => each.processId === processId && each.from <= time && time < each.until);

/**
 * @param {number} processId
 * @param {number} time
 * @returns {Promise<Shot>}
 */
export async function loadShot(processId, time) {
  const [{ version, live }, end] = [state.status, wholeTrace()[1]];
  const response = await send(addressOf("image", { process: processId, time }));
  const buffer = await response.arrayBuffer();
  const length = new DataView(buffer).getUint32(0, true);
  const about = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  const { image } = about;
  // A frame is stored when it has ended, which is after its image.
  const mayGetFrame = live && image?.frame === null && image.time_ns > end - UNSETTLED_NS;
  const shot = {
    processId,
    from: about.from_ns ?? Number.NEGATIVE_INFINITY,
    until: about.until_ns ?? Number.POSITIVE_INFINITY,
    image: image && { ...image, blocks: new DataView(buffer, 4 + length) },
    version: about.until_ns === null || mayGetFrame ? version : null,
  };
  keep(shot);
  return shot;
}

/** One request is under way at most, and always for what is wanted now. */
export class ShotLoader {
  #processId = 0;
  /** @type {number[]} */
  #times = [];
  /** @type {(shot: Shot) => void} */
  #onArrival = () => {};
  #isLoading = false;

  /**
   * @param {number} processId
   * @param {number[]} times
   * @param {(shot: Shot) => void} onArrival
   */
  want(processId, times, onArrival) {
    [this.#processId, this.#onArrival] = [processId, onArrival];
    this.#times = times.slice(0, SURE_SHOTS / 2);
    if (!this.#isLoading && state.connected && this.#next() !== undefined)
      this.#load().catch(report);
  }

  /** Those that are missing come before those that may have changed. */
  #next() {
    const shots = this.#times.map((time) => shotAt(this.#processId, time));
    const missing = shots.indexOf(undefined);
    const stale = shots.findIndex((shot) => shot?.version && shot.version !== state.status.version);
    return this.#times[missing < 0 ? stale : missing];
  }

  async #load() {
    this.#isLoading = true;
    setBusy(this, true);
    try {
      for (let time = this.#next(); time !== undefined; time = this.#next()) {
        this.#times = this.#times.filter((each) => each !== time);
        const shot = await loadShot(this.#processId, time);
        this.#onArrival(shot);
      }
    } finally {
      this.#isLoading = false;
      setBusy(this, false);
    }
  }
}

/** @param {NonNullable<Shot["image"]>} image */
export const captionOf = (image) =>
  image.frame === null ? `At ${moment(image.time_ns, 1000)}` : `Frame ${count(image.frame)}`;

const previewLoader = new ShotLoader();
/** @type {{image: Compressed, canvas: HTMLCanvasElement} | null} */
let preview = null;

/** @param {Compressed} image */
export function previewOf(image) {
  if (preview?.image !== image) {
    const canvas = element("canvas", { className: "preview", role: "img", ariaLabel: "Preview" });
    preview = { image, canvas: paint(canvas, decode(image, PREVIEW_ROWS)) };
  }
  return preview.canvas;
}

/**
 * Adds the image of a frame, or else the last before it.
 * @param {Tip} tip
 * @param {Series} set
 * @param {Frame} frame
 * @param {() => void} onArrival
 * @returns {Tip}
 */
export function withPreview(tip, set, frame, onArrival) {
  if (!state.overview.images.some((each) => each.process_id === set.process_id)) return tip;
  const time = frame.start_ns + (set.name === "main" ? 0 : Math.max(frame.dur_ns - 1, 0));
  previewLoader.want(set.process_id, [time], onArrival);
  const image = shotAt(set.process_id, time)?.image;
  if (!image) return tip;
  const isOwn = image.time_ns >= frame.start_ns && image.time_ns <= frame.start_ns + frame.dur_ns;
  return {
    ...tip,
    facts: [...tip.facts, !isOwn && ["Nearest image", captionOf(image)]],
    picture: previewOf(image),
  };
}
