/** Why the slow frames were slow: the causes, the frames of one, and all causes of one frame. */

import { revealRow, showInterval, threadKey } from "../core/actions.js";
import { Query } from "../core/api.js";
import { addCommands } from "../core/commands.js";
import { button, chooser, element, fill, setChoices, setText, setValue } from "../core/dom.js";
import { count, counted, duration } from "../core/format.js";
import { chosenSet, goToFrame, seriesId } from "../core/frame_sets.js";
import { option, selection, setOptions, state, update } from "../core/state.js";
import { Table, withShare } from "../widgets/table.js";

/** @import {Frame} from "../core/types.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Column} from "../widgets/table.js" */

/**
 * @typedef {{kind: string, name: string, excess_ns: number, text: string}} Reason
 * @typedef {Reason & {start_ns: number | null, end_ns: number | null}} Cause
 * @typedef {Reason & {count: number, label: string | null,
 *   frames: [pid: number, index: number][]}} Finding
 * @typedef {Frame & Record<"pid" | "typical_ns" | "excess_ns", number>
 *   & {track_id: number | null, label: string | null, causes: Cause[]}} SlowFrame
 * @typedef {Record<"count" | "slow", number> & Record<"typical_ns" | "slow_from_ns", number | null>
 *   & {set: string}} Figures
 * @typedef {{done: number, sets: Figures[], findings: Finding[], frames: SlowFrame[]}} Explanation
 */

/** @param {Reason} reason */
const keyOf = (reason) => `${reason.kind} ${reason.name}`;

/** @param {Finding} finding */
const sentence = ({ label, text }) =>
  element(
    "span",
    { title: text },
    label && element("bdi", "muted", `${label}: `),
    element("bdi", {}, text),
  );

const isAboutCalls = () => state.find !== null && (option("whyOf") === "calls" || !chosenSet());
const noun = () => (isAboutCalls() ? "call" : "frame");

/** @param {Explanation} found */
function verdict({ sets, done }) {
  const [first] = sets;
  if (!first) return done < 1 ? "" : `No ${noun()} lies wholly inside the range.`;
  const [all, slow] = /** @type {const} */ (["count", "slow"]).map((key) =>
    sets.reduce((sum, each) => sum + each[key], 0),
  );
  const some = `${slow ? count(slow) : "None"} of ${counted(all, noun())} of ${first.set}`;
  if (sets.length > 1) return `${some} ran long for their process.`;
  if (first.slow_from_ns === null) return `With ${counted(all, noun())}, nothing is typical yet.`;
  const typical = duration(first.typical_ns ?? 0);
  return `${some} took over ${duration(first.slow_from_ns)}; the typical one took ${typical}.`;
}

/**
 * @param {SlowFrame} frame
 * @param {Cause} cause
 */
function causeLine(frame, cause) {
  const show = () => {
    const [start, end] = [cause.start_ns, cause.end_ns];
    if (start === null || end === null) goToFrame(frame);
    else showInterval([start, end], 0.25);
    if (frame.track_id) revealRow(threadKey(frame.track_id));
  };
  return element(
    "li",
    {},
    withShare(`+${duration(cause.excess_ns)}`, cause.excess_ns / frame.excess_ns),
    element("bdi", {}, cause.text),
    button("Show", show, { className: "link" }),
  );
}

/** @param {SlowFrame} frame */
function details(frame) {
  const times = `took ${duration(frame.dur_ns)}; the typical one ${duration(frame.typical_ns)}`;
  return [
    element("strong", {}, `${isAboutCalls() ? "Call" : "Frame"} ${count(frame.index)} ${times}`),
    frame.label && element("p", "muted", element("bdi", {}, frame.label)),
    frame.causes.length
      ? element("ul", "causes", ...frame.causes.map((cause) => causeLine(frame, cause)))
      : element("p", "empty", "It was no slower than that."),
  ];
}

/** @type {Panel["create"]} */
function create(isShown) {
  /** @type {Explanation} */
  let known = { done: 0, sets: [], findings: [], frames: [] };
  /** @type {SlowFrame | undefined} one that is not among the slow */
  let other;

  /** @type {Column<Finding>[]} */
  const findingColumns = [
    { title: "Cause, in its worst frame", cell: sentence },
    { title: "Frames", width: 5, className: "number", cell: (each) => count(each.count) },
    { title: "Lost", width: 6, className: "number", cell: (each) => duration(each.excess_ns) },
  ];
  const findings = new Table("Findings", findingColumns, {
    pick(finding) {
      const isChosen = option("why") === keyOf(finding);
      setOptions({ why: isChosen ? "" : keyOf(finding) });
      if (!isChosen) goToFrame(framesOf(finding)[0]);
    },
  });
  /** @type {Column<SlowFrame>[]} */
  const frameColumns = [
    { title: "Slow", width: 5, cell: (frame) => count(frame.index) },
    { title: "Time", width: 6, className: "number", cell: (frame) => duration(frame.dur_ns) },
    { title: "First cause", cell: (frame) => frame.causes[0]?.name ?? "" },
  ];
  const frames = new Table("Slow frames", frameColumns, { pick: goToFrame });
  const subject = chooser("Explain", (whyOf) => setOptions({ whyOf, why: "" }));
  const heading = element("bdi");
  const one = element("div", { className: "scrolls padded", role: "group", ariaLabel: "Causes" });

  /** @param {Finding} finding */
  const framesOf = (finding) =>
    finding.frames.flatMap(([pid, index]) =>
      known.frames.filter((frame) => frame.pid === pid && frame.index === index),
    );
  /** @param {SlowFrame} frame */
  const isPicked = (frame) => frame.start_ns === state.pickedFrame?.start_ns;

  /** @type {SlowFrame | null | undefined} */
  let drawn = null;
  const draw = () => {
    const chosen = known.findings.find((each) => keyOf(each) === option("why"));
    findings.show(known.findings, known.done < 1 ? "" : "There is nothing to explain.");
    findings.mark((each) => each === chosen);
    frames.show(chosen ? framesOf(chosen) : known.frames);
    const shown = [...known.frames, ...(other ? [other] : [])].find(isPicked) ?? frames.rows[0];
    frames.mark((each) => each === shown);
    if (shown === drawn) return;
    drawn = shown;
    fill(one, ...(shown ? details(shown) : [element("p", "empty", "Click any frame to ask.")]));
  };
  /** @param {Explanation} found */
  const showAll = (found) => {
    if (found.done < 1 && known.done === 1 && state.status.live) return; // it is starting over
    known = found;
    setText(heading, verdict(found));
    draw();
  };
  /** @param {Explanation} found */
  const showOther = (found) => {
    other = found.frames[0] ?? other;
    draw();
  };
  const all = new Query("explain", showAll, isShown);
  const single = new Query("explain", showOther, isShown);

  const columns = element(
    "div",
    "columns",
    element("div", "column wide", element("div", "options", subject, heading), findings.element),
    element("div", "column narrow", frames.element),
    element("div", "column", one),
  );
  const hint = element(
    "p",
    "empty",
    "This trace has no frames. Pick a zone under Find zone to have its slow calls explained.",
  );
  return {
    element: element("div", "column", columns, hint),
    update() {
      const [set, picked] = [chosenSet(), state.pickedFrame];
      hint.hidden = Boolean(set) || isAboutCalls();
      columns.hidden = !hint.hidden;
      subject.hidden = !set || state.find === null;
      setChoices(subject, [
        ["frames", "Frames"],
        ["calls", "Calls of the found zone"],
      ]);
      setValue(subject, isAboutCalls() ? "calls" : "frames");
      const ofSet = set && !isAboutCalls() ? { set: seriesId(set), budget: state.budget } : null;
      const about = isAboutCalls() ? { site: state.find } : ofSet;
      all.ask(about && { ...selection(), ...about });
      const isUnlisted = picked && ofSet && !known.frames.some(isPicked);
      single.ask(isUnlisted ? { ...selection(), ...ofSet, frame: picked.index } : null);
      draw();
    },
  };
}

addCommands({ title: "Why was it slow?", keys: ["Y"], run: () => update({ panel: "why" }) });

/** @type {Panel} */
export default { id: "why", title: "Why slow?", order: 91, create };
