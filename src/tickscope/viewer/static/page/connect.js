/** The form that starts a capture of a program with Tracy's client. */

import { addressOf, pause, Refusal, report, send } from "../core/api.js";
import { openAfresh } from "../core/connection.js";
import { button, element, fill, link, setText } from "../core/dom.js";
import { count } from "../core/format.js";
import { openDialog } from "./dialogs.js";

/** @import {Parameters} from "../core/api.js" */
/** @typedef {{host: string, port: number, pid: number, seconds: number, program: string, protocol: number, release: string | null}} Announced */

/**
 * Unlike `request`, it does not count as being busy: it goes on until the user leaves.
 * @param {string} route
 * @param {Parameters} [parameters]
 */
const post = async (route, parameters) =>
  (await send(addressOf(route, parameters), { method: "POST" })).json();

/**
 * @param {Announced} client
 * @param {() => void} choose
 */
function clientLine({ host, port, pid, seconds, program, protocol, release }, choose) {
  const version = release ? `Tracy ${release}` : `the unknown protocol ${protocol}`;
  const details = `${host}:${port}, pid ${pid}, ${version}, up for ${count(seconds)} s`;
  return element("li", {}, link(program || "unnamed", choose), element("span", "muted", details));
}

export function createConnectForm() {
  const host = element("input", { value: "127.0.0.1", ariaLabel: "Host", required: true });
  const ports = element("input", {
    value: "8086",
    ariaLabel: "Ports",
    title: "A port, or several such as 8087-8090",
    required: true,
    size: 10,
  });
  const [status, list] = [element("p", { role: "status" }), element("ul")];
  let attempt = 0;

  /** @param {unknown} error */
  const complain = (error) => {
    if (error instanceof Refusal) setText(status, error.message);
    else report(error);
  };
  const connect = async () => {
    const [mine, target] = [++attempt, { host: host.value, ports: ports.value }];
    setText(status, `Waiting for ${target.host}:${target.ports}…`);
    while (form.isConnected && mine === attempt) {
      const { trace } = await post("/connect", target);
      if (trace !== null) return openAfresh(trace);
      await pause(100);
    }
  };
  /** @param {Announced} client */
  const choose = (client) => {
    [host.value, ports.value] = [client.host, String(client.port)];
    connect().catch(complain);
  };
  const look = async () => {
    looker.hidden = true;
    for (let shown = ""; form.isConnected; await pause(500)) {
      /** @type {Announced[]} */
      const clients = (await post("/announced")).clients;
      if (shown === JSON.stringify(clients)) continue;
      shown = JSON.stringify(clients);
      const lines = clients.map((client) => clientLine(client, () => choose(client)));
      fill(list, ...lines, !lines.length && element("li", "muted", "Listening. None so far."));
    }
  };
  const looker = button("Look for programs", () => look().catch(complain), {
    title: "Listen for their announcements, on UDP port 8086 of every interface",
  });
  const form = element(
    "form",
    "connect",
    element("h2", {}, "Connect to a program"),
    element("p", "muted", "One that is built with Tracy's client, of any version from 0.9 on."),
    element("div", {}, host, ports, element("button", {}, "Connect"), looker),
    status,
    list,
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    connect().catch(complain);
  };
  return form;
}

export function showConnect() {
  openDialog("Connect", "", createConnectForm());
}
