/** Numbers as people read and type them. */

/** @import {Site} from "./types.js" */
/** @typedef {[string, number][]} Units largest first */

/** @type {Units} */
const TIMES = [
  ["d", 86400e9],
  ["h", 3600e9],
  ["min", 60e9],
  ["s", 1e9],
  ["ms", 1e6],
  ["µs", 1e3],
  ["ns", 1],
];
/** @type {Units} */
const SIZES = [
  ["TB", 1e12],
  ["GB", 1e9],
  ["MB", 1e6],
  ["kB", 1e3],
  ["B", 1],
];
/** @type {Units} */
const COUNTS = [
  ["G", 1e9],
  ["M", 1e6],
  ["k", 1e3],
  ["", 1],
];

/**
 * @param {number} value
 * @param {Units} units
 * @param {string} space
 */
function threeDigits(value, units, space = " ") {
  const [unit, scale] =
    units.find((each) => Math.abs(value) >= each[1] * 0.9995) ?? units[units.length - 1];
  const size = Math.abs(value / scale);
  const decimals = scale === 1 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
  return (value / scale).toFixed(decimals) + space + unit;
}

/** @param {number} ns */
export const duration = (ns) => threeDigits(ns, TIMES);

/** @param {number} ns a round number, which gets no trailing zeros */
export function roundDuration(ns) {
  const exact = TIMES.find(
    ([, scale], index) => Math.abs(ns) >= scale && (index > 2 || ns % scale === 0),
  );
  return exact ? `${Number((ns / exact[1]).toPrecision(6))} ${exact[0]}` : "0";
}

/** @param {number} bytes */
export const size = (bytes) => threeDigits(bytes, SIZES);

/** @param {number} number */
export const shortCount = (number) => threeDigits(number, COUNTS, "");

const grouped = new Intl.NumberFormat("en-US");
const precise = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 6 });

/** @param {number} number */
export const count = (number) => grouped.format(number);

/**
 * @param {number} number
 * @param {string} noun
 * @param {string} plural
 */
export const counted = (number, noun, plural = `${noun}s`) =>
  `${count(number)} ${number === 1 ? noun : plural}`;

/** @param {number} share */
export const percent = (share) => `${(Number.isFinite(share) ? share * 100 : 0).toFixed(1)}%`;

/**
 * A moment, to the nanosecond: `29d 23:59:58.123 456 789`, or `1.500 000 000 s`.
 * @param {number} ns
 * @param {number} unit digits below it are left out
 */
export function moment(ns, unit = 1) {
  const rest = Math.abs(ns) % 1e9;
  const seconds = (Math.abs(ns) - rest) / 1e9;
  const digits = String(rest).padStart(9, "0");
  const groups = [1e9, 1e6, 1e3].filter((scale) => unit < scale);
  const fraction = groups.map((_, index) => digits.slice(3 * index, 3 * index + 3)).join(" ");
  const [sign, tail] = [ns < 0 ? "-" : "", fraction ? `.${fraction}` : ""];
  if (seconds < 60) return `${sign}${seconds}${tail} s`;
  const clock = new Date(seconds * 1000).toISOString().slice(seconds < 3600 ? 14 : 11, 19);
  return `${sign}${seconds >= 86400 ? `${Math.floor(seconds / 86400)}d ` : ""}${clock}${tail}`;
}

/** @param {number} ns */
export const exactDuration = (ns) =>
  ns < 1000 ? duration(ns) : `${duration(ns)} (${count(ns)} ns)`;

/**
 * @param {number} value
 * @param {string} format
 */
export function plotValue(value, format) {
  if (!Number.isFinite(value)) return String(value);
  if (format === "bytes" && Math.abs(value) < 1e15) return size(value);
  if (format === "percent" && Math.abs(value) < 1e15) return `${value.toFixed(1)}%`;
  if (Number.isSafeInteger(value)) return count(value);
  return Math.abs(value) < 1e-4 || Math.abs(value) >= 1e15
    ? value.toExponential(4)
    : precise.format(value);
}

/** @param {string} text such as `16.7ms`, `60 fps`, or a bare number of milliseconds */
export function parseBudget(text) {
  const [, number, unit] = /^\s*(\d*[.,]?\d+)\s*(\S*)\s*$/.exec(text.toLowerCase()) ?? [];
  const amount = Number(number?.replace(",", "."));
  const name = unit === "us" || unit === "μs" ? "µs" : unit || "ms";
  const scale = TIMES.find((each) => each[0] === name)?.[1] ?? Number.NaN;
  const ns = Math.round(name === "fps" || name === "hz" ? 1e9 / amount : amount * scale);
  return Number.isSafeInteger(ns) && ns > 0 ? ns : null;
}

export const UNNAMED = "(no name)";

/** @param {string} text right-to-left text would otherwise reorder the figures beside it */
export const isolated = (text) => (/[\u0590-\uffff]/.test(text) ? `\u2068${text}\u2069` : text);

/** @param {string} name without its classes and namespaces */
export function shortened(name) {
  if (name.startsWith("import ")) return name.slice(7);
  return name.includes(" ") ? name : name.replace(/^.*(\.|::)(?=[^\d.:])/, "");
}

/** @param {Pick<Site, "file" | "line">} site */
export function place(site) {
  const name = /(?:[^/]+\/(?=__\w+__\.py$))?[^/]*$/.exec(site.file ?? "")?.[0];
  return name
    ? `${name.replace(/^<frozen (.*)>$/, "$1")}${site.line == null ? "" : `:${site.line}`}`
    : "";
}

/** @param {Site & {image?: string | null}} frame goes by its image if it has no source */
export const framePlace = (frame) =>
  place(
    frame.image && (!frame.file || frame.file === "[unknown]")
      ? { ...frame, file: frame.image }
      : frame,
  );

const FORMULA = /^(?!-\d+(\.\d+)?(e[+-]?\d+)?$)[=+\-@\t\r]/;

/**
 * Text that a spreadsheet would run gets an apostrophe in front. A negative number needs none.
 * @param {(string | number)[][]} rows
 */
export function csv(rows) {
  /** @param {string | number} value */
  const cell = (value) =>
    typeof value === "number" ? value : `"${value.replace(FORMULA, "'$&").replaceAll('"', '""')}"`;
  return rows.map((row) => `${row.map(cell).join()}\n`).join("");
}

/** @param {number} share */
export const signedPercent = (share) =>
  share >= 100 ? "over +9,999%" : `${share > 0 ? "+" : ""}${percent(share)}`;
