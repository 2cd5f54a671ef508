import { call, get } from "./api.js";
import {
  badge,
  block,
  button,
  confirmed,
  count,
  empty,
  field,
  fill,
  h,
  heading,
  input,
  left,
  select,
  sessionLink,
  terms,
  toast,
} from "./dom.js";
import { acts, manages } from "./roles.js";

/** @param {Grant} g @param {View} view */
async function revoke(g, view) {
  const about = [
    h("p", "", `${g.agent_id} stops acting for ${g.user.id} at once, and so do its sub-agents. What is running is cut.`),
    g.agent_id === "local" && h("p", "", "Calls without a token stay refused until you allow them again on the command line."),
    h("p", "mono quiet", g.credential_id),
  ];
  if (!(await confirmed("Revoke this grant?", about, "Revoke"))) return;
  /** @type {{revoked: number}} */
  const { revoked } = await call("DELETE", `grants/${g.credential_id}`);
  toast(`Revoked ${count(revoked, "grant")}.`);
  view.reload();
}

async function freeze() {
  /** @type {Service[]} */
  const services = await get("services");
  const names = [...services.map((s) => s.name), "shell"];
  const where = select("service", [["", "Everything"], ...names.map((name) => /** @type {[string, string]} */ ([name, name]))]);
  const writes = input("writes", { type: "checkbox" });
  const about = [
    h("p", "", "A freeze pauses actions for every agent, running ones too. Grants stay as they are, and you can lift it at any time."),
    field("What to freeze", where),
    h("label", "tick", writes, "Only writes"),
  ];
  if (await confirmed("Freeze", about, "Freeze")) await call("POST", "freeze", { service: where.value, writes: writes.checked });
}

/** @param {Grant[]} level @param {Grant[]} all @param {View} view @returns {Child} */
function tree(level, all, view) {
  const list = (/** @type {string[]} */ patterns) => patterns.map((p) => h("code", "", p === "*" ? "any" : p));
  const item = (/** @type {Grant} */ g) =>
    h(
      "li",
      { id: g.credential_id },
      h(
        "div",
        "card grant",
        h(
          "header",
          "",
          h("h2", "", g.agent_id, h("span", "quiet", g.parent ? " sub-agent for " : " for "), g.user.id),
          h(
            "div",
            "tools",
            h("span", "left", badge("", `${left(g.expires_at, view.pulse)} left`)),
            acts(view.pulse) && button("Revoke", "small reject", () => revoke(g, view)),
          ),
        ),
        terms("inline", [
          ["Services", list(g.services)],
          ["Scopes", list(g.scopes)],
          ["Resources", g.resources.join() !== "*" && list(g.resources)],
          ["Uses", g.uses && `${g.used ?? 0} of ${g.uses}`],
          ["Purpose", g.purpose && h("q", "", g.purpose)],
          ["Session", !g.parent && sessionLink(g.session_id)],
        ]),
      ),
      tree(
        all.filter((child) => child.parent === g.credential_id),
        all,
        view,
      ),
    );
  return level.length && h("ul", "tree", level.map(item));
}

/** @type {Page} */
export async function grantsPage(view) {
  const filters = Object.fromEntries(view.query);
  const shown = h("div");
  let listed = "";
  /** @param {Pulse} pulse */
  const update = async (pulse) => {
    view.pulse = pulse;
    /** @type {{grants: Grant[], more: boolean}} */
    const { grants, more } = await get("grants", filters, view.signal);
    for (const g of grants) {
      const clock = document.getElementById(g.credential_id)?.querySelector(".left .badge");
      if (clock) fill(clock, `${left(g.expires_at, pulse)} left`);
    }
    if (JSON.stringify(grants) === listed || shown.querySelector(".tree")?.matches(":hover, :focus-within")) return;
    listed = JSON.stringify(grants);
    const ids = new Set(grants.map((g) => g.credential_id));
    const roots = grants.filter((g) => !ids.has(g.parent ?? ""));
    const first = manages(pulse) && block("procura grant --user ana --agent helper --service NAME");
    fill(
      shown,
      more && h("p", "notice", `These are the ${grants.length} grants that last longest. Name a user to find the others.`),
      tree(roots, grants, view) ||
        empty(
          "No grant is in force",
          "A grant lets one agent act for one person, for a short time. An agent's first call makes one, or you can.",
          first,
        ),
    );
  };
  await update(view.pulse);
  view.listen(update);
  const user = input("user", { value: filters.user ?? "", type: "search", placeholder: "Find a user", ariaLabel: "Find a user" });
  user.onchange = () => {
    location.hash = `#/grants?${new URLSearchParams({ user: user.value.trim() })}`;
  };
  return [
    heading(
      "Grants",
      "Who may act for whom, right now.",
      view.pulse.role !== "member" && user,
      manages(view.pulse) && button("Freeze…", "freeze", freeze),
    ),
    shown,
  ];
}
