/** Colours, fonts and sizes for drawing on a canvas. They come from the style sheets. */

import { setting } from "./settings.js";
import { state, update, watch } from "./state.js";

/** @import {Site} from "./types.js" */
/** @typedef {{fill: string, ink: string, line: string}} Paint */

const VARIABLES = /** @type {const} */ ([
  "page",
  "surface",
  "raised",
  "line",
  "grid",
  "merged",
  "text",
  "muted",
  "accent",
  "accent-wash",
  "shade",
  "good",
  "warn",
  "bad",
  "bad-wash",
  "note",
  "note-wash",
]);
/** Hues that stay apart from each other, and from the red of trouble. */
const HUES = [212, 158, 268, 36, 188, 322, 96, 236, 18, 172, 292, 54, 200, 134];
const KIND_COLORS = new Map([
  ["gc", 0xc2643c],
  ["import", 0x7d8799],
]);

export const theme = {
  .../** @type {Record<(typeof VARIABLES)[number], string>} */ ({}),
  isDark: true,
  scale: 1,
  /** The height of one lane of bars. */
  lane: 18,
  font: "",
};

/** @type {Map<string | number, Paint>} */
const paints = new Map();
const prefersLight = matchMedia("(prefers-color-scheme: light)");

export function keepTheme() {
  prefersLight.addEventListener("change", () => update({ look: state.look + 1 }));
  watch(["look"], () => {
    const root = document.documentElement;
    theme.isDark =
      setting("theme") === "system" ? !prefersLight.matches : setting("theme") === "dark";
    theme.scale = Number.parseInt(setting("scale"), 10) / 100;
    root.dataset.theme = theme.isDark ? "dark" : "light";
    root.style.setProperty("--scale", String(theme.scale));
    const style = getComputedStyle(root);
    for (const name of VARIABLES) theme[name] = style.getPropertyValue(`--${name}`);
    theme.lane = Math.round(18 * theme.scale);
    theme.font = `${11 * theme.scale}px ${style.fontFamily}`;
    paints.clear();
  });
}

/** @param {string} text */
function paintOfText(text) {
  let hash = 2166136261;
  for (let index = 0; index < text.length; index++)
    hash = Math.imul(hash ^ text.charCodeAt(index), 16777619);
  const [hue, shade] = [HUES[(hash >>> 8) % HUES.length], ((hash >>> 20) % 3) * 4];
  return theme.isDark
    ? {
        fill: `hsl(${hue} 42% ${33 + shade}%)`,
        ink: "#f4f6fa",
        line: `hsl(${hue} 70% 66%)`,
      }
    : {
        fill: `hsl(${hue} 62% ${72 + shade}%)`,
        ink: "#14181f",
        line: `hsl(${hue} 66% 42%)`,
      };
}

/** @param {number} rgb */
function paintOfColor(rgb) {
  const channels = [(rgb >> 16) & 255, (rgb >> 8) & 255, rgb & 255];
  const [red, green, blue] = channels.map((each) => each * 0.8 + (theme.isDark ? 24 : 255) * 0.2);
  return {
    fill: `rgb(${red} ${green} ${blue})`,
    ink: 0.299 * red + 0.587 * green + 0.114 * blue > 135 ? "#14181f" : "#fff",
    line: `rgb(${channels.join(" ")})`,
  };
}

/** @param {string | number} source a colour as 0xRRGGBB, or any text to pick one by */
export function paintOf(source) {
  let paint = paints.get(source);
  if (!paint) {
    paint = typeof source === "number" ? paintOfColor(source) : paintOfText(source);
    paints.set(source, paint);
  }
  return paint;
}

/** @param {Site} site */
export function paintOfSite(site) {
  if (setting("colors") === "file") return paintOf(site.file ?? site.kind ?? "");
  return paintOf(site.color ?? KIND_COLORS.get(site.kind ?? "") ?? site.name);
}

/** @param {string} level */
export function colorOfLevel(level) {
  if (level === "error" || level === "fatal") return theme.bad;
  return level === "warning" ? theme.warn : level === "info" ? theme.accent : theme.muted;
}
