/** The panels under the timeline, and the selection that they all follow. */

import { showInterval, threadName } from "../core/actions.js";
import { progress, progressEvents } from "../core/api.js";
import { oncePerFrame } from "../core/busy.js";
import { addCommands } from "../core/commands.js";
import { button, element, followDrag, setText } from "../core/dom.js";
import { counted, duration, moment } from "../core/format.js";
import { save, savedNumber } from "../core/settings.js";
import { EVERYTHING, state, update, watch } from "../core/state.js";
import { hideTooltip } from "../widgets/tooltip.js";

/**
 * The default export of a module in `panels/`.
 * @typedef {object} Panel
 * @property {string} id
 * @property {string} title
 * @property {number} order
 * @property {(isShown: () => boolean) => {element: HTMLElement, update: () => void}} create
 *   `update` is called after any change of the state, while the panel is shown
 */

const FIRST_HEIGHT = 36; // percent of the window

function selectionChips() {
  const range = button("", () => state.range && showInterval(state.range), {
    className: "chip",
    title: "Show the range",
  });
  const tracks = button("", () => update({ tracks: [] }), {
    className: "chip",
    title: "Select all tracks again",
  });
  const clear = button("Clear", () => update({ range: null, tracks: [] }), {
    className: "link",
    ariaLabel: "Clear the selection",
  });
  const whole = element(
    "span",
    {
      className: "muted",
      title: "Ctrl+drag selects a range, and a click on a name selects its track",
    },
    "Whole trace",
  );
  watch(["range", "tracks", "overview"], () => {
    const [start, end] = state.range ?? [0, 0];
    setText(range, `${duration(end - start)} from ${moment(start, (end - start) / 100)}`);
    setText(
      tracks,
      state.tracks.length === 1
        ? threadName(state.tracks[0]).slice(0, 30)
        : counted(state.tracks.length, "track"),
    );
    [range.hidden, tracks.hidden] = [!state.range, !state.tracks.length];
    clear.hidden = range.hidden && tracks.hidden;
    whole.hidden = !clear.hidden;
  });
  return element(
    "div",
    { className: "group", role: "group", ariaLabel: "Selection" },
    whole,
    range,
    tracks,
    clear,
  );
}

function progressNote() {
  const note = element("span", { className: "warning", role: "status" });
  progressEvents.addEventListener("change", () => {
    setText(
      note,
      progress.size ? `Partial: ${Math.floor(Math.min(...progress.values()) * 100)}% read` : "",
    );
  });
  return note;
}

/** @param {Panel[]} panels */
export function createDock(panels) {
  const [divider, tabList] = [element("div", "divider"), element("div", { role: "tablist" })];
  const dock = element(
    "section",
    "dock",
    divider,
    element(
      "div",
      "dock-bar",
      tabList,
      element("span", "spacer"),
      progressNote(),
      selectionChips(),
    ),
  );
  let height = savedNumber("dock") ?? FIRST_HEIGHT;
  const resize = () => {
    dock.style.height = panels.some(({ id }) => id === state.panel) ? `${height}vh` : "";
  };
  divider.onpointerdown = (press) => {
    press.preventDefault();
    const move = (/** @type {PointerEvent} */ event) => {
      height = Math.min(Math.max(100 * (1 - event.clientY / innerHeight), 12), 80);
      resize();
    };
    followDrag(press, move, () => save("dock", Math.round(height)));
  };

  panels.forEach(({ id, title, create }, index) => {
    const isShown = () => state.panel === id;
    const [made, toggle] = [create(isShown), () => update({ panel: isShown() ? "none" : id })];
    const tab = button(title, toggle, { role: "tab" });
    const panel = element(
      "div",
      { className: "panel", role: "tabpanel", ariaLabel: title },
      made.element,
    );
    const refresh = oncePerFrame(() => isShown() && made.update());
    tabList.append(tab);
    dock.append(panel);
    addCommands({
      title: `Panel: ${title}`,
      keys: index < 9 ? [String(index + 1)] : undefined,
      run: toggle,
    });
    watch(["panel"], () => {
      [tab.ariaSelected, panel.hidden] = [String(isShown()), !isShown()];
    });
    watch(EVERYTHING, () => isShown() && refresh());
  });
  watch(["panel"], () => {
    hideTooltip();
    resize();
  });
  return dock;
}
