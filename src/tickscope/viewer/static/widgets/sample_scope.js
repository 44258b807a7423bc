/** Which samples the panels show: running or waiting, of which layer, and within which zone. */

import { Query } from "../core/api.js";
import { button, chooser, element, setText, setValue } from "../core/dom.js";
import { count, duration } from "../core/format.js";
import { idOption, option, selection, setOptions, state } from "../core/state.js";

/** @typedef {{unit: "ns" | "count", whole: number, samples: number}} Measure */

/** @type {[string, string][]} */
const STATES = [
  ["running", "Running"],
  ["waiting", "Waiting"],
];
/** @type {[string, string][]} */
const LAYERS = [
  ["all", "All frames"],
  ["python", "Python only"],
  ["native", "Native only"],
];

export const hasSamples = () => state.overview.threads.some((thread) => thread.samples > 0);

/**
 * @param {number} cost
 * @param {string} [unit]
 */
export const amount = (cost, unit) => (unit === "count" ? `${count(cost)} ×` : duration(cost));

/** As parameters of a request. */
export const sampleScope = () => ({
  ...selection(),
  state: option(
    "sampled",
    STATES.map(([value]) => value),
  ),
  layer: option(
    "layer",
    LAYERS.map(([value]) => value),
  ),
  within: idOption("within"),
});

/**
 * @param {() => boolean} isShown
 * @param {boolean} hasLayers
 */
export function scopeControls(isShown, hasLayers = true) {
  const states = chooser("State", (sampled) => setOptions({ sampled, sampleStack: "" }), STATES);
  const layers = chooser("Frames", (layer) => setOptions({ layer }), LAYERS);
  const zone = button("", () => setOptions({ within: "" }), {
    className: "chip",
    title: "Count the samples outside this zone too",
    hidden: true,
  });
  const names = new Query(
    "site",
    (/** @type {{name: string}} */ { name }) => setText(zone, `in ${name.slice(0, 30)} ×`),
    isShown,
  );
  return {
    element: element("div", "group", states, hasLayers && layers, zone),
    update() {
      const scope = sampleScope();
      setValue(states, scope.state);
      setValue(layers, scope.layer);
      zone.hidden = scope.within === null;
      names.ask(scope.within === null ? null : { site: scope.within });
    },
  };
}
