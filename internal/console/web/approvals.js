// The approval on show never changes by itself: the list beside it only opens
// one, and no key but those of a focused button answers.

import { call, get } from "./api.js";
import { badge, button, empty, fill, h, heading, left, link, pairsOf, sessionLink, terms, text } from "./dom.js";
import { manages } from "./roles.js";

/** For this long after it appears, an approval takes no answer. */
const settleTime = 700;

/** @param {Question} q */
function titleOf(q) {
  if (q.kind === "grant") return "More authority, for as long as its grant lasts";
  if (q.kind === "command") return "Run a command";
  return `${q.tool} on ${q.service}`;
}

/** @type {Set<string> | undefined} */
let known;

/** Tells of the approvals that are new since the last pulse. @param {Pulse} pulse */
export function notify(pulse) {
  const fresh = pulse.pending.find((q) => known && !known.has(q.approval_id) && q.may_approve);
  known = new Set(pulse.pending.map((q) => q.approval_id));
  if (!fresh || document.hasFocus() || globalThis.Notification?.permission !== "granted") return;
  const shown = new Notification("An action waits for your approval", { body: text(titleOf(fresh)), tag: fresh.approval_id });
  shown.onclick = () => {
    focus();
    location.hash = `#/approvals/${fresh.approval_id}`;
  };
}

/** @param {() => void} asked */
export const notifyButton = (asked) =>
  globalThis.Notification?.permission === "default" &&
  button("Turn on notifications", "", () => Notification.requestPermission().then(asked));

/** @param {Question} q @returns {[tone: string, label: string, about: string]} */
function resultOf(q) {
  const outcomes = { done: "It ran.", not_run: "It could not be started.", handed_off: "The agent's client runs it." };
  switch (q.status) {
    case "approved":
      return ["allow", "Approved", `By ${q.answered_by}, for this one action. It runs when the agent repeats the call.`];
    case "spent":
      return [
        "allow",
        "Approved",
        `By ${q.answered_by}. ${new Map(Object.entries(outcomes)).get(q.outcome ?? "") ?? "It was started, and has no outcome yet."}`,
      ];
    case "rejected":
      return ["deny", "Rejected", `By ${q.answered_by}. Nothing ran.`];
    case "expired":
      return ["", "Expired", "Nothing ran. The agent has to ask again."];
    default:
      return ["", "Void", "The action, its grant or the policy has changed. Nothing ran."];
  }
}

/** @param {Question} q */
const chainOf = (q) =>
  h(
    "ol",
    { className: "chain", ariaLabel: "From the person to the agent that asks" },
    h("li", "", h("small", "", "For"), q.user_name ? `${q.user_name} (${q.user_id})` : q.user_id),
    q.host && h("li", "", h("small", "", "Signed in at"), q.host),
    q.agents.toReversed().map((agent, i) => h("li", "", h("small", "", i === q.agents.length - 1 ? "Asked by" : "Through"), agent)),
  );

/** @param {Question} q */
const bodyOf = (q) => [
  chainOf(q),
  q.warnings?.map((warning) => h("p", "notice ask", warning)),
  q.facts.length && h("section", "", h("h3", "", "Checked by Procura"), terms("facts", pairsOf(q.facts))),
  q.agent_words.length &&
    h(
      "section",
      { className: "words", tabIndex: 0 },
      h("h3", "", "The agent's own words, which nothing vouches for"),
      terms("plain mono", pairsOf(q.agent_words)),
    ),
  terms("plain", [
    ["Resource", q.resource && h("span", "mono", q.resource)],
    ["Why you are asked", q.reason],
    ["Stated purpose", q.purpose && h("q", "", q.purpose)],
    ["Approver", q.approver !== q.user_id && q.approver],
    ["Session", sessionLink(q.session_id)],
  ]),
];

/** One approval, as a card and the function that keeps it up to date. @param {Question} q @param {View} view */
function confirmation(q, view) {
  const state = h("span");
  const answers = h("div", "tools");
  const result = h("p", { role: "status", tabIndex: -1 });
  const clock = (/** @type {Pulse} */ pulse) => fill(state, badge("ask", `${left(q.expires_at, pulse)} left`));

  /** @param {Question} now */
  const settle = (now) => {
    if (now.status === "pending" || (now.status === q.status && now.outcome === q.outcome && result.textContent)) return;
    q = now;
    const [tone, label, about] = resultOf(q);
    fill(state, badge(tone, label));
    fill(result, h("strong", "", `${label}. `), about);
    fill(answers);
  };
  /** @param {boolean} approve */
  const answer = async (approve) => {
    settle(await call("POST", `approvals/${q.approval_id}`, { digest: q.digest, approve }));
    result.focus();
  };

  let timer = 0;
  const hold = () => {
    for (const b of answers.children) b.ariaDisabled = "true";
    clearTimeout(timer);
    timer = setTimeout(() => {
      for (const b of answers.children) b.ariaDisabled = null;
    }, settleTime);
  };
  clock(view.pulse);
  fill(
    answers,
    q.may_reject && button("Reject", "reject", () => answer(false)),
    q.may_approve && button("Approve", "primary approve", () => answer(true)),
  );
  if (q.status === "pending")
    fill(
      result,
      h(
        "span",
        "quiet",
        q.may_approve
          ? q.kind === "grant"
            ? "A yes widens this grant until it ends."
            : "A yes covers this one action, once."
          : `Only ${q.approver} can approve this.`,
      ),
    );
  settle(q);
  hold();
  document.addEventListener("visibilitychange", hold, { signal: view.signal });
  answers.onkeydown = (event) => event.repeat && event.key !== "Tab" && event.preventDefault();

  view.listen(async (pulse) => {
    if (q.status === "pending" && pulse.pending.some((p) => p.approval_id === q.approval_id)) clock(pulse);
    else if (q.status === "pending" || q.status === "approved" || q.outcome === "unknown") settle(await get(`approvals/${q.approval_id}`));
  });
  return h("article", "card approval", h("header", "", h("h2", "", titleOf(q)), state), bodyOf(q), h("footer", "", result, answers));
}

/** @param {View} view */
async function nothingWaits(view) {
  /** @type {Service[]} */
  const services = await get("services");
  if (!services.length && manages(view.pulse)) {
    return empty(
      "Start by connecting a service",
      "Your agent can then call it without holding its key. Whatever changes something waits here for your yes.",
      link("connect", "Connect a service", "button primary"),
    );
  }
  return empty(
    "Nothing is waiting",
    "When an agent wants to do something with consequences, it appears here at once.",
    link("activity", "See what agents have done", "button"),
  );
}

/** @type {Page} */
export async function approvalsPage(view) {
  const stage = h("div");
  const queue = h("aside", { className: "queue", ariaLabel: "Also waiting" });
  let shown = "";
  let listed = "";

  /** @param {string} id */
  const show = async (id) => {
    /** @type {Question} */
    const q = await get(`approvals/${encodeURIComponent(id)}`);
    if (view.signal.aborted) return;
    shown = id;
    fill(stage, confirmation(q, view));
    history.replaceState(null, "", `#/approvals/${id}`);
  };
  /** @param {Pulse} pulse */
  const update = async (pulse) => {
    view.pulse = pulse;
    if (!shown && pulse.pending[0]) await show(pulse.pending[0].approval_id);
    const others = pulse.pending.filter((q) => q.approval_id !== shown);
    const ids = others.map((q) => q.approval_id).join();
    if (ids === listed) return;
    listed = ids;
    const item = (/** @type {Question} */ q) =>
      link(`approvals/${q.approval_id}`, [
        h("strong", "", titleOf(q)),
        h("span", "quiet", `${q.agents[0]} for ${q.user_id}`),
        h("span", "quiet mono", q.resource),
      ]);
    fill(queue, others.length && [h("h3", "", `Also waiting (${others.length})`), others.map(item)]);
  };

  if (view.name) await show(view.name);
  await update(view.pulse);
  if (!shown) fill(stage, await nothingWaits(view));
  view.listen(update);
  return [
    heading("Approvals", "Actions that run only if a person says yes.", notifyButton(view.reload)),
    h("div", "approvals", stage, queue),
  ];
}
