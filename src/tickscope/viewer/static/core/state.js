/** All that the page knows and shows, in one place, apart from the viewport. */

/** @import {Annotation, Call, Frame, Interval, Overview, Status} from "./types.js" */
/** @import {Culprit} from "./waits.js" */

/** The part of the state that a link carries. */
export const LINKED = {
  trace: 0,
  /** The selection that every panel follows: this range, on these tracks (all, if none). */
  range: /** @type {Interval | null} */ (null),
  tracks: /** @type {number[]} */ ([]),
  /** The zone whose details are shown: its id, its track, and a time at which it ran. */
  zone: /** @type {[number, number, number] | null} */ (null),
  /** The site in the find panel, and the band of its histogram. */
  find: /** @type {number | null} */ (null),
  band: /** @type {Interval | null} */ (null),
  source: /** @type {number | null} */ (null),
  /** The stack frame in the source panel, while that has no site. */
  frame: /** @type {number | null} */ (null),
  panel: "statistics",
  frameSet: "",
  budget: /** @type {number | null} */ (null),
  filter: "",
  showsIdle: false,
  /** Keys of rows. `toggled` are folded or unfolded against their default. */
  toggled: /** @type {string[]} */ ([]),
  pinned: /** @type {string[]} */ ([]),
  hidden: /** @type {string[]} */ ([]),
  /** Each is `ROW<OTHER` or `ROW>OTHER`, for a row that was dragged above or below another. */
  moves: /** @type {string[]} */ ([]),
  scroll: 0,
  /** Whatever else a panel wants in the link, by name. */
  options: /** @type {Record<string, string>} */ ({}),
};

export const state = {
  ...structuredClone(LINKED),
  overview: /** @type {Overview} */ ({
    start_ns: 0,
    end_ns: 0,
    processes: [],
    threads: [],
    frame_sets: [],
    plots: [],
    images: [],
    cpus: [],
    gpus: [],
    locks: [],
    waiters: [],
    has_flows: false,
    crashes: [],
    problems: [],
  }),
  status: /** @type {Status} */ ({
    version: "",
    end_ns: 0,
    size_bytes: 0,
    live: false,
    replaced: false,
    capture: null,
  }),
  /** Trails `status.version`, so that panels stay readable while a trace grows. */
  panelVersion: "",
  following: /** @type {"" | "time" | "frames"} */ (""),
  /** The frame last gone to. */
  pickedFrame: /** @type {Frame | null} */ (null),
  /** The moment whose frame image is shown. */
  playhead: 0,
  isPlaying: false,
  connected: true,
  hasQuit: false,
  failure: "",
  annotations: /** @type {Annotation[]} */ ([]),
  /** The listed calls of the find panel. */
  outliers: /** @type {Call[]} */ ([]),
  /** The wait in the Waits panel, with what its holder did. */
  culprit: /** @type {Culprit | null} */ (null),
  /** Counts changes of settings, fonts and theme. */
  look: 0,
};

/** @typedef {typeof state} State */

/** @type {{keys: (keyof State)[], listener: () => void}[]} */
const watchers = [];

/** @param {Partial<State>} changes */
export function update(changes) {
  const keys = /** @type {(keyof State)[]} */ (Object.keys(changes));
  const changed = keys.filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  for (const watcher of watchers) {
    if (changed.some((key) => watcher.keys.includes(key))) watcher.listener();
  }
}

/**
 * Calls `listener` now, and after each change of one of `keys`.
 * @param {(keyof State)[]} keys
 * @param {() => void} listener
 */
export function watch(keys, listener) {
  watchers.push({ keys, listener });
  listener();
}

export const EVERYTHING = /** @type {(keyof State)[]} */ (Object.keys(state));

/**
 * @param {string} name
 * @param {string[]} [allowed] the first is the default, also for a mangled link
 */
export function option(name, allowed) {
  const value = Object.hasOwn(state.options, name) ? state.options[name] : "";
  return !allowed || allowed.includes(value) ? value : allowed[0];
}

/** @param {string} text */
export const isId = (text) => /^\d{1,10}$/.test(text) && Number(text) < 2 ** 31;

/** @param {string} name */
export const idOption = (name) => (isId(option(name)) ? Number(option(name)) : null);

/** @param {Record<string, string>} values an empty one is taken out */
export function setOptions(values) {
  const entries = Object.entries({ ...state.options, ...values });
  update({ options: Object.fromEntries(entries.filter(([, value]) => value)) });
}

/** The selection, as parameters of a request. */
export function selection() {
  return { start: state.range?.[0], end: state.range?.[1], tracks: state.tracks.join() || null };
}

/**
 * @template T
 * @param {T[]} list
 * @param {T} item
 */
export function toggledIn(list, item) {
  return list.includes(item) ? list.filter((each) => each !== item) : [...list, item];
}
