import { call, get } from "./api.js";
import { accountForm, serviceForm } from "./connect.js";
import {
  badge,
  block,
  button,
  card,
  confirmed,
  count,
  differences,
  empty,
  fill,
  h,
  heading,
  input,
  link,
  terms,
  toast,
  when,
  wordsOf,
} from "./dom.js";
import { acts, manages } from "./roles.js";

/** @param {Service} s */
const stateOf = (s) => (s.ready ? badge("allow", "Connected") : badge("ask", s.per_user ? "Needs your account" : "Needs its secret"));

/** @type {Page} */
export async function servicesPage(view) {
  /** @type {Service[]} */
  const services = await get("services");
  const add = manages(view.pulse) && link("connect", "Connect a service", "button primary");
  const tile = (/** @type {Service} */ s) =>
    link(
      `service/${s.name}`,
      [
        h("header", "", h("h2", "", s.name), stateOf(s)),
        h("p", "mono quiet", s.url || "MCP server"),
        h("p", "quiet", `${count(s.tools.length, "request")} allowed, ${s.tools.filter((t) => t.asks).length} with approval`),
      ],
      "card tile",
    );
  return [
    heading("Services", "What agents can reach. The keys stay with Procura.", services.length && add),
    services.length
      ? h("div", "tiles", services.map(tile))
      : empty(
          "No service yet",
          add ? "Pick a preset or type a URL, enter its key once, and tick what agents may do." : "An admin connects the first one.",
          add,
        ),
  ];
}

/** @param {Service} s */
function connectionTest(s) {
  const reads = s.tools.filter((t) => t.method === "GET").sort((a, b) => Number(a.path.includes("{")) - Number(b.path.includes("{")));
  const path = input("test-path", { value: reads[0]?.path ?? "", ariaLabel: "The path to fetch", className: "mono" });
  const result = h("div", { role: "status" });
  const test = async () => {
    fill(result);
    try {
      if (path.value.includes("{")) throw new Error("Put a real value in place of the braces.");
      /** @type {{status: number}} */
      const { status } = await call("POST", `services/${s.name}/test`, { path: path.value });
      const advice = status === 401 || status === 403 ? "It does not accept the secret for this." : "Check the URL and the path.";
      fill(
        result,
        h(
          "p",
          status < 300 ? "notice allow" : "notice deny",
          `The service answered ${status}. ${status < 300 ? "The connection works." : advice}`,
        ),
      );
    } catch (error) {
      fill(result, h("p", "notice deny", wordsOf(error)));
    }
  };
  return card(
    "Test the connection",
    h("p", "quiet", "Sends one allowed GET through the gate, and logs it."),
    h("div", "row", path, button("Test", "test", test)),
    result,
  );
}

/** @param {Service} s */
async function disconnect(s) {
  if (
    !(await confirmed(
      `Disconnect ${s.name}?`,
      h("p", "", "Its secrets are deleted, and agents can no longer call it. The log keeps what they did."),
      "Disconnect",
    ))
  )
    return;
  await call("DELETE", `services/${s.name}`);
  toast(`Disconnected ${s.name}.`);
  location.hash = "#/services";
}

/** @type {Page} */
export async function servicePage(view) {
  /** @type {Service[]} */
  const services = await get("services");
  const s = services.find((other) => other.name === view.name);
  if (!s) throw new Error(`There is no service ${view.name}.`);
  const copy = () => navigator.clipboard.writeText(s.instructions).then(() => toast("Copied."));
  const listed = () =>
    card(
      "What agents may do",
      s.mcp && h("p", "quiet", "An MCP server is connected and changed on the command line."),
      terms(
        "plain",
        s.tools.map((t) => [t.name, [h("span", "mono", `${t.method} ${t.path} `), t.asks && badge("ask", "asks")]]),
      ),
    );
  return [
    heading(
      s.name,
      h("span", "mono", s.url || "MCP server"),
      stateOf(s),
      manages(view.pulse) && button("Disconnect", "reject disconnect", () => disconnect(s)),
    ),
    h(
      "div",
      "split",
      h(
        "div",
        "stack",
        s.per_user && acts(view.pulse) && accountForm(s, view),
        manages(view.pulse) && !s.mcp ? serviceForm(s, view) : listed(),
      ),
      h(
        "div",
        "stack",
        !s.mcp && (manages(view.pulse) || (s.per_user && acts(view.pulse))) && connectionTest(s),
        card(
          "The agent's instructions",
          h("p", "quiet", "Paste these into its prompt. They hold no secret."),
          block(s.instructions),
          h("div", "tools", button("Copy", "", copy)),
        ),
      ),
    ),
  ];
}

/** @type {Page} */
export async function policyPage() {
  /** @type {{yaml: string, versions: {policy_version: string, source: string, time: string}[]}} */
  const { yaml, versions } = await get("policy");
  const rows = versions.slice(0, 100).map((v, i) => {
    const changes = h("div");
    const summary = h(
      "summary",
      "",
      h("span", "mono", v.policy_version.slice(0, 8)),
      h("span", "quiet", `${v.source}, ${when(v.time)}`),
      !i && badge("allow", "In force"),
    );
    const ontoggle = () =>
      get("policy/changes", { from: versions[i + 1]?.policy_version ?? "", to: v.policy_version })
        .then((lines) => fill(changes, lines.length ? differences(lines) : h("p", "quiet", "Only comments or layout changed.")))
        .catch((error) => fill(changes, wordsOf(error)));
    return h("details", { className: "version", open: !i, ontoggle }, summary, changes);
  });
  return [
    heading("Policy", ["One document, which this console, ", h("code", "", "connect"), " and ", h("code", "", "apply"), " all edit."]),
    rows.length
      ? h("div", "split even", card("Versions", h("div", "", rows)), card("In force", block(yaml)))
      : empty("No policy yet", "Until there is one, every service is refused.", link("services", "Go to the services", "button")),
  ];
}
