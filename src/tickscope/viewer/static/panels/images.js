/** Plays the frame images in step with the timeline. */

import { report } from "../core/api.js";
import { setBusy } from "../core/busy.js";
import { addCommands } from "../core/commands.js";
import { button, chooser, element, setChoices, setText, setValue } from "../core/dom.js";
import { decode, paint } from "../core/dxt1.js";
import { counted, moment } from "../core/format.js";
import { chosenSet } from "../core/frame_sets.js";
import { captionOf, loadShot, ShotLoader, shotAt } from "../core/images.js";
import { play, seek, stopPlaying } from "../core/playback.js";
import { idOption, option, setOptions, state, update } from "../core/state.js";
import { wholeTrace } from "../core/viewport.js";

/** @import {Shot} from "../core/images.js" */
/** @import {Panel} from "../page/dock.js" */

const SPEEDS = ["1", "0.01", "0.1", "0.25", "0.5", "2", "4"];

function chosenReel() {
  const [{ images }, wanted] = [state.overview, idOption("reel") ?? chosenSet()?.process_id];
  return images.find((each) => each.process_id === wanted) ?? images.at(0);
}

function togglePlaying() {
  update({ panel: "images" });
  if (state.isPlaying) stopPlaying();
  else if (chosenReel()) play(() => Number(option("speed", SPEEDS)));
}

/** @type {Promise<unknown>} so that quick presses of a key each count */
let lastStep = Promise.resolve();

/** @param {boolean} isForwards */
function step(isForwards) {
  const reason = {};
  const move = async () => {
    const processId = chosenReel()?.process_id;
    if (processId === undefined) return;
    const present = await loadShot(processId, state.playhead);
    const time = isForwards ? present.until : present.from - 1;
    const other = Number.isFinite(time) ? await loadShot(processId, time) : null;
    if (other?.image) seek(other.from);
  };
  update({ panel: "images" });
  stopPlaying();
  setBusy(reason, true);
  lastStep = lastStep
    .then(move)
    .catch(report)
    .finally(() => setBusy(reason, false));
}

/** @type {Panel["create"]} */
function create() {
  const canvas = element("canvas", { role: "img", ariaLabel: "Frame image" });
  const [caption, details] = [element("strong"), element("span", "muted")];
  const toggle = button("", togglePlaying, { className: "play" });
  const speeds = chooser(
    "Speed",
    (speed) => setOptions({ speed }),
    SPEEDS.toSorted().map((each) => [each, `${each}×`]),
  );
  const reels = chooser("Process", (reel) => setOptions({ reel }));
  const slider = element("input", { type: "range", className: "fill", ariaLabel: "Playhead" });
  slider.oninput = () => seek(Number(slider.value));
  slider.onpointerup = () => slider.blur();
  /** @type {(text: string, title: string, key: string, isForwards: boolean) => HTMLElement} */
  const stepper = (text, title, key, isForwards) => {
    addCommands({ title, keys: [key], run: () => step(isForwards) });
    return button(text, () => step(isForwards), { ariaLabel: title, title });
  };
  addCommands({ title: "Play or pause the images", keys: ["K"], run: togglePlaying });
  const controls = element(
    "div",
    "options",
    stepper("‹", "Previous image", "J", false),
    toggle,
    stepper("›", "Next image", "L", true),
    speeds,
    reels,
    slider,
    element("span", "image-caption", caption, details),
  );
  const player = element("div", "column", controls, element("div", "screen", canvas));
  const hint = element(
    "p",
    "empty",
    "This trace has no frame images. Call tickscope.frame_image(array) in each frame.",
  );

  const loader = new ShotLoader();
  /** @type {Shot | null} */
  let shown = null;
  /** @param {Shot} shot */
  const show = (shot) => {
    if (shot === shown) return;
    const { image } = shot;
    shown = shot;
    canvas.hidden = !image;
    setText(caption, image ? captionOf(image) : "No image yet");
    setText(details, image ? `${image.width}×${image.height}` : "");
    if (image) paint(canvas, decode(image));
  };
  /** @param {Shot} shot the playhead may have passed it, and it is still the best there is */
  const arrive = (shot) => {
    if (shot.processId === chosenReel()?.process_id)
      show(shotAt(shot.processId, state.playhead) ?? shot);
  };
  return {
    element: element("div", "column", player, hint),
    update() {
      const [reel, { images, processes }, [start, end]] = [
        chosenReel(),
        state.overview,
        wholeTrace(),
      ];
      [player.hidden, hint.hidden, reels.hidden] = [!reel, Boolean(reel), images.length < 2];
      if (!reel) return;
      setChoices(
        reels,
        images.map(({ process_id, count }) => {
          const process = processes.find((each) => each.id === process_id);
          return [
            String(process_id),
            `${process?.name} (pid ${process?.pid}), ${counted(count, "image")}`,
          ];
        }),
      );
      setValue(reels, String(reel.process_id));
      setValue(speeds, option("speed", SPEEDS));
      setText(toggle, state.isPlaying ? "Pause playback" : "Play");
      Object.assign(slider, { min: start, max: end, value: state.playhead });
      slider.ariaValueText = moment(state.playhead, 1000);
      const shot = shotAt(reel.process_id, state.playhead);
      if (shot) show(shot);
      loader.want(reel.process_id, [state.playhead], arrive);
    },
  };
}

/** @type {Panel} */
export default { id: "images", title: "Images", order: 200, create };
