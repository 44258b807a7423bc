/** Puts the page together. Tracks and panels are whatever modules the server finds in their folders. */

import { keepAddress, readAddress } from "./core/address.js";
import { loadAnnotations } from "./core/annotations.js";
import { request } from "./core/api.js";
import { setBusy } from "./core/busy.js";
import { listenForKeys } from "./core/commands.js";
import { connect } from "./core/connection.js";
import { element, fill } from "./core/dom.js";
import { state, update } from "./core/state.js";
import { keepTheme } from "./core/theme.js";
import { viewport, wholeTrace } from "./core/viewport.js";
import { createConnectForm } from "./page/connect.js";
import { createDock } from "./page/dock.js";
import { createNotices } from "./page/notices.js";
import { createToolbar } from "./page/toolbar.js";
import { startFollowing } from "./timeline/follow.js";
import { createFrameGraph } from "./timeline/frame_graph.js";
import { createTimeline } from "./timeline/timeline.js";

/** @param {string[]} names */
async function loadPlugIns(names) {
  const modules = await Promise.all(names.map((name) => import(`./${name}`)));
  return modules.map((module) => module.default).sort((a, b) => a.order - b.order);
}

async function start() {
  keepTheme();
  const view = readAddress();
  const contents = await request("/contents");
  if (!contents.traces.length) return fill(document.body, createConnectForm());
  if (state.trace >= contents.traces.length) update({ trace: 0 });
  const [trackKinds, panels] = await Promise.all([
    loadPlugIns(contents.tracks),
    loadPlugIns(contents.panels),
    connect(),
  ]);
  document.title = `${contents.traces[state.trace].name} · tickscope`;

  const [first, last] = wholeTrace();
  const margin = Math.round((last - first) * 0.01);
  const [from, to] = view ?? [first - margin, last + margin];
  viewport.jump(from, to - from);
  const { threads } = state.overview;
  // Without markup, the samples are what there is to see.
  if (
    !location.hash &&
    threads.some((each) => each.samples) &&
    !threads.some((each) => each.is_marked)
  )
    update({ panel: "samples" });
  if (!view && state.status.live) startFollowing();

  const parts = [createToolbar(contents.traces), createNotices(), createFrameGraph()];
  fill(document.body, ...parts, createTimeline(trackKinds), createDock(panels));
  keepAddress();
  listenForKeys();
  loadAnnotations();
}

start()
  .catch((error) => {
    fill(document.body, element("p", "failure", `The trace cannot be shown: ${error.message}`));
    throw error;
  })
  .finally(() => setBusy("start", false));
