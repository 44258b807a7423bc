/** What was said: the messages in the selection, a page at a time. */

import { centreOn, revealRow, showSource, threadKey, threadName } from "../core/actions.js";
import { Query } from "../core/api.js";
import { button, element, link, searchBox, setText, setValue, swatch } from "../core/dom.js";
import { count, moment, place } from "../core/format.js";
import { idOption, option, selection, setOptions, state, toggledIn } from "../core/state.js";
import { paintOf } from "../core/theme.js";
import { CallStack } from "../widgets/stack.js";
import { Table } from "../widgets/table.js";

/** @import {Message, Sites} from "../core/types.js" */
/** @import {Panel} from "../page/dock.js" */
/** @import {Column} from "../widgets/table.js" */

/** @typedef {{messages: Message[], sites: Sites, levels: Record<string, number>, count: number, skipped: number}} Answer */

const LEVELS = ["trace", "debug", "info", "warning", "error", "fatal"];
const FIRST_PAGE = { from: "", backwards: "" };

const hiddenLevels = () =>
  option("hide")
    .split(",")
    .filter((level) => LEVELS.includes(level));

/** A page starts at a time and a serial number, or ends before them. A followed trace shows its last. */
function page() {
  const [, time, serial] = /^(-?\d{1,16}),(\d{1,16})$/.exec(option("from")) ?? [];
  return { time, serial, backwards: Boolean(option("backwards")) || (!time && state.status.live) };
}

/** @type {Panel["create"]} */
function create(isShown) {
  /** @type {Answer} */
  let answer = { messages: [], sites: {}, levels: {}, count: 0, skipped: 0 };
  /** @type {number | undefined} */
  let picked;
  let [shownPage, shownSelection] = ["", JSON.stringify(selection())];
  /** @param {Message} message */
  const siteOf = (message) => answer.sites[message.site_id];
  /** @type {Column<Message>[]} */
  const columns = [
    { title: "Time", width: 13, className: "number", cell: (message) => moment(message.time_ns) },
    { title: "Thread", width: 12, cell: (message) => threadName(message.track_id) },
    {
      title: "Level",
      width: 6.5,
      cell: (message) => element("span", siteOf(message).level ?? "", siteOf(message).level),
    },
    {
      title: "Message",
      className: "wraps",
      cell: (message) => {
        const { color } = siteOf(message);
        return element(
          "div",
          "bounded",
          color != null && swatch(paintOf(color).line),
          message.text,
          message.stack_id > 0 && element("span", "badge", "stack"),
        );
      },
    },
    {
      title: "Source",
      width: 14,
      cell: (message) => link(place(siteOf(message)), () => showSource(message.site_id)),
    },
  ];
  const table = new Table("Messages", columns, {
    pick(message) {
      picked = message.serial;
      table.mark((each) => each.serial === picked);
      setOptions({ stack: message.stack_id ? String(message.stack_id) : "" });
      centreOn(message.time_ns);
      revealRow(threadKey(message.track_id));
    },
  });
  const stack = new CallStack("Call stack", isShown);
  const search = searchBox("Search messages", (text) => setOptions({ text, ...FIRST_PAGE }));
  const levels = LEVELS.map((level) =>
    button("", () => setOptions({ hide: toggledIn(hiddenLevels(), level).join(), ...FIRST_PAGE })),
  );
  /** @param {number} side 0 for the page before, -1 for the one after */
  const turn = (side) => {
    const edge = answer.messages.at(side);
    if (edge)
      setOptions({ from: `${edge.time_ns},${edge.serial - side}`, backwards: side ? "" : "1" });
  };
  const earlier = [
    button("First", () => setOptions({ from: "0,0", backwards: "" })),
    button("Earlier", () => turn(0)),
  ];
  const later = [
    button("Later", () => turn(-1)),
    button("Last", () => setOptions({ from: "", backwards: "1" })),
  ];
  const position = element("span", "muted");

  /** @param {Answer} found */
  const show = (found) => {
    const box = table.element;
    const [wasAtEnd, thisPage] = [
      box.scrollTop + box.clientHeight >= box.scrollHeight - 4,
      JSON.stringify(page()),
    ];
    const last = found.skipped + found.messages.length;
    answer = found;
    table.show(found.messages, "No message matches.");
    table.mark((each) => each.serial === picked);
    if (thisPage !== shownPage || (wasAtEnd && page().backwards))
      box.scrollTop = page().backwards ? box.scrollHeight : 0;
    shownPage = thisPage;
    setText(
      position,
      found.messages.length
        ? `${count(found.skipped + 1)} to ${count(last)} of ${count(found.count)}`
        : "",
    );
    for (const each of earlier) each.disabled = !found.skipped;
    for (const each of later) each.disabled = last >= found.count;
    LEVELS.forEach((level, index) => {
      setText(levels[index], `${level} ${count(found.levels[level] ?? 0)}`);
      levels[index].hidden = !found.levels[level] && !hiddenLevels().includes(level);
    });
  };
  const query = new Query("messages", show, isShown);
  return {
    element: element(
      "div",
      "column",
      element(
        "div",
        "options",
        search,
        ...levels,
        element("span", "spacer"),
        position,
        ...earlier,
        ...later,
      ),
      element("div", "columns", table.element, stack.element),
    ),
    update() {
      if (shownSelection !== JSON.stringify(selection()) && shownPage) setOptions(FIRST_PAGE);
      shownSelection = JSON.stringify(selection());
      stack.show(idOption("stack"));
      setValue(search, option("text"));
      LEVELS.forEach((level, index) => {
        levels[index].ariaPressed = String(!hiddenLevels().includes(level));
      });
      query.ask({ ...selection(), ...page(), text: option("text"), hide: hiddenLevels().join() });
    },
  };
}

/** @type {Panel} */
export default { id: "messages", title: "Messages", order: 50, create };
