/** Builds elements. Strings only ever become text, and the page's policy forbids anything else. */

/** @typedef {Node | string | null | undefined | false} Child */

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter((child) => child));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties a string is the class
 * @param {Child[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, typeof properties === "string" ? { className: properties } : properties);
  made.append(...present(children));
  return made;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...present(children));
}

/**
 * Leaves text that is the same alone, which keeps the user's selection of it.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * @param {Child} text
 * @param {(event: MouseEvent) => void} onclick
 * @param {Partial<HTMLButtonElement>} properties
 */
export function button(text, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, text);
}

/**
 * @param {string} text
 * @param {() => void} onclick
 */
export const link = (text, onclick) => button(text, onclick, { className: "link" });

/**
 * @param {string} label
 * @param {(value: string) => void} choose
 * @param {[string, string][]} entries values and their texts
 */
export function chooser(label, choose, entries = []) {
  const select = element("select", { ariaLabel: label, title: label });
  select.onchange = () => {
    choose(select.value);
    select.blur(); // or the timeline's keys would go on choosing
  };
  setChoices(select, entries);
  return select;
}

/**
 * @param {HTMLSelectElement} select
 * @param {[string, string][]} entries
 */
export function setChoices(select, entries) {
  const shown = [...select.options].map((each) => [each.value, each.textContent]);
  if (JSON.stringify(shown) === JSON.stringify(entries)) return;
  fill(select, ...entries.map(([value, text]) => element("option", { value }, text)));
}

/**
 * @param {HTMLInputElement | HTMLSelectElement} control
 * @param {string} value it is not forced on someone who is using the control
 */
export function setValue(control, value) {
  if (document.activeElement !== control && control.value !== value) control.value = value;
}

/**
 * @param {string} label
 * @param {(text: string) => void} search
 */
export function searchBox(label, search) {
  const input = element("input", {
    type: "search",
    placeholder: label,
    ariaLabel: label,
    spellcheck: false,
  });
  input.oninput = () => search(input.value);
  return input;
}

/** @typedef {[Child, Child] | null | undefined | false} Fact */

/**
 * Facts without a value are left out.
 * @param {Fact[]} list
 * @param {string} className `figures` puts them side by side
 */
export function facts(list, className = "facts") {
  const made = element("dl", className);
  for (const [term, value] of list.filter((fact) => !!fact)) {
    const pair = [element("dt", {}, term), element("dd", {}, value)];
    if (value) made.append(...(className === "figures" ? [element("div", {}, ...pair)] : pair));
  }
  return made;
}

/**
 * @param {string} name
 * @param {string} text as CSV
 */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {string} color */
export function swatch(color) {
  const made = element("span", "swatch");
  made.style.background = color;
  return made;
}

/**
 * Follows one press of a pointer. Nothing counts as a drag until it has gone a few pixels.
 * @param {PointerEvent} press
 * @param {(event: PointerEvent) => void} move
 * @param {(event: PointerEvent, wasDrag: boolean) => void} release
 */
export function followDrag(press, move, release = () => {}) {
  const following = new AbortController();
  const { signal } = following;
  let isDrag = false;
  /** @param {PointerEvent} event */
  const onMove = (event) => {
    isDrag ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > 3;
    if (isDrag && event.pointerId === press.pointerId) move(event);
  };
  /** @param {PointerEvent} event */
  const onEnd = (event) => {
    following.abort();
    release(event, isDrag || event.type === "pointercancel");
  };
  addEventListener("pointermove", onMove, { signal });
  addEventListener("pointerup", onEnd, { signal });
  addEventListener("pointercancel", onEnd, { signal });
}
