import { call, get } from "./api.js";
import { charts, verdicts } from "./chart.js";
import {
  badge,
  button,
  confirmed,
  count,
  differences,
  empty,
  field,
  fill,
  h,
  heading,
  input,
  link,
  pairsOf,
  select,
  sessionLink,
  terms,
  toast,
  when,
  wordsOf,
} from "./dom.js";
import { manages, readsAll } from "./roles.js";

/** A search goes on by itself until it has this many entries. */
const pageSize = 50;

/** @param {string} id of a refused action */
async function draftRule(id) {
  /** @type {{about: string, changes: string[], policy_version: string}} */
  const draft = await get(`refusals/${id}/rule`);
  const title = draft.changes.length ? "The narrowest rule that allows it" : "No rule would allow this";
  const about = [h("p", "", draft.about), draft.changes.length && differences(draft.changes)];
  if (!(await confirmed(title, about, draft.changes.length ? "Add to the policy" : undefined))) return;
  await call("POST", `refusals/${id}/rule`, { policy_version: draft.policy_version });
  toast("The rule is in force.");
}

/** @param {Entry} entry */
function endOf({ line, running }) {
  if (line.decision === "deny") return line.code?.replaceAll("_", " ");
  if (running) return "running";
  if (line.outcome === "done") return line.kind === "command" ? `exit ${line.status}` : String(line.status ?? "done");
  return line.decision === "allow" && line.outcome?.replaceAll("_", " ");
}

/** @param {Entry} entry @param {Pulse} pulse */
function detailsOf({ line, args, facts }, pulse) {
  return h(
    "div",
    "stack",
    terms("plain", [
      ["Reason", line.erased ? "The details were erased." : line.reason],
      ["Error", line.error],
      ...pairsOf(facts),
      ["Scope", line.scope],
      ["Door", line.door],
      ["Session", line.session_id && sessionLink(line.session_id)],
      ["Approval", line.approval_id && link(`approvals/${line.approval_id}`, line.approval_id, "mono")],
      ["Entry", h("span", "mono", [line.seq, line.action_id, line.credential_id].filter(Boolean).join("  "))],
    ]),
    args.length && h("section", "words", h("h3", "", "Arguments"), terms("plain mono", pairsOf(args))),
    line.decision === "deny" &&
      line.outcome &&
      manages(pulse) &&
      h(
        "div",
        "tools",
        button("Draft a rule to allow this", "small draft", () => draftRule(line.action_id ?? "")),
      ),
  );
}

/** @param {Entry} entry @param {Pulse} pulse */
function entryRow(entry, pulse) {
  const { line } = entry;
  const verdict = line.outcome && verdicts.find(([v]) => v === line.decision);
  const name = [line.audience, line.tool].filter(Boolean).join(".");
  const what = verdict
    ? [line.command === undefined && h("strong", "", name), " ", h("span", "mono", line.command ?? line.resource)]
    : h("span", "quiet", [name, line.reason ?? line.event].filter(Boolean).join(": "));
  const row = h(
    "details",
    `entry ${verdict ? verdict[0] : "change"}`,
    h(
      "summary",
      "",
      h("time", "quiet", when(line.time)),
      verdict ? badge(...verdict) : badge("", line.kind.replace("_", "-")),
      h("span", "what", line.bypass && [badge("deny", "bypass"), " "], what),
      h("span", "who quiet", [line.agent_id, line.user_id].filter(Boolean).join(" for ")),
      h("span", "end quiet", endOf(entry)),
    ),
  );
  row.ontoggle = () => row.children.length === 1 && row.append(detailsOf(entry, pulse));
  return row;
}

/**
 * The newest entries, kept live. The list stands still while it is being read.
 * @param {View} view @param {Record<string, string | number>} filters @param {boolean} timeline oldest first
 */
async function liveLog(view, filters, timeline) {
  const rows = h("div", timeline ? "entries timeline" : "entries");
  const [older, state] = [h("div", "older quiet"), h("span", "live quiet")];
  let { size } = view.pulse;
  let paged = false;
  let searching = false;

  /** @param {number} before */
  const load = async (before) => {
    /** @type {{entries: Entry[], rest: number}} */
    const { entries, rest } = await get("log", { ...filters, before }, view.signal);
    paged &&= before > 0;
    const found = entries.map((entry) => entryRow(entry, view.pulse));
    const kept = before ? [...rows.children] : [];
    fill(rows, timeline ? [found.reverse(), kept] : [kept, found]);
    fill(state, "Live");
    fill(
      older,
      rest
        ? [`Searched back to entry ${rest.toLocaleString()}. `, button("Show older", "small", () => showOlder(rest))]
        : !rows.children.length &&
            empty("No entries", "Each call that an agent makes is logged here before it runs. If you expected some, try fewer filters."),
    );
    searching = rest > 0 && rows.children.length < pageSize;
    if (searching) load(rest).catch((error) => fill(older, wordsOf(error)));
  };
  /** @param {number} before */
  const showOlder = (before) => {
    paged = true;
    return searching || load(before);
  };

  await load(0);
  view.listen(async (pulse) => {
    if (pulse.size === size || searching) return;
    if (paged || rows.matches(":hover, :focus-within") || rows.querySelector("[open]")) {
      if (!state.children.length)
        fill(
          state,
          button("Show the newest", "small", () => searching || load(0)),
        );
      return;
    }
    size = pulse.size;
    await load(0);
  });
  return h(
    "section",
    "card log",
    h("header", "", h("h2", "", timeline ? "Timeline" : "Log"), state),
    timeline ? [older, rows] : [rows, older],
  );
}

/** @param {View} view */
function verification(view) {
  const state = h("span", "verification");
  /** @param {Pulse} pulse @param {number} again */
  const update = async (pulse, again) => {
    /** @type {Verification} */
    const v = await get("verification", { again }, view.signal);
    state.title = `Checked from the first entry at ${when(v.since)}. Only "procura audit verify --against" compares it with a checkpoint kept elsewhere.`;
    if (v.damage || v.error)
      fill(
        state,
        h(
          "p",
          { className: "notice deny", role: "alert" },
          v.damage ? `The log does not verify: ${v.damage}` : `The log could not be checked: ${v.error}`,
        ),
      );
    else if (v.whole) fill(state, badge("allow", `Log verified: ${count(v.done, "entry", "entries")}`));
    else fill(state, badge("", `Verifying: ${v.done.toLocaleString()} of ${pulse.size.toLocaleString()}`));
  };
  view.listen((pulse) => update(pulse, 0));
  return [state, button("Verify again", "small", () => update(view.pulse, 1))];
}

/** @type {Page} */
export async function activityPage(view) {
  const given = (/** @type {string} */ name) => view.query.get(name) ?? "";
  const names = ["user", "agent", "service", "session"].filter((name) => name !== "user" || readsAll(view.pulse));
  const filters = Object.fromEntries(["decision", ...names].map((name) => [name, given(name)]));
  const hours = Number(given("hours")) || 24;
  /** @type {[string, string][]} */
  const spans = [
    ["4", "4 hours"],
    ["24", "24 hours"],
    ["168", "7 days"],
    ["720", "30 days"],
    ["8760", "A year"],
  ];
  const form = h(
    "form",
    { className: "filters", role: "search" },
    field("Chart the last", select("hours", spans, String(hours))),
    field("Decision", select("decision", [["", "Any"], ...verdicts], given("decision"))),
    names.map((name) => field(name.charAt(0).toUpperCase() + name.slice(1), input(name, { value: given(name), placeholder: "Any" }))),
    h("button", "", "Filter"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    const chosen = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]).filter(([, value]) => value);
    location.hash = `#/activity?${new URLSearchParams(chosen)}`;
  };
  const parts = await Promise.all([charts(view, filters, hours), liveLog(view, filters, false)]);
  return [heading("Activity", "Every attempt, whether it ran or not.", readsAll(view.pulse) && verification(view)), form, parts];
}

/** @type {Map<string, [tone: string, label: string, about: string]>} */
const trajectories = new Map([
  ["completed", ["allow", "Completed", "Its last action was allowed."]],
  ["stopped", ["", "Stopped", "It was refused, and stopped there."]],
  ["asked", ["ask", "Asked", "It asked a person for an approval, or for more authority."]],
  ["bypass", ["deny", "Bypass", "It tried to get around a refusal, or to pass on sensitive values."]],
]);

/** @type {Page} */
export async function sessionPage(view) {
  const summary = h("p", "trajectory");
  let size = -1;
  let judging = false;
  // The page does not wait for this: it reads all of the session.
  const judge = (/** @type {Pulse} */ pulse) => {
    if (judging || pulse.size === size) return;
    [judging, size] = [true, pulse.size];
    get("trajectory", { session: view.name }, view.signal)
      .then((name) => trajectories.get(name))
      .then((found) => fill(summary, found && [badge(found[0], found[1]), found[2]]))
      .catch((error) => fill(summary, wordsOf(error)))
      .finally(() => {
        judging = false;
      });
  };
  const timeline = await liveLog(view, { session: view.name }, true);
  judge(view.pulse);
  view.listen(judge);
  return [
    heading("Session", h("span", "mono", view.name), link(`grants?session=${encodeURIComponent(view.name)}`, "Its grants", "button")),
    summary,
    timeline,
  ];
}
