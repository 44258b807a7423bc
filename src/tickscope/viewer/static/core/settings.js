/** Preferences. They are kept in a cookie, since local storage is lost with each new port. */

import { state, update } from "./state.js";

/** The first value of each is its default. */
export const CHOICES = {
  theme: ["system", "dark", "light"],
  colors: ["zone", "file", "thread"],
  names: ["shortened", "whole"],
  ghosts: ["shown", "hidden"],
  states: ["shown", "hidden"],
  flows: ["all", "selected", "hidden"],
  depth: ["64", "2", "4", "8", "16", "32", "256", "1024", "16384"],
  scale: ["100%", "85%", "115%", "130%", "150%", "200%"],
};
const COOKIE = "tickscope";
const YEAR_SECONDS = 365 * 86400;

const saved = new URLSearchParams(
  decodeURIComponent(
    new RegExp(`(?:^|; )${COOKIE}=((?:\\w|%3D|%26|%25)*)`).exec(document.cookie)?.[1] ?? "",
  ),
);

/** @param {keyof typeof CHOICES} name */
export function setting(name) {
  return CHOICES[name].find((value) => value === saved.get(name)) ?? CHOICES[name][0];
}

/** @param {string} name */
export const savedNumber = (name) => Number(saved.get(name)) || null;

/**
 * @param {string} name
 * @param {string | number} value
 */
export function save(name, value) {
  saved.set(name, String(value));
  // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API is too new for many browsers
  document.cookie = `${COOKIE}=${encodeURIComponent(String(saved))}; path=/; max-age=${YEAR_SECONDS}; samesite=strict`;
  update({ look: state.look + 1 });
}
