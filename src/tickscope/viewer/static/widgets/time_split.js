/** What became of some time, as a bar with a legend, and the waits that took part of it. */

import { element, fill, swatch } from "../core/dom.js";
import { duration, percent, UNNAMED } from "../core/format.js";
import { framed, goToHolder, waitAt } from "../core/waits.js";
import { Table } from "./table.js";

/** @import {Split, Wait} from "../core/waits.js" */
/** @import {Column} from "./table.js" */

/** @type {[keyof Split, string, string][]} with the names of their colours */
const PARTS = [
  ["running_ns", "Running", "good"],
  ["gil_ns", "Waiting for the GIL", "note"],
  ["lock_ns", "Waiting for a lock", "bad"],
  ["blocked_ns", "Blocked", "muted"],
  ["preempted_ns", "Preempted", "warn"],
  ["suspended_ns", "Suspended", "accent"],
  ["unknown_ns", "Not known", "merged"],
];

/** @param {Split} split */
function caveat(split) {
  if (split.coarse_ns) return "Without context switches, running and blocked time are estimates.";
  if (!split.sampled_ns) return "";
  return "Running and blocked time come from samples, which count a preempted thread as running.";
}

export class TimeSplit {
  element = element("div", { className: "split", role: "group", ariaLabel: "Time split" });

  /** @param {Split | null} split it hides if nothing is known */
  show(split) {
    const parts = PARTS.filter(([key]) => split && split[key] > 0);
    this.element.hidden = parts.every(([key]) => key === "unknown_ns");
    if (!split) return;
    const whole = parts.reduce((sum, [key]) => sum + split[key], 0);
    const pieces = parts.map(([key, title, color]) => {
      const piece = element("span", { title });
      Object.assign(piece.style, { flexGrow: split[key] / whole, background: `var(--${color})` });
      return piece;
    });
    const legend = parts.map(([key, title, color]) =>
      element(
        "li",
        {},
        swatch(`var(--${color})`),
        `${title} `,
        element("strong", {}, duration(split[key])),
        element("span", "muted", ` ${percent(split[key] / whole)}`),
      ),
    );
    const note = caveat(split);
    fill(
      this.element,
      element("div", "bar", ...pieces),
      element("ul", {}, ...legend),
      note && element("div", "muted", note),
    );
  }
}

/**
 * A click on a row goes to its holder.
 * @param {string} label
 * @param {string} title of the first column
 */
export function waitTable(label, title) {
  /** @type {Column<Wait>[]} */
  const columns = [
    { title, width: title.length / 2 + 3, cell: (wait) => wait.name || UNNAMED },
    {
      title: "Held by",
      cell(wait) {
        const text = [wait.holder ?? "not known", framed(wait.holder_place)].filter(Boolean);
        return element("span", { title: text.join(" in ") }, text.join(" in "));
      },
    },
    { title: "Time", width: 6, className: "number", cell: (wait) => duration(wait.dur_ns) },
  ];
  return new Table(label, columns, {
    pick: (wait) => goToHolder(waitAt(wait, wait.start_ns, wait.track_id)),
  });
}
