/** Keeps the view in the URL, after the `#`, where the server never sees it. */

import { setBusy } from "./busy.js";
import { EVERYTHING, LINKED, state, update, watch } from "./state.js";
import { viewport } from "./viewport.js";

const SETTLE_MS = 120;

/** @param {string} text */
const integers = (text) => {
  const numbers = text.split(",").map(Number);
  return text && numbers.every(Number.isSafeInteger) ? numbers : [];
};
/** @param {string} text */
const natural = (text) => integers(text).find((number) => number >= 0);
/** @param {string} text */
const interval = (text) => {
  const [start, end] = integers(text);
  return start <= end ? [start, end] : undefined;
};
/** @param {string} text */
const siteId = (text) => (/^\d{1,9}$/.test(text) ? Number(text) : undefined);
/** @param {string} text */
const keys = (text) => text.split(",");

/**
 * What cannot be read is left at its default.
 * @type {Record<Exclude<keyof typeof LINKED, "options">, (text: string) => unknown>}
 */
const READERS = {
  trace: natural,
  range: interval,
  tracks: (text) => integers(text).filter((id) => id >= 0 && id < 2 ** 31),
  zone: (text) =>
    /^\d{1,15},\d{1,9},\d{1,16}$/.test(text) && integers(text).length ? integers(text) : undefined,
  find: siteId,
  band: (text) => (text.includes("-") ? undefined : interval(text)),
  source: siteId,
  frame: (text) => integers(text).find((id) => id > 0 && id < 2 ** 31),
  panel: String,
  frameSet: String,
  budget: (text) => natural(text) || undefined,
  filter: String,
  showsIdle: (text) => text === "true",
  toggled: keys,
  pinned: keys,
  hidden: keys,
  moves: keys,
  scroll: natural,
};
const NAMES = /** @type {(keyof typeof READERS)[]} */ (Object.keys(READERS));

/** Takes the state from the URL. Returns the stretch of time to show, if it names one. */
export function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const read = NAMES.map((name) => {
    const text = given.get(name);
    return [name, (text === null ? undefined : READERS[name](text)) ?? LINKED[name]];
  });
  const others = [...given].filter(([name]) => name !== "view" && !Object.hasOwn(READERS, name));
  update({ ...Object.fromEntries(read), options: Object.fromEntries(others) });
  return interval(given.get("view") ?? "");
}

function currentHash() {
  const changed = NAMES.filter((name) => String(state[name]) !== String(LINKED[name]));
  const entries = changed.map((name) => [name, String(state[name])]);
  // A link to a view that follows the newest events goes on following.
  if (!state.following) entries.unshift(["view", viewport.interval().join()]);
  const query = new URLSearchParams([...entries, ...Object.entries(state.options)]);
  return `#${String(query).replaceAll("%2C", ",")}`;
}

export function keepAddress() {
  let timer = 0;
  const writeSoon = () => {
    if (timer || currentHash() === (location.hash || "#")) return;
    setBusy(writeSoon, true);
    timer = setTimeout(() => {
      timer = 0;
      history.replaceState(null, "", currentHash());
      setBusy(writeSoon, false);
    }, SETTLE_MS);
  };
  watch(EVERYTHING, writeSoon);
  viewport.listeners.push(writeSoon);
  addEventListener("hashchange", () => {
    const { trace } = state;
    const view = readAddress();
    if (state.trace !== trace) location.reload();
    else if (view) {
      update({ following: "" });
      viewport.jump(view[0], view[1] - view[0]);
    }
  });
}
