// Runs Perfetto's WebAssembly trace processor as its page's worker would:
// node trace_processor.cjs FOLDER < requests > replies
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const read = (name) => fs.readFileSync(path.join(process.argv[2], name));

globalThis.self = globalThis;
globalThis.WorkerGlobalScope = class {};
globalThis.location = { href: "" };
globalThis.XMLHttpRequest = class {
  open(_method, name) {
    this.response = read(name);
  }
  send() {}
};
// The bundle is built for browsers only, so it is not shown `process`.
vm.runInThisContext(`(process) => {${read("engine_bundle.js")}\n}`)();

process.once("beforeExit", () => {
  const port = { postMessage: (reply) => process.stdout.write(reply) };
  self.onmessage({ data: port });
  port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) });
});
