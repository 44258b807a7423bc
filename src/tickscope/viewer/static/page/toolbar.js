/** The bar at the top: the trace, the live capture, the frames and the rows. */

import { report, request } from "../core/api.js";
import { addCommands } from "../core/commands.js";
import { openAfresh, reconnect } from "../core/connection.js";
import { button, chooser, element, searchBox, setChoices, setText, setValue } from "../core/dom.js";
import {
  count,
  counted,
  duration,
  parseBudget,
  percent,
  shortCount,
  size,
} from "../core/format.js";
import { budgetOf, chosenSet, currentFrame, findFrame, seriesId } from "../core/frame_sets.js";
import { save } from "../core/settings.js";
import { setOptions, state, update, watch } from "../core/state.js";
import { theme } from "../core/theme.js";
import { viewport, wholeTrace } from "../core/viewport.js";
import { followMode } from "../timeline/follow.js";
import { showConnect } from "./connect.js";
import { showHelp, showPalette, showSettings } from "./dialogs.js";

/** @typedef {{path: string, name: string}} TraceFile */

/** @param {TraceFile[]} traces */
function traceGroup(traces) {
  const { path, name } = traces[state.trace];
  const isAmbiguous = new Set(traces.map((each) => each.name)).size < traces.length;
  const picker = chooser(
    "Trace",
    (value) => openAfresh(Number(value)),
    traces.map((each, index) => [String(index), isAmbiguous ? each.path : each.name]),
  );
  picker.value = String(state.trace);
  const extent = element("span", "muted");
  watch(["status", "overview"], () =>
    setText(extent, `${duration(wholeTrace()[1])}, ${size(state.status.size_bytes)}`),
  );
  const title =
    traces.length > 1 ? picker : element("span", { className: "file", title: path }, name);
  return element(
    "div",
    "group",
    element("img", { src: "icon.svg", alt: "tickscope" }),
    title,
    extent,
  );
}

function flightGroup() {
  const ask = () => request("snapshot", {}, "POST").catch(report);
  const show = () =>
    request("show_snapshot", {}, "POST").then(({ trace }) => openAfresh(trace), report);
  const [saver, opener] = [button("Snapshot", ask), button("Open last", show)];
  const group = element("div", "group", saver, opener);
  watch(["status"], () => {
    const { capture } = state.status;
    [group.hidden, opener.hidden] = [!capture?.keep_ns, !capture?.snapshot];
    if (!capture) return;
    setText(saver, capture.is_saving ? "Saving…" : "Snapshot");
    saver.title = `Save the last ${duration(capture.keep_ns)} as a trace of its own`;
    opener.title = capture.snapshot;
  });
  addCommands({ title: "Save a snapshot of the flight recording", run: ask });
  return group;
}

function liveGroup() {
  const toggle = () =>
    update({ following: state.following || !state.status.live ? "" : followMode() });
  const stop = () => request("stop", {}, "POST").catch(report);
  const [rate, pause] = [element("span", "rate"), button("", toggle, { className: "narrow" })];
  const stopper = button("Stop", stop, { title: "End the recording. The program runs on." });
  const follow = (/** @type {string} */ value) =>
    update({ following: value === "frames" ? "frames" : "time" });
  const modes = chooser("Follow", follow, [
    ["time", "at this zoom"],
    ["frames", "newest frames"],
  ]);
  const group = element(
    "div",
    "group",
    element("span", "live-mark", "● Live"),
    rate,
    pause,
    modes,
    stopper,
  );
  watch(["status", "following", "overview"], () => {
    const { live, capture } = state.status;
    if (state.following && state.following !== followMode())
      setOptions({ follow: state.following === "frames" ? "frames" : "" });
    [group.hidden, stopper.hidden, modes.hidden] = [!live, !capture, !chosenSet()];
    setText(pause, state.following ? "Pause" : "Follow");
    setValue(modes, followMode());
    if (!capture) return;
    const full =
      capture.buffer_share > 0.25 ? `, buffer ${percent(capture.buffer_share)} full` : "";
    const backlog = capture.behind_ns ? `, ${duration(capture.behind_ns)} behind` : full;
    setText(rate, `${shortCount(capture.events_per_second)} events/s${backlog}`);
    rate.classList.toggle("warning", Boolean(backlog));
  });
  addCommands(
    { title: "Pause or follow a live trace", keys: ["Space"], run: toggle },
    { title: "Stop the capture", run: stop },
  );
  return group;
}

function frameGroup() {
  const sets = chooser("Frame set", (frameSet) => update({ frameSet, budget: null }));
  const number = element("input", {
    className: "narrow",
    placeholder: "frame",
    ariaLabel: "Go to frame",
    pattern: "[0-9,]{1,15}",
  });
  number.onchange = () => {
    if (!number.value || !number.validity.valid) return;
    findFrame("numbered", Number(number.value.replaceAll(",", ""))).catch(report);
    number.blur();
  };
  const budget = element("input", {
    className: "narrow",
    ariaLabel: "Budget",
    title: "The frame budget, such as 8 ms or 144 fps",
  });
  budget.onchange = () => {
    const ns = parseBudget(budget.value);
    budget.setCustomValidity(
      ns || !budget.value ? "" : "Type a time such as 8 ms, or a rate such as 144 fps.",
    );
    if (!budget.reportValidity()) return;
    budget.blur();
    update({ budget: ns });
  };
  /** @type {(text: string, title: string, find: "before" | "after" | "slowest", key: string) => HTMLElement} */
  const step = (text, title, find, key) => {
    addCommands({ title, keys: [key], run: () => findFrame(find) });
    return button(text, () => findFrame(find).catch(report), { ariaLabel: title, title });
  };
  const steps = [
    step("‹", "Previous frame", "before", "ArrowLeft"),
    number,
    step("›", "Next frame", "after", "ArrowRight"),
    step("Slowest", "Slowest frame", "slowest", "!"),
  ];
  const group = element("div", "group", sets, ...steps, element("span", "muted", "Budget"), budget);
  const showNumber = () =>
    setValue(number, currentFrame() ? count(currentFrame()?.index ?? 0) : "");
  viewport.listeners.push(showNumber);
  watch(["overview", "frameSet", "budget"], () => {
    const [set, { frame_sets, processes }] = [chosenSet(), state.overview];
    group.hidden = !set;
    if (!set) return;
    const areSeveral = frame_sets.some((each) => each.process_id !== set.process_id);
    /** @param {number} id */
    const whose = (id) => {
      const process = areSeveral && processes.find((each) => each.id === id);
      if (!process) return "";
      const isAlike = processes.some((each) => each !== process && each.name === process.name);
      return isAlike ? ` (pid ${process.pid})` : ` (${process.name.slice(0, 24)})`;
    };
    setChoices(
      sets,
      frame_sets.map((each) => [seriesId(each), each.name + whose(each.process_id)]),
    );
    setValue(sets, seriesId(set));
    setValue(budget, duration(budgetOf(set)));
    budget.setCustomValidity("");
  });
  return group;
}

function rowGroup() {
  const filter = searchBox("Filter tracks", (text) => update({ filter: text, scroll: 0 }));
  const idle = button("", () => update({ showsIdle: !state.showsIdle }), {
    title: "Show or hide the threads that did little or nothing",
  });
  const hidden = button("", () => update({ hidden: [] }), { title: "Show them again" });
  filter.size = 14;
  watch(["overview", "filter", "showsIdle", "hidden"], () => {
    const idleCount = state.overview.threads.filter((each) => each.idle).length;
    setValue(filter, state.filter);
    setText(idle, `${counted(idleCount, "idle thread")}${state.showsIdle ? "" : " hidden"}`);
    setText(hidden, `${counted(state.hidden.length, "row")} hidden`);
    [idle.hidden, idle.ariaPressed, hidden.hidden] = [
      !idleCount,
      String(state.showsIdle),
      !state.hidden.length,
    ];
  });
  addCommands({ title: "Filter tracks", keys: ["/"], run: () => filter.select() });
  return element("div", "group", hidden, idle, filter);
}

/** @param {TraceFile[]} traces */
export function createToolbar(traces) {
  const groups = [
    traceGroup(traces),
    liveGroup(),
    flightGroup(),
    frameGroup(),
    element("span", "spacer"),
    rowGroup(),
  ];
  addCommands(
    { title: "Commands and tracks", keys: ["Ctrl+K"], run: showPalette },
    {
      title: "Dark or light",
      keys: ["T"],
      run: () => save("theme", theme.isDark ? "light" : "dark"),
    },
    { title: "Settings", run: showSettings },
    { title: "Connect to a program", run: showConnect },
    { title: "Reconnect", keys: ["Ctrl+Alt+R"], run: reconnect },
    { title: "List the keys", keys: ["?"], run: showHelp },
  );
  groups[groups.length - 1].append(
    button("Connect", showConnect, { title: "Capture a program that uses Tracy's client" }),
    button("Settings", showSettings),
    button("?", showHelp, { ariaLabel: "List the keys" }),
  );
  return element("header", "toolbar", ...groups);
}
