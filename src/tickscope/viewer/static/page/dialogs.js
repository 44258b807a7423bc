/** The list of keys, the settings, and the command palette. */

import { commands, paletteSources, runCommand } from "../core/commands.js";
import { chooser, element, facts, fill } from "../core/dom.js";
import { CHOICES, save, setting } from "../core/settings.js";

/** @import {Command} from "../core/commands.js" */
/** @import {Fact} from "../core/dom.js" */

const MOST_LISTED = 12;
/** @type {[string[], string][]} */
const GESTURES = [
  [["W", "S"], "Zoom in, out"],
  [["A", "D"], "Scroll left, right"],
  [["Wheel", "Pinch"], "Zoom"],
  [["Drag", "Two fingers"], "Scroll"],
  [["Shift+wheel", "Alt+wheel"], "Scroll sideways, down"],
  [["Click"], "Zone details"],
  [["Ctrl+click"], "Zone statistics"],
  [["Middle click", "Double click"], "Zoom to its extent"],
  [["Right click"], "Set the range to it"],
  [["Ctrl+drag", "Drag the ruler"], "Set the range"],
  [["Shift+drag"], "Set the range and tracks"],
  [["Click a name"], "Select a track; Ctrl adds"],
  [["Drag a name"], "Move its row"],
];
/** @type {Record<keyof typeof CHOICES, string>} */
const SETTING_TITLES = {
  theme: "Theme",
  colors: "Colour zones by",
  names: "Names that do not fit",
  ghosts: "Ghost zones from samples",
  states: "Thread state strips",
  flows: "Flow arrows",
  depth: "Deepest level shown",
  scale: "Size",
};

/**
 * @param {string} label
 * @param {string} className
 * @param {Node[]} children
 */
export function openDialog(label, className, ...children) {
  const dialog = element("dialog", { ariaLabel: label, className }, ...children);
  dialog.onclose = () => dialog.remove();
  dialog.onpointerdown = (event) => {
    const { left, right, top, bottom } = dialog.getBoundingClientRect();
    const isInside =
      event.clientX >= left &&
      event.clientX <= right &&
      event.clientY >= top &&
      event.clientY <= bottom;
    if (event.target === dialog && !isInside) dialog.close();
  };
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {string[]} keys */
const keyCaps = (keys) =>
  element("span", {}, ...keys.map((key) => element("kbd", {}, key.replace("Arrow", ""))));

export function showHelp() {
  const isPanel = (/** @type {Command} */ each) => Number(each.title.startsWith("Panel"));
  const keyed = commands
    .filter((each) => each.keys)
    .sort((a, b) => isPanel(a) - isPanel(b))
    .map((each) => /** @type {Fact} */ ([keyCaps(each.keys ?? []), each.title]));
  const half = Math.ceil(keyed.length / 2);
  const gestures = GESTURES.map(([keys, title]) => /** @type {Fact} */ ([keyCaps(keys), title]));
  const lists = [gestures, keyed.slice(0, half), keyed.slice(half)].map((list) => facts(list));
  openDialog("Keys", "", element("h2", {}, "Keys and gestures"), element("div", "help", ...lists));
}

export function showSettings() {
  const names = /** @type {(keyof typeof CHOICES)[]} */ (Object.keys(CHOICES));
  const choosers = names.map((name) => {
    const values = [...CHOICES[name]].sort(
      (a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10) || 0,
    );
    const select = chooser(
      SETTING_TITLES[name],
      (value) => save(name, value),
      values.map((value) => [value, value]),
    );
    select.value = setting(name);
    return /** @type {Fact} */ ([SETTING_TITLES[name], select]);
  });
  openDialog("Settings", "", element("h2", {}, "Settings"), facts(choosers));
}

/**
 * How far apart the letters of `wanted` lie in `text`; infinite if they are not all there in order.
 * @param {string} wanted
 * @param {string} text
 */
function looseness(wanted, text) {
  if (text.includes(wanted)) return wanted ? text.length / 1000 : 0;
  let [place, gaps] = [-1, 0];
  for (const letter of wanted) {
    const next = text.indexOf(letter, place + 1);
    if (next < 0) return Number.POSITIVE_INFINITY;
    [place, gaps] = [next, gaps + (place < 0 ? 1 : next - place - 1)];
  }
  return gaps;
}

export function showPalette() {
  const all = [...commands, ...paletteSources.flatMap((source) => source())];
  const input = element("input", {
    placeholder: "A command or a track",
    ariaLabel: "A command or a track",
  });
  const list = element("div", { role: "listbox" });
  const dialog = openDialog("Commands", "palette", input, list);
  let [matches, chosen] = [all, 0];
  /** @param {Command} command */
  const run = (command) => {
    dialog.close();
    runCommand(command);
  };
  const show = () => {
    const scored = all.map((command) => ({
      command,
      score: looseness(input.value.toLowerCase(), command.title.toLowerCase()),
    }));
    matches = scored
      .filter(({ score }) => Number.isFinite(score))
      .sort((a, b) => a.score - b.score)
      .slice(0, MOST_LISTED)
      .map(({ command }) => command);
    chosen = Math.max(Math.min(chosen, matches.length - 1), 0);
    const lines = matches.map((command, index) =>
      element(
        "div",
        { role: "option", ariaSelected: String(index === chosen), onclick: () => run(command) },
        command.title,
        keyCaps(command.keys ?? []),
      ),
    );
    fill(list, ...lines);
  };
  input.oninput = () => {
    chosen = 0;
    show();
  };
  input.onkeydown = (event) => {
    if (event.key === "Enter" && matches.length) run(matches[chosen]);
    else if (event.key === "ArrowDown" || event.key === "ArrowUp")
      chosen += event.key === "ArrowUp" ? -1 : 1;
    else return;
    event.preventDefault();
    show();
  };
  show();
}
