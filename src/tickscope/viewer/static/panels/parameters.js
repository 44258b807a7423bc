/** The values that the program lets the user change while it runs. */

import { Query, report, request } from "../core/api.js";
import { button, element, link, setText } from "../core/dom.js";
import { count } from "../core/format.js";
import { state, update } from "../core/state.js";

/** @import {Panel} from "../page/dock.js" */

/**
 * @typedef {object} Parameter
 * @property {string} name
 * @property {string} type
 * @property {number} value as declared
 * @property {number} min
 * @property {number} max
 * @property {number | null} setting
 * @property {string} plot
 */

/** Beyond this many values, a slider is of no use. */
const WIDEST_SLIDER = 1_000_000;

/**
 * What each process read last.
 * @param {Parameter} parameter
 */
const valuesInUse = (parameter) => [
  ...new Set(
    state.overview.plots.filter(({ name }) => name === parameter.plot).map(({ last }) => last),
  ),
];

/**
 * @param {Parameter} declared
 * @param {(value: number) => Promise<unknown>} send
 */
function parameterRow(declared, send) {
  const { name, type, min, max } = declared;
  const isSwitch = type === "boolean";
  /** @param {number} value */
  const text = (value) => (isSwitch ? (value ? "on" : "off") : count(value));
  const limits = { min: String(min), max: String(max) };
  const field = element("input", { type: isSwitch ? "checkbox" : "number", ariaLabel: name });
  const slider = element("input", { type: "range", ariaLabel: `${name}, as a slider`, ...limits });
  if (!isSwitch) Object.assign(field, limits, { required: true });
  slider.hidden = isSwitch || max - min > WIDEST_SLIDER;

  /** @type {number | null} the newest that the user has given, until the server has it */
  let unsent = null;
  let isTyping = false;
  /** @param {number} value */
  const put = (value) => {
    field.checked = value !== 0;
    if (!isTyping) field.value = String(value);
    slider.value = String(value);
  };
  /** @param {number} value */
  const set = async (value) => {
    const isSending = unsent !== null;
    [unsent, isTyping] = [value, false];
    put(value);
    if (isSending) return;
    for (let sent = null; sent !== unsent; ) {
      sent = unsent;
      await send(sent);
    }
    unsent = null;
  };
  field.oninput = () => {
    isTyping = !isSwitch;
  };
  field.onchange = () => {
    if (isSwitch) field.blur(); // or it would take the timeline's keys
    if (isSwitch || field.reportValidity())
      set(isSwitch ? Number(field.checked) : field.valueAsNumber);
  };
  field.onblur = () => {
    isTyping = false;
  };
  slider.oninput = () => set(slider.valueAsNumber);
  slider.onpointerup = () => slider.blur();
  const trigger = button("Trigger", () => send(declared.value), { ariaLabel: name });
  const reset = link(`Reset to ${text(declared.value)}`, () => set(declared.value));
  const note = element("span", "muted");
  const isTrigger = type === "trigger";
  const controls = isTrigger ? [trigger] : [field, slider, reset, note];
  return {
    element: element("div", {}, element("span", {}, name), element("div", "group", ...controls)),
    /** @param {Parameter} parameter */
    show(parameter) {
      const [isLive, used] = [state.status.capture !== null, valuesInUse(parameter)];
      const value = unsent ?? parameter.setting ?? used[0] ?? declared.value;
      put(value);
      for (const control of [field, slider, trigger]) control.disabled = !isLive;
      reset.hidden = !isLive || value === declared.value;
      const others = used.filter((each) => each !== value).map(text);
      const lastRead = others.length ? `last read as ${others.slice(0, 4).join(", ")}` : "";
      setText(note, isLive || used.length ? lastRead : "its default; this trace has no reading");
    },
  };
}

/** @type {Panel["create"]} */
function create(isShown) {
  const [list, hint] = [element("div", "parameters"), element("p", "muted")];
  /** @type {Map<string, ReturnType<typeof parameterRow>>} */
  const rows = new Map();
  /** @type {Parameter[]} */
  let parameters = [];

  /** @type {(name: string, value: number) => Promise<unknown>} */
  const send = (name, value) =>
    request("parameters", { name, value }, "PUT").then((answer) => {
      parameters = answer.parameters;
      update({ failure: "" });
      show();
    }, report);
  const show = () => {
    for (const parameter of parameters) {
      const { name } = parameter;
      const row = rows.get(name) ?? parameterRow(parameter, (value) => send(name, value));
      if (!rows.has(name)) list.append(row.element);
      rows.set(name, row);
      row.show(parameter);
    }
    hint.hidden = parameters.length > 0 && state.status.capture !== null;
    setText(
      hint,
      parameters.length
        ? "These are the last values. They can be changed only while the trace is being recorded."
        : 'This trace has no parameters. Read one with tickscope.parameter("name", default).',
    );
  };
  const query = new Query(
    "parameters",
    (/** @type {{parameters: Parameter[]}} */ answer) => {
      parameters = answer.parameters;
      show();
    },
    isShown,
  );
  return {
    element: element("div", "scrolls padded", hint, list),
    update() {
      query.ask({});
      if (parameters.length) show();
    },
  };
}

/** @type {Panel} */
export default { id: "parameters", title: "Parameters", order: 210, create };
