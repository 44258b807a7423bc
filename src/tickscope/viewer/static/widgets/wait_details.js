/** One wait: the blocked stack, beside what the holder was doing. */

import { goToZone, revealRow, showFrame, showInterval, threadKey } from "../core/actions.js";
import { Query } from "../core/api.js";
import { button, element, facts, fill, link, setText } from "../core/dom.js";
import { duration, exactDuration, moment, UNNAMED } from "../core/format.js";
import { setOptions, state, update } from "../core/state.js";
import { chosenWait, extentOf, framed, waitTitle } from "../core/waits.js";
import { CallStack } from "./stack.js";
import { TimeSplit, waitTable } from "./time_split.js";

/** @import {Fact} from "../core/dom.js" */
/** @import {StackFrame} from "../core/types.js" */
/** @import {Culprit, Holder, Wait} from "../core/waits.js" */

/** @param {StackFrame | null} frame */
const frameLink = (frame) => frame && link(framed(frame), () => showFrame(frame.id));

/**
 * @param {string} name
 * @param {number} trackId
 */
const trackLink = (name, trackId) => link(name || UNNAMED, () => revealRow(threadKey(trackId)));

/** @param {Holder["zone"]} zone */
const zoneLink = (zone) =>
  zone &&
  link(zone.site.name || UNNAMED, () => {
    goToZone(zone);
    update({ panel: "zone" });
  });

/**
 * @param {Wait} wait
 * @param {Holder | null} holder
 * @returns {Fact[]}
 */
function factsOf(wait, holder) {
  const heldNs = holder ? holder.end_ns - holder.start_ns : 0;
  return [
    ["Time", exactDuration(wait.dur_ns) + (wait.open ? "; it has not ended" : "")],
    ["Start", moment(wait.start_ns)],
    ["Waiter", trackLink(wait.track, wait.track_id)],
    ["Waiting in", frameLink(wait.place)],
    ["Held by", holder ? trackLink(wait.holder ?? "", wait.holder_id) : "not known"],
    [wait.kind === "gil" ? "Holder in" : "Taken in", frameLink(wait.holder_place)],
    holder && ["Holder's zone", zoneLink(holder.zone)],
    holder && heldNs < wait.dur_ns && ["Held for", `${duration(heldNs)} of the wait`],
  ];
}

/** @param {() => boolean} isShown */
export function waitDetails(isShown) {
  const [title, details] = [element("strong"), element("div")];
  /** @param {(wait: Wait) => void} act */
  const withWait = (act) => () => state.culprit?.wait && act(state.culprit.wait);
  const actions = [
    button(
      "Zoom",
      withWait((wait) => showInterval(extentOf(wait), 0.25)),
    ),
    button(
      "Set range",
      withWait((wait) => update({ range: extentOf(wait) })),
    ),
    button("All waits", () => setOptions({ wait: "" })),
  ];
  const [split, waits] = [
    new TimeSplit(),
    waitTable("The holder's waits", "The holder waited for"),
  ];
  const meanwhile = element("div", {}, element("div", "muted", "Meanwhile, the holder was:"));
  meanwhile.append(split.element);
  const [blocked, held, sampled] = ["Waiter's stack", "Holder's stack", "Holder, as sampled"].map(
    (label) => new CallStack(label, isShown),
  );
  const columns = [
    element(
      "div",
      "column wide",
      element("div", "options", title, element("span", "spacer"), ...actions),
      element("div", "scrolls padded", details, meanwhile),
    ),
    element("div", "column stacked", blocked.element, waits.element),
    element("div", "column stacked", held.element, sampled.element),
  ];
  const showStacks = () => {
    const { wait, holder, blocked_stack_id } = state.culprit ?? {};
    blocked.show(blocked_stack_id ?? null);
    held.show(wait?.holder_stack_id ?? null);
    const isNew = holder?.sampled_stack_id !== wait?.holder_stack_id;
    sampled.show(isNew ? (holder?.sampled_stack_id ?? null) : null);
    columns[1].hidden = blocked.element.hidden && waits.element.hidden;
    columns[2].hidden = held.element.hidden && sampled.element.hidden;
  };
  /** @param {Culprit} culprit */
  const show = (culprit) => {
    const { wait, holder = null, done } = culprit;
    setText(title, wait ? waitTitle(wait) : done < 1 ? "" : "This trace has no such wait.");
    fill(details, wait && facts(factsOf(wait, holder)));
    split.show(holder?.split ?? null);
    waits.show(holder?.waits ?? []);
    [meanwhile.hidden, waits.element.hidden] = [split.element.hidden, !waits.rows.length];
    update({ culprit });
  };
  const query = new Query("holder", show, isShown);
  return {
    element: element("div", "columns", ...columns),
    update() {
      const chosen = chosenWait();
      query.ask(chosen);
      if (!chosen) update({ culprit: null });
      showStacks();
    },
  };
}
