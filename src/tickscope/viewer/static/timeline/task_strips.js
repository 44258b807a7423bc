/** Under a thread, whose turn it was. Above a task's or fiber's zones, its life and its turns. */

import { revealRow, showInterval, threadKey, threadName } from "../core/actions.js";
import { counted, duration, exactDuration, moment, UNNAMED } from "../core/format.js";
import { state } from "../core/state.js";
import { chosenTask, showTask, taskNames } from "../core/tasks.js";
import { paintOf, theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { drawBars, spanAt } from "./bars.js";
import { FLAGS } from "./windows.js";

/** @import {Thread} from "../core/types.js" */
/** @import {Style} from "./bars.js" */
/** @import {Hit, Row, Scene} from "./rows.js" */
/** @import {Spans} from "./windows.js" */
/** @typedef {{spans: Spans, index: number}} Found */

const DEEPEST_TURNS = 3;
const GAP = 2;

/**
 * @param {Spans} spans
 * @param {number} index
 */
const namesOf = (spans, index) =>
  taskNames(spans.words.tasks?.[index], spans.words.sites[spans.site_id[index]].name);

/**
 * Tasks of one function share a colour.
 * @type {Style["paint"]}
 */
const paint = (spans, index) =>
  paintOf(spans.words.sites[spans.site_id[index]].name || (spans.words.tasks?.[index] ?? ""));

/**
 * @param {Found} found
 * @param {string} noun
 * @returns {Hit}
 */
function crowdHit({ spans, index }, noun) {
  const [start, end] = [spans.start_ns[index], spans.end_ns[index]];
  return {
    extent: [start, end],
    tip: {
      title: counted(spans.count[index], noun),
      facts: [
        ["Time in them", `${duration(spans.total[index])} of ${duration(end - start)}`],
        ["Longest", duration(spans.high[index])],
      ],
    },
    click: () => showInterval([start, end]),
  };
}

/**
 * @param {Found} found
 * @param {number} trackId whose turn it is
 * @param {number} threadId
 * @param {string} title
 * @returns {Hit}
 */
function turnHit(found, trackId, threadId, title) {
  const { spans, index } = found;
  if (spans.count[index] > 1) return crowdHit(found, "turn");
  const [start, end] = [spans.start_ns[index], spans.end_ns[index]];
  return {
    extent: [start, end],
    tip: {
      title: title || UNNAMED,
      facts: [
        ["This turn", exactDuration(end - start)],
        ["Start", moment(start)],
        ["Thread", threadName(threadId)],
      ],
    },
    click() {
      showTask(trackId, start);
      revealRow(threadKey(trackId));
    },
  };
}

/**
 * @param {Found} found
 * @returns {Hit}
 */
function lifeHit(found) {
  const { spans, index } = found;
  if (spans.count[index] > 1) return crowdHit(found, "task");
  const [start, end] = [spans.start_ns[index], spans.end_ns[index]];
  return {
    extent: [start, end],
    tip: {
      title: namesOf(spans, index)[0] || UNNAMED,
      facts: [
        ["Life", exactDuration(end - start)],
        ["Start", moment(start)],
        Boolean(spans.flags[index] & FLAGS.open) && ["Note", "It has not ended."],
      ],
    },
    click: () => showTask(spans.owner[index], start),
  };
}

/**
 * @param {Row} row
 * @param {Thread} thread
 * @returns {Row}
 */
function withTurns(row, thread) {
  const id = String(thread.id);
  /** @param {boolean} isFolded */
  const laneCount = (isFolded) => (isFolded ? 1 : Math.min(thread.turn_depth, DEEPEST_TURNS));
  /** @param {boolean} isFolded */
  const height = (isFolded) => laneCount(isFolded) * theme.lane + GAP;
  /** @param {Scene} scene */
  const above = (scene) => ({ ...scene, height: scene.height - height(scene.isFolded) });
  /** @param {Scene} scene */
  const lanesOf = (scene) => ({
    top: scene.top + above(scene).height,
    count: laneCount(scene.isFolded),
  });
  return {
    ...row,
    wants: [...row.wants, ["turns", id]],
    height: (isFolded) => row.height(isFolded) + height(isFolded),
    laneNames: [
      {
        name: "tasks",
        get top() {
          return row.height(false); // which grows with ghost zones
        },
      },
    ],
    draw(scene) {
      row.draw(above(scene));
      drawBars(scene.context, scene.pieces("turns", id), lanesOf(scene), { paint, names: namesOf });
    },
    hit(scene, x, y) {
      const lane = Math.floor((y - lanesOf(scene).top) / theme.lane);
      if (lane < 0) return row.hit(above(scene), x, y);
      const found = spanAt(scene.pieces("turns", id), x, lane);
      const [name] = found ? namesOf(found.spans, found.index) : [""];
      return found && turnHit(found, found.spans.id[found.index], thread.id, name);
    },
  };
}

/**
 * Solid where it ran. Turns too small to tell apart are as strong as their share of the time.
 * @param {Scene} scene
 * @param {Thread} track
 * @param {number} top
 */
function drawOwnTurns({ context, pieces }, track, top) {
  for (const { spans, from, to, left, right } of pieces("own_turns", String(track.id))) {
    for (let index = from; index < to; index++) {
      const [start, end] = [spans.start_ns[index], spans.end_ns[index]];
      const [x0, x1] = [Math.max(viewport.x(start), left), Math.min(viewport.x(end), right)];
      if (x1 < x0) continue;
      const name = spans.words.sites[spans.site_id[index]].name;
      context.fillStyle = paintOf(name || track.name).fill;
      context.globalAlpha = end > start ? Math.max(spans.total[index] / (end - start), 0.6) : 1;
      context.fillRect(Math.round(x0), top, Math.max(Math.round(x1 - x0), 1), theme.lane - 1);
    }
  }
  context.globalAlpha = 1;
}

/**
 * @param {Row} row
 * @param {Thread} track
 * @returns {Row}
 */
function withLife(row, track) {
  const id = String(track.id);
  const hasMore =
    track.zones > 0 || track.messages > 0 || state.overview.waiters.includes(track.id);
  const height = () => theme.lane + (hasMore ? 0 : GAP);
  /** @param {Scene} scene */
  const below = (scene) => ({
    ...scene,
    top: scene.top + height(),
    height: scene.height - height(),
  });
  /** @type {Style["isOutlined"]} */
  const isOutlined = (spans, index) => {
    const chosen = state.panel === "tasks" && spans.count[index] === 1 && chosenTask();
    if (!chosen || chosen.track !== track.id) return false;
    return spans.start_ns[index] <= chosen.time && chosen.time <= spans.end_ns[index];
  };
  return {
    ...row,
    startsFolded: hasMore ? row.startsFolded : undefined,
    wants: [...row.wants, ["tasks", id], ["own_turns", id]],
    height: (isFolded) => (hasMore ? row.height(isFolded) : GAP) + height(),
    laneTop: (lane) => (hasMore ? height() + (row.laneTop?.(lane) ?? 0) : GAP),
    draw(scene) {
      const lanes = { top: scene.top + GAP, count: 1 };
      drawOwnTurns(scene, track, lanes.top);
      const style = { paint, names: namesOf, isOutlined, isGhostly: true };
      drawBars(scene.context, scene.pieces("tasks", id), lanes, style);
      if (hasMore) row.draw(below(scene));
    },
    hit(scene, x, y) {
      if (hasMore && y >= scene.top + height() + GAP) return row.hit(below(scene), x, y);
      const life = spanAt(scene.pieces("tasks", id), x, null);
      const turn = spanAt(scene.pieces("own_turns", id), x, null, 0);
      if (!turn || (life && life.spans.count[life.index] > 1)) return life && lifeHit(life);
      const [name] = life ? namesOf(life.spans, life.index) : [track.name];
      return turnHit(turn, track.id, turn.spans.id[turn.index], name);
    },
  };
}

/**
 * @param {Row} row
 * @param {Thread} thread
 */
export function withTaskStrips(row, thread) {
  if (thread.takes_turns) return withLife(row, thread);
  return thread.turn_depth ? withTurns(row, thread) : row;
}
