/** The heading of a process: its lifetime, and how it ended. */

import { duration, moment } from "../core/format.js";
import { state } from "../core/state.js";
import { theme } from "../core/theme.js";
import { viewport, wholeTrace } from "../core/viewport.js";
import { fitted, widthOf } from "../widgets/surface.js";

/** @import {Interval, Process} from "../core/types.js" */
/** @import {Row} from "./rows.js" */

/**
 * @param {Process} process
 * @returns {Row}
 */
export function processRow(process) {
  const hasFailed = Boolean(
    process.exit_code || process.signal || process.cause?.startsWith("uncaught"),
  );
  /** @returns {Interval} */
  const lifetime = () => [process.start_ns, process.end_ns ?? wholeTrace()[1]];
  return {
    key: `p${process.id}`,
    processId: process.id,
    name: process.name,
    detail: `pid ${process.pid}`,
    isHeading: true,
    isIdle: !hasFailed && process !== state.overview.processes[0],
    startsFolded: false,
    wants: [],
    height: () => theme.lane + 4,
    draw({ context, top, height }) {
      const [left, right] = lifetime().map((ns) =>
        Math.min(Math.max(viewport.x(ns), -2), viewport.width + 2),
      );
      context.fillStyle = theme.surface;
      context.fillRect(0, top, viewport.width, height);
      context.fillStyle = theme.raised;
      context.fillRect(left, top, Math.max(right - left, 1), height);
      if (!hasFailed || right < 0 || right > viewport.width) return;
      const text = fitted(
        context,
        process.cause ?? "",
        Math.max(right, viewport.width - right) - 12,
      );
      context.fillStyle = theme.bad;
      context.fillRect(Math.round(right) - 1, top, 2, height);
      context.fillText(
        text,
        right > viewport.width / 2 ? right - widthOf(context, text) - 6 : right + 6,
        top + height / 2,
      );
    },
    hit(_, x) {
      const [start, end] = lifetime();
      if (x < viewport.x(start) - 2 || x > viewport.x(end) + 2) return null;
      return {
        extent: [start, end],
        tip: {
          title: `${process.name} (pid ${process.pid})`,
          facts: [
            ["Command", process.command?.slice(0, 400)],
            ["Start", moment(start)],
            ["Length", duration(end - start)],
            ["End", process.cause],
          ],
        },
      };
    },
  };
}
