/** Everything that a key or the palette can do. Any module may add to it. */

import { report } from "./api.js";

/**
 * @typedef {object} Command
 * @property {string} title
 * @property {string[]} [keys] such as `F`, `?` or `Ctrl+Alt+R`; on a Mac, Command is Ctrl too
 * @property {() => unknown} run
 */

/** @type {Command[]} */
export const commands = [];

/** @type {(() => Command[])[]} more for the palette, which come and go */
export const paletteSources = [];

/** @param {Command[]} added */
export function addCommands(...added) {
  commands.push(...added);
}

/** @param {Command} command */
export function runCommand(command) {
  Promise.resolve(command.run()).catch(report);
}

/** @param {KeyboardEvent} event */
export function isTyping(event) {
  return (
    event.target instanceof Element &&
    event.target.closest("input, select, textarea, dialog") !== null
  );
}

/** @param {KeyboardEvent} event */
function nameOf(event) {
  // Alt and other alphabets change the character, but a letter is still meant.
  const isLatin = /^[ -~]$/.test(event.key);
  const key = !isLatin && event.code.startsWith("Key") ? event.code.slice(3) : event.key;
  const name = key === " " ? "Space" : key.length === 1 ? key.toUpperCase() : key;
  if (event.getModifierState("AltGraph")) return name;
  return `${event.ctrlKey || event.metaKey ? "Ctrl+" : ""}${event.altKey ? "Alt+" : ""}${name}`;
}

export function listenForKeys() {
  addEventListener("keydown", (event) => {
    const [name, { target }] = [nameOf(event), event];
    if (!(target instanceof HTMLElement) || target.closest("dialog")) return;
    if (isTyping(event) && !name.startsWith("Ctrl+")) {
      if (name === "Escape") {
        event.preventDefault(); // a search box would be emptied
        target.blur();
      }
      return;
    }
    if (name === "Space" && target.matches("button:focus-visible")) return;
    const command = commands.find((each) => each.keys?.includes(name));
    if (!command) return;
    event.preventDefault();
    runCommand(command);
  });
}
