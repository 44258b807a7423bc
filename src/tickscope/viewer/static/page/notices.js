/** Lines under the toolbar for what must not be missed: losses, crashes and a lost server. */

import { centreOn, revealRow, showCrash, threadKey } from "../core/actions.js";
import { report } from "../core/api.js";
import { reconnect } from "../core/connection.js";
import { element, fill, link } from "../core/dom.js";
import { count } from "../core/format.js";
import { state, update, watch } from "../core/state.js";

/** @typedef {{text: string, actions: Record<string, () => void>}} Notice */

/** These are listed under Info, but take nothing from what the timeline shows. */
const QUIET = ["still_recording", "open_zones", "outlived", "cropped_zones", "torn_samples"];

/** @param {import("../core/types.js").Crash} crash */
function goToCrash(crash) {
  centreOn(crash.time_ns);
  revealRow(threadKey(crash.track_id));
  showCrash(crash);
}

/** @param {Set<string>} dismissed kinds of problem */
function currentNotices(dismissed) {
  /** @type {Notice[]} */
  const notices = [];
  const again = () => reconnect().catch(report);
  const problems = state.overview.problems.filter(
    ({ kind }) => !QUIET.includes(kind) && !dismissed.has(kind),
  );
  if (state.hasQuit)
    return [{ text: "The viewer has quit. You can close this page.", actions: {} }];
  if (!state.connected) {
    const text =
      "The viewer's server does not answer. If it has ended, start it again with `tickscope view FILE`.";
    notices.push({ text, actions: { Reconnect: again } });
  }
  if (state.failure)
    notices.push({ text: state.failure, actions: { Dismiss: () => update({ failure: "" }) } });
  if (state.status.replaced)
    notices.push({
      text: "The file has been recorded anew.",
      actions: { "Show the new one": again },
    });
  const crash = state.overview.crashes.at(-1);
  if (problems.length) {
    const [{ kind, count: number, detail }, more] = [problems[0], problems.length - 1];
    const what = kind === "deadlock" ? `Deadlock ${detail}` : detail;
    const dismiss = () => {
      for (const problem of problems) dismissed.add(problem.kind);
      update({ overview: { ...state.overview } });
    };
    notices.push({
      text: `${number > 1 ? `${count(number)} × ` : ""}${what}${more ? ` (and ${more} more)` : ""}`,
      actions: {
        ...(crash && { "Show the crash": () => goToCrash(crash) }),
        Problems: () => update({ panel: "info" }),
        Dismiss: dismiss,
      },
    });
  }
  return notices;
}

export function createNotices() {
  const [list, dismissed] = [element("div"), new Set()];
  let shown = "";
  watch(["overview", "status", "connected", "hasQuit", "failure"], () => {
    const notices = currentNotices(dismissed);
    const signature = JSON.stringify([notices, state.overview.crashes.at(-1)]);
    if (shown === signature) return;
    shown = signature;
    const lines = notices.map(({ text, actions }) => {
      const links = Object.entries(actions).map(([title, run]) => link(title, run));
      return element(
        "div",
        { className: "notice", role: "alert" },
        element("span", { title: text }, text),
        ...links,
      );
    });
    fill(list, ...lines);
  });
  return list;
}
