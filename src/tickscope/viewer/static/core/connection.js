/** Keeps the state in step with the trace, which may be growing. */

import { addressOf, pause, Refusal, report, request, send } from "./api.js";
import { state, update } from "./state.js";

/** @import {Overview, Status} from "./types.js" */

const PANEL_MS = 500;
const MANY_ROWS = 100;
const RETRY_MS = 2000;

let overviewVersion = "";
let isLoadingOverview = false;
let panelsDueMs = 0;
let lastFollowing = state.following;
let waiting = new AbortController();

async function loadOverview() {
  const { version } = state.status;
  /** @type {Overview} */
  const overview = await request("overview");
  overviewVersion = version;
  update({ overview });
}

async function keepOverviewFresh() {
  isLoadingOverview = true;
  try {
    while (overviewVersion !== state.status.version) {
      const beganMs = performance.now();
      await loadOverview();
      // It must not crowd out the timeline's own requests, and with many threads it is slow.
      const isLarge = state.overview.threads.length + state.overview.plots.length > MANY_ROWS;
      if (isLarge || state.following) await pause(3 * (performance.now() - beganMs));
    }
  } finally {
    isLoadingOverview = false;
  }
}

/** @param {number} waitMs */
async function poll(waitMs) {
  const following = state.following !== "" && !document.hidden;
  const address = addressOf("state", { seen: state.status.version, following, wait_ms: waitMs });
  /** @type {Status} */
  const status = await (await send(address, { signal: waiting.signal })).json();
  const isDue = !status.live || performance.now() >= panelsDueMs;
  if (isDue) panelsDueMs = performance.now() + PANEL_MS;
  // A collector that was killed is replaced in a moment.
  const resumed = status.live && !state.status.live ? lastFollowing : state.following;
  if (state.status.live) lastFollowing = state.following;
  update({
    status,
    connected: true,
    following: status.live ? resumed : "",
    panelVersion: isDue ? status.version : state.panelVersion,
  });
}

async function pollForever() {
  while (!state.hasQuit) {
    try {
      await poll(state.connected ? (state.status.live ? 100 : 2000) : 0);
      if (!isLoadingOverview) keepOverviewFresh().catch(report);
      if (state.status.live) await pause(document.hidden ? 1000 : state.following ? 15 : 200);
    } catch (error) {
      if (waiting.signal.aborted) waiting = new AbortController();
      else {
        update({ connected: false, failure: error instanceof Refusal ? error.message : "" });
        await pause(RETRY_MS);
      }
    }
  }
}

export async function connect() {
  await poll(0);
  await loadOverview();
  pollForever();
}

/** Tries the server now, and takes up a new recording that has replaced the file. */
export async function reconnect() {
  const { reopened } = await request("reopen", {}, "POST");
  if (reopened) openAfresh(state.trace);
  update({ connected: true, failure: "" });
  waiting.abort();
}

/** @param {number} trace ids and times of one trace mean nothing in another */
export function openAfresh(trace) {
  history.replaceState(
    null,
    "",
    `#${new URLSearchParams({ trace: String(trace), panel: state.panel })}`,
  );
  location.reload();
}
