/** A row for the GIL and for each lock: who held it, and who was blocked. Unfolded, a lane each. */

import { showInterval, threadName } from "../core/actions.js";
import { counted, duration, exactDuration, moment, place, UNNAMED } from "../core/format.js";
import { theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { framed, goToHolder, lockId, lockKey, showLock } from "../core/waits.js";
import { isFolded } from "../timeline/rows.js";
import { fillSpans, markHeight } from "../timeline/wait_marks.js";
import { longestWait, waitHit } from "../timeline/wait_tips.js";
import { FLAGS } from "../timeline/windows.js";
import { fitted } from "../widgets/surface.js";

/** @import {Lock} from "../core/types.js" */
/** @import {Hit, Row, Scene, TrackKind} from "../timeline/rows.js" */
/** @import {Piece, Spans, Want} from "../timeline/windows.js" */

/**
 * @typedef {Spans & Record<"state" | "track_id" | "name", Float64Array>
 *   & {words: {names: (string | null)[]}}} LockSpans `name` is a place in `names`
 */

const [HELD, CONTENDED, BLOCKED] = [0, 1, 2];
/** Beyond so many locks, those that were waited for least start hidden. */
const FEW_LOCKS = 6;
/** So does a GIL that was waited for for less than this share of the trace. */
const IDLE_SHARE = 0.005;
const NARROWEST_TEXT = 26;
const [PAD, TOUCH] = [2, 2];

/** @param {Spans} spans */
const ofLock = (spans) => /** @type {LockSpans} */ (spans);
const summaryHeight = () => theme.lane + markHeight() + 2 * PAD + 1;

/**
 * @param {Scene} scene
 * @param {Piece[]} pieces
 * @param {number} state
 * @param {string} color
 * @param {number} height
 * @param {(trackId: number) => number | undefined} topOf
 */
function drawState({ context }, pieces, state, color, height, topOf) {
  context.fillStyle = color;
  fillSpans(context, pieces, height, (spans, index) =>
    ofLock(spans).state[index] === state ? topOf(ofLock(spans).track_id[index]) : undefined,
  );
}

/**
 * Where holds overlap, as those of a shared lock do, the first keeps its name.
 * @param {CanvasRenderingContext2D} context
 * @param {Piece[]} pieces
 * @param {number} top
 */
function drawHolders(context, pieces, top) {
  context.fillStyle = theme.isDark ? theme.page : "#fff";
  for (const { spans, from, to, left, right } of pieces) {
    let writtenTo = left;
    for (let index = from; index < to; index++) {
      const name = ofLock(spans).words.names[ofLock(spans).name[index]];
      const start = Math.max(viewport.x(spans.start_ns[index]), writtenTo);
      const width = Math.min(viewport.x(spans.end_ns[index]), right) - start;
      if (!name || width < NARROWEST_TEXT) continue;
      context.fillText(fitted(context, name, width - 6), start + 4, top + theme.lane / 2);
      writtenTo = start + width;
    }
  }
}

/**
 * The nearest span in a state, and of one track unless that is null.
 * @param {Piece[]} pieces
 * @param {number} x
 * @param {number} state
 * @param {number | null} trackId
 */
function stateAt(pieces, x, state, trackId) {
  const piece = pieces.find(({ left, right }) => x >= left && x <= right);
  if (!piece) return null;
  const spans = ofLock(piece.spans);
  let [found, nearest] = [-1, TOUCH];
  for (let index = piece.from; index < piece.to; index++) {
    if (spans.state[index] !== state || (trackId && spans.track_id[index] !== trackId)) continue;
    const [x0, x1] = [viewport.x(spans.start_ns[index]), viewport.x(spans.end_ns[index])];
    const distance = Math.max(x0 - x, x - x1, 0);
    if (distance <= nearest) [found, nearest] = [index, distance];
  }
  return found < 0 ? null : { spans, index: found, distance: nearest };
}

/**
 * @param {Scene} scene
 * @param {Lock} lock
 * @param {{spans: LockSpans, index: number}} found
 * @returns {Hit}
 */
function holdHit(scene, lock, { spans, index }) {
  const [start, end, number] = [spans.start_ns[index], spans.end_ns[index], spans.count[index]];
  const [holder, isLone] = [spans.track_id[index], number === 1];
  // Those who came before may have waited until its first moment.
  const inside = { start: Math.min(start + 1, end), end };
  const sought = { lock: lockId(lock), ...inside, holder: isLone ? holder : null };
  const wait = longestWait(scene, sought);
  const name = spans.words.names[spans.name[index]] ?? threadName(holder);
  const isOpen = isLone && spans.flags[index] & FLAGS.open;
  return {
    extent: [start, end],
    tip: {
      title: isLone ? `Held by ${name}` : counted(number, "hold"),
      facts: [
        isLone
          ? ["Time", exactDuration(end - start) + (isOpen ? "; it has not ended" : "")]
          : ["Time in them", `${duration(spans.total[index])} of ${duration(end - start)}`],
        ["Start", moment(start)],
        ["Source", place(lock)],
        wait && ["Longest wait", `${duration(wait.dur_ns)}, by ${wait.track}`],
        wait && ["Holder in", framed(wait.holder_place)],
        !lock.holds && ["Note", "It is seen only while a thread waits for it."],
        wait && ["Click", "to see what the holder was doing"],
      ],
    },
    click: () => goToHolder(sought, () => (isLone ? showLock(lock) : showInterval([start, end]))),
  };
}

/**
 * @param {Lock} lock
 * @param {boolean} isIdle
 * @returns {Row}
 */
function lockRow(lock, isIdle) {
  const [id, isGil] = [lockId(lock), lock.kind === "gil"];
  /** @param {number} lane */
  const laneTop = (lane) => summaryHeight() + lane * theme.lane;
  const tops = new Map(lock.users.map((user, lane) => [user.id, laneTop(lane)]));
  /**
   * @param {Scene} scene
   * @param {Piece[]} pieces
   * @param {(trackId: number) => number | undefined} topOf
   */
  const drawHolds = (scene, pieces, topOf) => {
    drawState(scene, pieces, HELD, lock.holds ? theme.good : theme.warn, theme.lane - 1, topOf);
    drawState(scene, pieces, CONTENDED, theme.warn, theme.lane - 1, topOf);
  };
  return {
    key: lockKey(lock),
    processId: lock.process_id,
    name: isGil || /^R?Lock at /.test(lock.name) ? lock.name : `Lock: ${lock.name || UNNAMED}`,
    detail: lock.waits ? `${duration(lock.total_ns)} waited` : "",
    isIdle,
    startsFolded: true,
    laneNames: lock.users.map((user, lane) => ({ name: user.name, top: laneTop(lane) })),
    get wants() {
      const tables = isFolded(this) ? ["locks"] : ["locks", "lock_users"];
      return tables.map((table) => /** @type {Want} */ ([table, id]));
    },
    height: (folded) => (folded ? summaryHeight() : laneTop(lock.users.length) + PAD),
    draw(scene) {
      const [all, top] = [scene.pieces("locks", id), scene.top + PAD];
      const blocked = isGil ? theme.note : theme.bad;
      drawHolds(scene, all, () => top);
      drawHolders(scene.context, all, top);
      drawState(scene, all, BLOCKED, blocked, markHeight(), () => top + theme.lane);
      if (scene.isFolded) return;
      /** @param {number} trackId */
      const topOf = (trackId) => {
        const own = tops.get(trackId);
        return own && scene.top + own;
      };
      const users = scene.pieces("lock_users", id);
      drawHolds(scene, users, topOf);
      drawState(scene, users, BLOCKED, blocked, theme.lane - 1, topOf);
    },
    hit(scene, x, y) {
      const lane = Math.floor((y - scene.top - summaryHeight()) / theme.lane);
      const user = lane < 0 ? null : lock.users[lane]?.id;
      if (user === undefined) return null;
      const pieces = scene.pieces(user ? "lock_users" : "locks", id);
      const isLow = y >= scene.top + PAD + theme.lane - 1;
      const wait = isLow ? stateAt(pieces, x, BLOCKED, user) : null;
      const hold = user || !isLow ? stateAt(pieces, x, HELD, user) : null;
      if (wait && !(hold && hold.distance < wait.distance)) {
        const isLone = wait.spans.count[wait.index] === 1;
        const tracks = isLone ? wait.spans.track_id[wait.index] : user;
        return waitHit(scene, wait, { lock: id, tracks });
      }
      return hold && holdHit(scene, lock, hold);
    },
  };
}

/** @type {TrackKind} */
export default {
  order: 15,
  rows({ locks, start_ns, end_ns }) {
    const others = locks.filter((lock) => lock.kind !== "gil");
    const gils = locks.filter((lock) => lock.kind === "gil");
    const areMany = others.length > FEW_LOCKS;
    return [
      ...gils.map((gil) => lockRow(gil, gil.total_ns < IDLE_SHARE * (end_ns - start_ns))),
      ...others.map((lock, rank) => lockRow(lock, areMany && (rank >= FEW_LOCKS || !lock.waits))),
    ];
  },
};
