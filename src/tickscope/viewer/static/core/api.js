/** Requests to the server. Paths are relative, so they carry the token. */

import { setBusy } from "./busy.js";
import { state, update } from "./state.js";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Parameters */

const MOST_SAVED = 100_000;

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The server answered, and said no. */
export class Refusal extends Error {}

/**
 * @param {string} route of the present trace, or from the root of the API if it starts with `/`
 * @param {Parameters} parameters
 */
export function addressOf(route, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `api${route.startsWith("/") ? "" : `/${state.trace}/`}${route}?${query}`;
}

/**
 * @param {string} address
 * @param {RequestInit} [init]
 */
export async function send(address, init) {
  // The policy keeps the token out of `Referer`, yet lets the browser name our `Origin`.
  const response = await fetch(address, { cache: "no-store", referrerPolicy: "origin", ...init });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(answer.error ?? `the server failed with status ${response.status}`);
}

/**
 * @param {string} route
 * @param {Parameters} [parameters]
 * @param {string} [method]
 * @returns {Promise<any>}
 */
export async function request(route, parameters, method = "GET") {
  const reason = {};
  setBusy(reason, true);
  try {
    return await (await send(addressOf(route, parameters), { method })).json();
  } finally {
    // Not at once, so that whoever awaits the answer has acted on it.
    setTimeout(() => setBusy(reason, false));
  }
}

/**
 * An answer with as many rows as a download may have.
 * @param {string} route
 * @param {Parameters} parameters
 * @returns {Promise<any>}
 */
export async function requestAll(route, parameters) {
  return (await send(addressOf(route, { ...parameters, limit: MOST_SAVED }))).json();
}

/** @param {unknown} error */
export function report(error) {
  if (error instanceof Refusal) update({ failure: error.message });
  else if (error instanceof TypeError && /fetch|network|load/i.test(error.message)) {
    update({ connected: false });
  } else throw error;
}

/** @type {Map<object, number>} the share that each unfinished query has read */
export const progress = new Map();
export const progressEvents = new EventTarget();

/**
 * A question that changes over time. One request is under way at most, and always for the newest
 * question. An answer that is only partly done is shown, and asked for again.
 * @template T
 */
export class Query {
  #route;
  #show;
  #isWanted;
  /** The address, and the version of the trace. */
  #asked = "";
  #answered = "";
  #shown = "";
  #nextShowMs = 0;
  #isRunning = false;

  /**
   * @param {string} route
   * @param {(answer: T) => void} show
   * @param {() => boolean} [isWanted] when it is not, long work stops
   */
  constructor(route, show, isWanted = () => true) {
    this.#route = route;
    this.#show = show;
    this.#isWanted = isWanted;
  }

  /** @param {Parameters | null} parameters null for no question */
  ask(parameters) {
    this.#asked = parameters ? `${addressOf(this.#route, parameters)}#${state.panelVersion}` : "";
    if (!parameters) this.#answered = this.#shown = "";
    if (!this.#isRunning && state.connected && this.#isDue()) this.#run().catch(report);
  }

  get isAnswered() {
    return this.#asked === this.#answered;
  }

  #isDue() {
    return this.#asked !== "" && this.#asked !== this.#answered && this.#isWanted();
  }

  async #run() {
    this.#isRunning = true;
    setBusy(this, true);
    try {
      while (this.#isDue()) {
        const asked = this.#asked;
        await this.#step(asked).catch((error) => {
          if (!(error instanceof Refusal)) throw error;
          this.#answered = asked;
          report(error);
        });
      }
    } finally {
      this.#isRunning = false;
      this.#tell(1);
      setBusy(this, false);
    }
  }

  /** @param {string} asked */
  async #step(asked) {
    const address = asked.split("#")[0];
    // A new question is answered at once. The same one again waits its turn, if it is costly.
    const isEarly = this.#shown.startsWith(`${address}#`) && performance.now() < this.#nextShowMs;
    const isUnderWay = progress.has(this);
    if (isEarly && !isUnderWay) return pause(20);
    const beganMs = performance.now();
    const text = await (await send(isEarly ? `${address}&brief=true` : address)).text();
    if (!this.#asked) return;
    const answer = JSON.parse(text);
    this.#answered = answer.done < 1 ? "" : asked;
    this.#tell(answer.done ?? 1);
    if (answer.brief) return;
    this.#nextShowMs = performance.now() + 4 * (performance.now() - beganMs);
    if (`${address}#${text}` !== this.#shown) this.#show(answer);
    this.#shown = `${address}#${text}`;
  }

  /** @param {number} done */
  #tell(done) {
    if (done < 1) progress.set(this, done);
    else progress.delete(this);
    progressEvents.dispatchEvent(new Event("change"));
  }
}
