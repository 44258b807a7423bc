/** The one tooltip, which stays beside the pointer and inside the window. */

import { element, facts, fill } from "../core/dom.js";

/** @import {Fact} from "../core/dom.js" */
/** @typedef {{title: string, facts: Fact[], picture?: HTMLElement}} Tip */

const GAP = 14;
const LONGEST_TITLE = 300;
const box = element("div", { className: "tooltip", role: "tooltip", hidden: true });
let shown = "";
let size = { width: 0, height: 0 };

/**
 * @param {Tip} tip
 * @param {{clientX: number, clientY: number}} pointer
 */
export function showTooltip(tip, { clientX, clientY }) {
  if (!box.isConnected) document.body.append(box);
  box.hidden = false;
  if (shown !== JSON.stringify(tip) || (tip.picture && !tip.picture.isConnected)) {
    shown = JSON.stringify(tip);
    fill(
      box,
      element("strong", {}, tip.title.slice(0, LONGEST_TITLE)),
      facts(tip.facts),
      tip.picture,
    );
    size = box.getBoundingClientRect();
  }
  const x = clientX + GAP + size.width < innerWidth ? clientX + GAP : clientX - GAP - size.width;
  const y = clientY + GAP + size.height < innerHeight ? clientY + GAP : clientY - GAP - size.height;
  box.style.translate = `${Math.round(Math.max(x, 0))}px ${Math.round(Math.max(y, 0))}px`;
}

export function hideTooltip() {
  box.hidden = true;
}
