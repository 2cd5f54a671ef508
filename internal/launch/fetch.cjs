// @ts-check
// Before version 24, Node's fetch reads no proxy variable. NODE_OPTIONS loads
// this file, which gives fetch connections that go through HTTPS_PROXY.

/** @typedef {{hostname: string, port: string, protocol: string, servername?: string}} Target */
/** @typedef {(error: Error | null, socket?: import("node:net").Socket) => void} Done */

const dispatcher = Symbol.for("undici.globalDispatcher.1");
const { HTTPS_PROXY, NO_PROXY = "" } = process.env;
const plainFetch = globalThis.fetch;

/** @type {(target: Target, done: Done) => void} */
function connect({ hostname: host, port, protocol, servername }, done) {
  const secure = protocol === "https:";
  const number = Number(port) || (secure ? 443 : 80);
  /** @type {(socket: import("node:net").Socket, event: string) => void} */
  const after = (socket, event) => socket.once("error", done).once(event, () => done(null, socket.off("error", done)));
  /** @type {(socket: import("node:net").Socket) => void} */
  const open = (socket) =>
    secure ? after(require("node:tls").connect({ socket, host, servername }), "secureConnect") : done(null, socket);

  if (NO_PROXY.split(",").some((entry) => entry === host || entry === `${host}:${number}`)) {
    const socket = require("node:net").connect(number, host).once("error", done);
    socket.once("connect", () => open(socket.off("error", done)));
    return;
  }
  const proxy = new URL(HTTPS_PROXY ?? "");
  const path = `${host.includes(":") ? `[${host}]` : host}:${number}`;
  const headers = { Host: path, "Proxy-Authorization": `Basic ${btoa(`${proxy.username}:${proxy.password}`)}` };
  require("node:http")
    .request({ method: "CONNECT", host: proxy.hostname, port: proxy.port, path, headers, agent: false })
    .once("error", done)
    .once("connect", (reply, socket) => {
      if (reply.statusCode === 200) return open(socket);
      socket.destroy();
      done(new Error(`procura refused ${path}: ${reply.headers["procura-problem"]}`));
    })
    .end();
}

// Loading fetch is slow, so it waits for the first call. A dispatcher that knows
// of proxies, whether Node's or the program's, has another name and stays.
if (typeof plainFetch === "function" && HTTPS_PROXY) {
  let ready = false;
  globalThis.fetch = function fetch(resource, options) {
    if (!ready) {
      ready = true;
      new Headers(); // makes the default dispatcher
      const Agent = Reflect.get(globalThis, dispatcher)?.constructor;
      if (Agent?.name === "Agent") Reflect.set(globalThis, dispatcher, new Agent({ connect }));
    }
    return plainFetch(resource, options);
  };
}
