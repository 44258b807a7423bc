/** The machine's row: how busy its CPUs were, and under that who ran on each. */

import { revealRow, showInterval, threadKey, threadName } from "../core/actions.js";
import { counted, duration, isolated, percent } from "../core/format.js";
import { update } from "../core/state.js";
import { paintOf, theme } from "../core/theme.js";
import { viewport } from "../core/viewport.js";
import { spanAt } from "../timeline/bars.js";
import { isFolded, MACHINE } from "../timeline/rows.js";
import { fillColumns, sharesOf } from "../timeline/state_strip.js";
import { momentFacts, momentOf } from "../timeline/state_tips.js";
import { fitted } from "../widgets/surface.js";

/** @import {Cpu, Site} from "../core/types.js" */
/** @import {Hit, Row, Scene, TrackKind} from "../timeline/rows.js" */
/** @import {Piece, Want} from "../timeline/windows.js" */

/** @typedef {Cpu & {top: number, name: string}} Lane */

/** With more than this, the row starts folded, which leaves the first screen to the threads. */
const FEW_CPUS = 4;
const NARROWEST_TEXT = 22;
const MOST_MIGRATIONS = 400;
const [OWN, OTHERS] = [0, 1];

/** The part of the row that was last in sight. Only the lanes near it are fetched. */
let sight = [0, 1000];

const loadHeight = () => theme.lane + 4;

/**
 * @param {Cpu[]} cpus
 * @param {(cpu: Cpu) => unknown} groupOf
 */
const countOf = (cpus, groupOf) => new Set(cpus.map((cpu) => String(groupOf(cpu)))).size;
/** @param {Cpu} cpu */
const coreOf = (cpu) => [cpu.package, cpu.die, cpu.core].join();

/**
 * The threads of a core lie close together, and packages far apart.
 * @param {Cpu[]} cpus
 * @returns {Lane[]}
 */
function lanesOf(cpus) {
  const hasPackages = countOf(cpus, (cpu) => cpu.package) > 1;
  const hasSiblings = countOf(cpus, coreOf) < cpus.length;
  let top = loadHeight() - theme.lane;
  return cpus.map((cpu, index) => {
    const before = cpus[index - 1];
    const isNewPackage = before?.package !== cpu.package;
    const isNewCore = !before || coreOf(before) !== coreOf(cpu);
    top += theme.lane + (!before ? 0 : isNewPackage ? 10 : isNewCore && hasSiblings ? 4 : 0);
    const words = [
      hasPackages && isNewPackage && `package ${cpu.package}`,
      hasSiblings && isNewCore && `core ${cpu.core}`,
      `CPU ${cpu.cpu}`,
    ];
    return { ...cpu, top, name: words.filter(Boolean).join(" · ") };
  });
}

/** @param {Site} track */
const nameOf = (track) => (track.kind === "thread" ? threadName(track.id) : track.name);

/** @param {Site} track */
const paintOfTrack = (track) =>
  track.kind === "external"
    ? { fill: theme.merged, ink: theme.muted }
    : paintOf(`${track.name} ${track.id}`);

/**
 * @param {Scene} scene
 * @param {number} cpus
 */
function drawLoad({ context, top, pieces }, cpus) {
  const [own, others] = sharesOf(pieces("load", "0"), 2);
  const [height, bottom] = [loadHeight() - 5, top + loadHeight() - 2];
  // On a large machine, a program's few CPUs would be a hairline.
  const full = own.reduce((most, busy, x) => Math.max(most, busy + others[x]), FEW_CPUS);
  /** @param {number} busy */
  const heightOf = (busy) =>
    Math.min(Math.ceil((busy / Math.min(full, cpus)) * height - 0.05), height);
  context.fillStyle = theme.merged;
  fillColumns(
    context,
    bottom,
    () => 0,
    (x) => heightOf(own[x] + others[x]),
  );
  context.fillStyle = theme.good;
  context.globalAlpha = 0.6;
  fillColumns(
    context,
    bottom,
    () => 0,
    (x) => heightOf(own[x]),
  );
  context.globalAlpha = 1;
}

/**
 * Slices that are too small to see are as strong as their share of the time.
 * @param {CanvasRenderingContext2D} context
 * @param {Piece[]} pieces
 * @param {number} top
 * @param {number | undefined} chosen a track that stands out
 */
function drawLane(context, pieces, top, chosen) {
  for (const { spans, from, to, left, right } of pieces) {
    for (let index = from; index < to; index++) {
      const [x0, x1] = [viewport.x(spans.start_ns[index]), viewport.x(spans.end_ns[index])];
      if (x1 < left || x0 > right) continue;
      const start = Math.round(Math.max(x0, left));
      const width = Math.max(Math.round(Math.min(x1, right)) - start, 1);
      const track = spans.words.sites[spans.site_id[index]];
      const share = spans.total[index] / viewport.nsPerPixel / Math.max(x1 - x0, 1);
      const [paint, isDimmed] = [paintOfTrack(track), chosen !== undefined && chosen !== track.id];
      context.globalAlpha = (0.25 + 0.75 * Math.min(share, 1)) * (isDimmed ? 0.35 : 1);
      context.fillStyle = paint.fill;
      context.fillRect(start, top, width, theme.lane - 1);
      if (spans.count[index] > 1 || width < NARROWEST_TEXT) continue;
      context.fillStyle = paint.ink;
      context.fillText(fitted(context, nameOf(track), width - 5), start + 4, top + theme.lane / 2);
    }
  }
  context.globalAlpha = 1;
}

/**
 * Joins each slice of a thread to its next, where that is on another CPU.
 * @param {Scene} scene
 * @param {Lane[]} lanes
 * @param {number} trackId
 */
function drawMigrations({ context, top, pieces }, lanes, trackId) {
  /** @type {{x0: number, x1: number, y: number}[]} */
  const slices = [];
  for (const lane of lanes) {
    for (const { spans, from, to, left, right } of pieces("cores", String(lane.cpu))) {
      for (let index = from; index < to; index++) {
        const [x0, x1] = [viewport.x(spans.start_ns[index]), viewport.x(spans.end_ns[index])];
        if (spans.site_id[index] === trackId && x1 >= left && x0 <= right)
          slices.push({ x0, x1, y: top + lane.top + theme.lane / 2 });
      }
    }
  }
  slices.sort((a, b) => a.x0 - b.x0);
  const moves = slices.flatMap((next, index) =>
    index && slices[index - 1].y !== next.y ? [[slices[index - 1], next]] : [],
  );
  if (moves.length > MOST_MIGRATIONS) return;
  context.strokeStyle = context.fillStyle = theme.text;
  context.beginPath();
  for (const [before, next] of moves) {
    context.moveTo(Math.min(before.x1, next.x0), before.y);
    context.lineTo(next.x0, next.y);
    context.fillRect(next.x0 - 2, next.y - 2, 4, 4);
  }
  context.stroke();
}

/**
 * @param {Scene} scene
 * @param {number} x
 * @param {number} cpus
 * @returns {Hit | null}
 */
function loadHit({ pieces }, x, cpus) {
  const busy = sharesOf(pieces("load", "0"), 2).map((shares) => shares[Math.floor(x)] ?? 0);
  if (!busy[OWN] && !busy[OTHERS]) return null;
  /** @param {number} number */
  const words = (number) => `${number.toFixed(2)} of ${cpus} (${percent(number / cpus)})`;
  return {
    extent: [viewport.timeAt(x - 2), viewport.timeAt(x + 2)],
    tip: {
      title: "CPUs in use",
      facts: [
        ["The program", words(busy[OWN])],
        busy[OTHERS] > 0 && ["Other programs", words(busy[OTHERS])],
      ],
    },
  };
}

/**
 * @param {Scene} scene
 * @param {Lane} lane
 * @param {number} x
 * @returns {Hit | null}
 */
function sliceHit(scene, lane, x) {
  const found = spanAt(scene.pieces("cores", String(lane.cpu)), x, null);
  if (!found) return null;
  const { spans, index } = found;
  const [start, end, number] = [spans.start_ns[index], spans.end_ns[index], spans.count[index]];
  const track = spans.words.sites[spans.site_id[index]];
  const [isOwn, name] = [track.kind !== "external", nameOf(track)];
  const details = number === 1 ? momentOf(scene, track.id, start) : null;
  const place = `package ${lane.package}, core ${lane.core}, thread ${lane.thread}`;
  return {
    extent: details ? [details.start_ns, details.end_ns] : [start, end],
    runnerId: track.id,
    tip: {
      title: number > 1 ? `${counted(number, "slice")} on CPU ${lane.cpu}` : name,
      facts: [
        number > 1 && [
          "Time in them",
          `${duration(spans.total[index])} of ${duration(end - start)}`,
        ],
        number > 1 && ["Longest", `${isolated(name)}, ${duration(spans.high[index])}`],
        ...(details ? momentFacts(details) : []),
        ["Place", place],
        !isOwn && ["Note", "It is a thread of another program."],
      ],
    },
    click() {
      if (number > 1 || !isOwn) return showInterval([start, end], 0.25);
      update({ tracks: [track.id] });
      revealRow(threadKey(track.id));
    },
  };
}

/**
 * @param {Cpu[]} cpus
 * @returns {Row}
 */
function machineRow(cpus) {
  const [lanes, cores] = [lanesOf(cpus), countOf(cpus, coreOf)];
  const inSight = () => lanes.filter(({ top }) => top + theme.lane > sight[0] && top < sight[1]);
  return {
    key: "cpus",
    processId: MACHINE,
    name: "CPUs",
    detail:
      cores < cpus.length ? `${cpus.length} on ${counted(cores, "core")}` : counted(cores, "core"),
    startsFolded: cpus.length > FEW_CPUS,
    laneNames: lanes,
    get wants() {
      const ids = isFolded(this) ? [] : inSight().map(({ cpu }) => String(cpu));
      return /** @type {Want[]} */ ([["load", "0"], ...ids.map((id) => ["cores", id])]);
    },
    height: (folded) => (folded ? loadHeight() : lanes[lanes.length - 1].top + theme.lane + 3),
    draw(scene) {
      drawLoad(scene, cpus.length);
      if (scene.isFolded) return;
      const [before, chosen] = [String(sight), scene.hover?.runnerId];
      sight = [-scene.top, scene.context.canvas.clientHeight - scene.top];
      if (String(sight) !== before) scene.redraw();
      for (const { cpu, top } of inSight())
        drawLane(scene.context, scene.pieces("cores", String(cpu)), scene.top + top, chosen);
      if (chosen !== undefined) drawMigrations(scene, inSight(), chosen);
    },
    hit(scene, x, y) {
      if (y < scene.top + loadHeight()) return loadHit(scene, x, cpus.length);
      const lane = lanes.findLast(({ top }) => top <= y - scene.top);
      return lane ? sliceHit(scene, lane, x) : null;
    },
  };
}

/** @type {TrackKind} */
export default {
  order: 0,
  rows: ({ cpus }) => (cpus.length ? [machineRow(cpus)] : []),
};
