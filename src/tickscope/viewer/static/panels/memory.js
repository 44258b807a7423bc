/** What is live at a moment, what was never freed, and who allocates. */

import { Query } from "../core/api.js";
import { button, chooser, element, searchBox, setText, setValue } from "../core/dom.js";
import { count, counted, moment } from "../core/format.js";
import { amount } from "../core/memory.js";
import { idOption, option, selection, setOptions, state } from "../core/state.js";
import { allocationList } from "../widgets/allocation_list.js";
import { NO_STACKS, stackColumns } from "../widgets/allocation_stacks.js";
import { allocationTree } from "../widgets/allocation_tree.js";
import { memoryMap } from "../widgets/memory_map.js";
import { poolTable } from "../widgets/pool_table.js";
import { CallStack } from "../widgets/stack.js";
import { Table } from "../widgets/table.js";

/** @import {Parameters} from "../core/api.js" */
/** @import {Pool, Stacks} from "../core/memory.js" */
/** @import {Panel} from "../page/dock.js" */

/** @type {[string, string][]} */
const KINDS = [
  ["live", "Live"],
  ["leaked", "Leaks"],
  ["all", "All allocations"],
];
const VIEWS = {
  stacks: "Stacks",
  list: "List",
  "top-down": "Top down",
  inverted: "Inverted",
  map: "Map",
};

const chosenView = () => option("memory", Object.keys(VIEWS));

/** Addresses are used again, so a map cannot show all allocations. */
function chosenKind() {
  const kinds = KINDS.map(([kind]) => kind);
  return option("held", chosenView() === "map" ? kinds.slice(0, 2) : kinds);
}

/** As the server wants it; undefined if it is no address. */
function typedAddress() {
  const parts = option("address").toLowerCase().replace(/0x|\s/g, "").split("-");
  const isValid = parts.length <= 2 && parts.every((part) => /^[\da-f]{1,16}$/.test(part));
  return isValid ? parts.map((part) => `0x${part}`).join("-") : undefined;
}

/**
 * Each process has its own addresses, so a map is of the one with the fullest pool.
 * @param {Pool[]} pools
 */
function ofOneProcess(pools) {
  const [fullest] = [...pools].sort((a, b) => b.live_bytes - a.live_bytes);
  const own = pools.filter((pool) => pool.process_id === fullest.process_id);
  return own.length < pools.length ? own.map((pool) => pool.pool_id).join() : undefined;
}

/** @param {Stacks} found */
function headline(found) {
  const when = state.range ? moment(state.range[1]) : state.status.live ? "present" : "the end";
  const made = state.range ? " made in the range" : "";
  const endings = /** @type {Record<string, string>} */ ({
    live: ` live at ${when}`,
    leaked: `${made}${made && " and"} ${state.status.live ? "not yet" : "never"} freed`,
    all: made,
  });
  const sum = `${amount(found.bytes, found.estimated)} in ${counted(found.count, "allocation")}`;
  return sum + endings[chosenKind()];
}

/** @type {Panel["create"]} */
function create(isShown) {
  let answer = NO_STACKS;
  /** @param {string} view */
  const whenIn = (view) => () => isShown() && chosenView() === view;
  const { name, line, caller, pool, size, count: number } = stackColumns(() => answer);
  const stacks = new Table("Allocations by stack", [name, line, caller, pool, size, number], {
    pick: ({ stack_id }) =>
      setOptions({ madeBy: stack_id === idOption("madeBy") ? "" : String(stack_id) }),
  });
  const [stack, more] = [new CallStack("Allocated by", isShown), element("p", "footnote")];
  stacks.element.append(more);
  /** @type {Record<string, {element: HTMLElement, ask: (question: Parameters) => void}>} */
  const views = {
    stacks: {
      element: element("div", "columns", stacks.element, stack.element),
      ask: () => stack.show(idOption("madeBy")),
    },
    list: allocationList(whenIn("list")),
    "top-down": allocationTree(whenIn("top-down"), false),
    inverted: allocationTree(whenIn("inverted"), true),
    map: memoryMap(whenIn("map"), (address) =>
      setOptions({ address, memory: "list", held: chosenKind() }),
    ),
  };
  const switches = Object.entries(VIEWS).map(([memory, title]) =>
    button(title, () => setOptions({ memory }), { value: memory }),
  );
  const kinds = chooser("Which allocations", (held) => setOptions({ held }), KINDS);
  const search = searchBox("Address", (address) => setOptions({ address }));
  const oneStack = button("One stack ×", () => setOptions({ madeBy: "" }), { className: "chip" });
  const [summary, estimated] = [
    element("span", { role: "status", ariaLabel: "Memory" }),
    element(
      "span",
      { className: "badge", title: "Each sample stands for many allocations" },
      "estimated",
    ),
  ];
  const pools = poolTable(isShown, () => update());
  const controls = [kinds, element("div", "group", ...switches), search, oneStack];
  const whole = element(
    "div",
    "column",
    element("div", "options", ...controls, element("span", "spacer"), summary, estimated),
    element("div", "columns", pools.element, ...Object.values(views).map((view) => view.element)),
  );
  const hint = element("p", "empty");

  const sums = new Query(
    "allocation-stacks",
    (/** @type {Stacks} */ found) => {
      answer = found;
      stacks.show(found.stacks, "No allocation matches.");
      const left = found.stack_count - found.stacks.length;
      setText(more, left ? `and ${count(left)} more` : "");
      update();
    },
    isShown,
  );
  function update() {
    const [view, address] = [chosenView(), typedAddress()];
    // The other views narrow down to the stack that was picked among the stacks.
    const stackId = view === "stacks" ? null : idOption("madeBy");
    const picked = /^\d{1,9}\.\d{1,10}$/.exec(option("pool"))?.[0];
    const question = {
      ...selection(),
      kind: chosenKind(),
      pools: picked ?? (view === "map" ? ofOneProcess(pools.pools()) : undefined),
      stack: stackId,
      address,
    };
    pools.update(question.pools?.split(",") ?? []);
    sums.ask(question);
    views[view].ask(question);
    stacks.mark((row) => row.stack_id === idOption("madeBy"));
    for (const each of switches) {
      each.ariaPressed = String(each.value === view);
      views[each.value].element.hidden = each.value !== view;
    }
    setValue(kinds, chosenKind());
    setValue(search, option("address"));
    search.setCustomValidity(option("address") && !address ? "Give it in hexadecimal." : "");
    kinds.options[2].disabled = view === "map";
    [oneStack.hidden, estimated.hidden] = [stackId === null, !answer.estimated];
    setText(summary, headline(answer));
    [whole.hidden, hint.hidden] = [!pools.pools().length, pools.pools().length > 0];
    const reason =
      state.range || state.tracks.length
        ? "Nothing was allocated by the end of the selection."
        : "This trace has no allocations. Record them with tickscope run --memory.";
    setText(hint, pools.isRead() ? reason : "Reading…");
  }
  return { element: element("div", "column", whole, hint), update };
}

/** @type {Panel} */
export default { id: "memory", title: "Memory", order: 95, create };
