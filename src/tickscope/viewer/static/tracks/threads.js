/** A row for each thread: its messages and samples, and under them its zones by depth. */

import { findZone, threadKey } from "../core/actions.js";
import {
  count,
  duration,
  exactDuration,
  isolated,
  moment,
  place,
  shortCount,
  shortened,
  UNNAMED,
} from "../core/format.js";
import { setting } from "../core/settings.js";
import { option, state, update } from "../core/state.js";
import { paintOf, paintOfSite, theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { drawBars, spanAt } from "../timeline/bars.js";
import { crashAt, drawCrashMarks } from "../timeline/crash_marks.js";
import { drawGhosts, ghostAt, ghostLanes, hasGhosts } from "../timeline/ghosts.js";
import { withLaneGroups } from "../timeline/lane_groups.js";
import { drawMessageMarks, messageAt, messageStrip } from "../timeline/message_marks.js";
import { drawSampleMarks, sampleAt, sampleStrip } from "../timeline/sample_marks.js";
import { withStateStrip } from "../timeline/state_strip.js";
import { withTaskStrips } from "../timeline/task_strips.js";
import { withWaitMarks } from "../timeline/wait_marks.js";
import { FLAGS } from "../timeline/windows.js";
import { mergedHit, siteOf } from "../timeline/zone_spans.js";

/** @import {Site, Thread} from "../core/types.js" */
/** @import {Lanes, Style} from "../timeline/bars.js" */
/** @import {Hit, Row, Scene, TrackKind} from "../timeline/rows.js" */
/** @import {Piece, Spans, Want} from "../timeline/windows.js" */

/** With more threads than this, each starts as one lane. */
const MANY_THREADS = 24;
/** A thread keeps room for this many lanes, and gets more only where it has them. */
const STEADY_LANES = 3;
const PAD = 2;

/** @type {Map<number, number>} by track */
const lanesInSight = new Map();

/**
 * @param {Spans} spans
 * @param {number} index
 */
const nameOf = (spans, index) =>
  (spans.words.labels?.[spans.id[index]] ?? siteOf(spans, index).name) || UNNAMED;

/**
 * Imports nest deeply at every start, so they get room only where they can be read.
 * @param {Piece} piece
 */
function lanesNeeded({ spans, from, to }) {
  for (let index = to - 1; index >= from; index--) {
    const { kind } = siteOf(spans, index);
    const isWide = spans.end_ns[index] - spans.start_ns[index] > 40 * viewport.nsPerPixel;
    if (isWide || (kind !== "import" && kind !== "gc")) return spans.lane[index] + 1;
  }
  return 0;
}

/**
 * @param {Thread} thread
 * @param {Hit | null} hover
 * @returns {Style}
 */
function styleOf(thread, hover) {
  const [scheme, shortens] = [setting("colors"), setting("names") === "shortened"];
  const [band, found] = state.panel === "find" ? [state.band, state.find] : [null, null];
  // Only a zone's whole duration can be told from its bar.
  const [low, high] = band && !option("measure") ? band : [1, 0];
  /** @type {Map<Site, ReturnType<typeof paintOf>>} */
  const paints = new Map();
  return {
    paint(spans, index) {
      if (scheme === "thread") return paintOf(`${thread.name} ${thread.id}`);
      const [site, own] = [siteOf(spans, index), spans.words.colors?.[spans.id[index]]];
      if (own !== undefined && scheme === "zone") return paintOf(own);
      if (!paints.has(site)) paints.set(site, paintOfSite(site));
      return paints.get(site) ?? paintOf("");
    },
    names(spans, index) {
      const name = nameOf(spans, index);
      const isWhole = !(spans.flags[index] & (FLAGS.suspended | FLAGS.resumed | FLAGS.open));
      const isWide = spans.high[index] > 90 * viewport.nsPerPixel;
      return [
        ...(isWhole && isWide ? [`${isolated(name)}  ${duration(spans.high[index])}`] : []),
        name,
        shortens ? shortened(name) : name,
      ];
    },
    isDimmed(spans, index) {
      if (!band) return false;
      return (
        siteOf(spans, index).id !== found || spans.high[index] < low || spans.high[index] > high
      );
    },
    isOutlined(spans, index) {
      if (spans.count[index] > 1) return false;
      return spans.id[index] === state.zone?.[0] || siteOf(spans, index).id === hover?.siteId;
    },
  };
}

/**
 * Lights up the listed calls, which may be far too small to have bars of their own.
 * @param {CanvasRenderingContext2D} context
 * @param {Thread} thread
 * @param {Lanes} lanes
 */
function drawOutliers(context, thread, lanes) {
  if (state.panel !== "find" || !state.band) return;
  context.strokeStyle = theme.warn;
  context.lineWidth = 2;
  for (const call of state.outliers) {
    const [left, right] = [viewport.x(call.start_ns), viewport.x(call.start_ns + call.dur_ns)];
    if (call.track_id !== thread.id || right < 0 || left > viewport.width) continue;
    const [start, end] = [
      Math.round(Math.max(left, -3)),
      Math.round(Math.min(right, viewport.width + 3)),
    ];
    context.strokeRect(
      start,
      lanes.top + Math.min(call.depth, lanes.count - 1) * theme.lane + 1,
      Math.max(end - start, 1),
      theme.lane - 3,
    );
  }
  context.lineWidth = 1;
}

/**
 * @param {Thread} thread
 * @param {{spans: Spans, index: number}} found
 * @returns {Hit}
 */
function zoneHit(thread, { spans, index }) {
  const [start, end, site, flags] = [
    spans.start_ns[index],
    spans.end_ns[index],
    siteOf(spans, index),
    spans.flags[index],
  ];
  /** @type {[string, string]} */
  const owner = [thread.takes_turns ? "Track" : "Thread", thread.name];
  if (spans.count[index] > 1) {
    const merged = mergedHit({ spans, index }, "zone", owner);
    return {
      ...merged,
      click: (event) => (event.ctrlKey || event.metaKey ? findZone(site.id) : merged.click(event)),
    };
  }
  const isSlice = flags & (FLAGS.suspended | FLAGS.resumed);
  return {
    extent: [start, end],
    siteId: site.id,
    zone: [spans.id[index], thread.id, start],
    tip: {
      title: nameOf(spans, index),
      facts: [
        nameOf(spans, index) !== site.name && ["Zone", site.name],
        [isSlice ? "This stretch" : "Time", exactDuration(end - start)],
        ["Start", moment(start)],
        owner,
        ["Source", place(site)],
        flags & FLAGS.open
          ? ["Note", "It has not ended."]
          : isSlice
            ? ["Note", "It was suspended, and ran in several stretches."]
            : null,
      ],
    },
    click(event) {
      if (event.ctrlKey || event.metaKey) findZone(site.id);
      else
        update({
          zone: [spans.id[index], thread.id, start],
          source: site.id,
          panel: state.panel === "source" ? "source" : "zone",
        });
    },
  };
}

/**
 * @param {Thread} thread
 * @param {boolean} isOneOfMany
 * @returns {Row}
 */
function threadRow(thread, isOneOfMany) {
  const [id, limit, isHaunted] = [String(thread.id), Number(setting("depth")), hasGhosts(thread)];
  const deepest = Math.min(thread.depth, limit);
  /** @param {boolean} isFolded */
  const laneCount = (isFolded) =>
    isFolded
      ? 1
      : Math.max(
          Math.min(lanesInSight.get(thread.id) ?? 0, isHaunted ? limit : deepest),
          Math.min(STEADY_LANES, deepest),
          1,
        );
  const maySuspend = thread.takes_turns && thread.zones > 0;
  const hasBars = thread.depth > 0 || isHaunted;
  /** @param {boolean} isFolded */
  const samplesTop = (isFolded) =>
    thread.messages && (hasBars || thread.samples) && !isFolded ? messageStrip() : 0;
  /** @param {boolean} isFolded */
  const strip = (isFolded) =>
    samplesTop(isFolded) + (thread.samples && hasBars ? sampleStrip() : 0);
  /** @param {Scene} scene */
  const lanesOf = ({ top, isFolded }) => ({
    top: top + PAD + strip(isFolded),
    count: laneCount(isFolded),
  });
  const hasMore = isHaunted || thread.depth > 1 || (thread.depth > 0 && thread.messages > 0);
  return {
    key: threadKey(thread.id),
    processId: thread.process_id,
    trackId: thread.id,
    name: thread.name,
    detail:
      thread.depth > deepest
        ? `${count(thread.depth - deepest)} levels cut`
        : thread.zones
          ? `${shortCount(thread.zones)} ${thread.zones === 1 ? "zone" : "zones"}`
          : thread.samples
            ? "sampled"
            : "",
    isIdle: thread.idle,
    startsFolded: hasMore ? isOneOfMany : undefined,
    wants: Object.entries({
      zones: true,
      messages: thread.messages,
      samples: thread.samples,
      ghosts: isHaunted,
      suspended: maySuspend,
    })
      .filter(([, isWanted]) => isWanted)
      .map(([table]) => /** @type {Want} */ ([table, id])),
    height: (isFolded) => strip(isFolded) + laneCount(isFolded) * theme.lane + 2 * PAD,
    laneTop: (lane) => PAD + strip(false) + lane * theme.lane,
    draw(scene) {
      const [pieces, lanes] = [scene.pieces("zones", id), lanesOf(scene)];
      if (isHaunted) drawGhosts(scene, thread, lanes);
      const style = styleOf(thread, scene.hover);
      const suspended = maySuspend ? scene.pieces("suspended", id) : [];
      drawBars(scene.context, suspended, lanes, { ...style, isGhostly: true });
      drawBars(scene.context, pieces, lanes, style);
      drawOutliers(scene.context, thread, lanes);
      if (thread.samples)
        drawSampleMarks(scene, thread, scene.top + PAD + samplesTop(scene.isFolded));
      if (thread.messages) drawMessageMarks(scene, thread);
      drawCrashMarks(scene, thread);
      if (!pieces.length) return;
      const ghosts = isHaunted ? scene.pieces("ghosts", id) : [];
      lanesInSight.set(
        thread.id,
        Math.max(...[...pieces, ...suspended].map(lanesNeeded), ...ghosts.map(ghostLanes)),
      );
      if (laneCount(scene.isFolded) !== lanes.count) scene.redraw();
    },
    hit(scene, x, y) {
      const mark =
        thread.messages && (y < scene.top + messageStrip() || !(hasBars || thread.samples))
          ? messageAt(scene, thread, x)
          : null;
      const lanes = lanesOf(scene);
      const lane = Math.floor((y - lanes.top) / theme.lane);
      /** @param {string} table */
      const under = (table) =>
        lane < lanes.count ? spanAt(scene.pieces(table, id), x, lane) : null;
      const found = under("zones") ?? (maySuspend ? under("suspended") : null);
      return (
        crashAt(scene, thread, x, y) ??
        mark ??
        (found && zoneHit(thread, found)) ??
        (thread.samples && (lane < 0 || !hasBars) ? sampleAt(scene, thread, x) : null) ??
        (isHaunted && lane < lanes.count ? ghostAt(scene, thread, x, lane) : null)
      );
    },
  };
}

/** @type {TrackKind} */
export default {
  order: 20,
  rows({ threads }) {
    const areMany = threads.filter((each) => !each.idle && !each.host_id).length > MANY_THREADS;
    return withLaneGroups(threads, (thread) => {
      const row = withWaitMarks(threadRow(thread, areMany), thread.id);
      return withStateStrip(withTaskStrips(row, thread), thread);
    });
  },
};
