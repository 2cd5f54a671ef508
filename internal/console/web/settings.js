import { call, forgetSignIn, get } from "./api.js";
import { notifyButton } from "./approvals.js";
import { badge, button, card, field, form, h, heading, input, toast, wordsOf } from "./dom.js";
import { manages } from "./roles.js";

/** @param {View} view */
async function webhook(view) {
  /** @type {{origin: string, ready: boolean}} */
  const { origin, ready } = await get("webhook");
  const url = input("webhook", {
    type: "password",
    required: true,
    placeholder: ready ? "Saved. Type here to replace it" : "https://hooks.slack.com/services/…",
  });
  const set = (/** @type {string} */ to) => call("PUT", "webhook", { url: to }).then(view.reload);
  return card(
    "Webhook",
    h("p", "quiet", "A chat room can be told when an action waits. It gets a link to this console, and never the power to approve."),
    origin &&
      h(
        "p",
        "row",
        h("span", "mono", origin),
        ready ? badge("allow", "Connected") : badge("ask", "Needs its URL"),
        button("Remove", "small reject", () => set("")),
      ),
    form(
      "Save and send a test",
      () => set(url.value),
      field("Slack-compatible URL", url, "Sealed like a key. The policy holds only its host."),
    ),
  );
}

/** @param {Pulse} pulse */
function updates(pulse) {
  const on = input("updates", { type: "checkbox", checked: Boolean(pulse.updates?.on), disabled: !manages(pulse) });
  on.onchange = () => call("PUT", "updates", on.checked).catch((error) => toast(wordsOf(error), "deny"));
  return card(
    `Version ${pulse.version}`,
    pulse.updates
      ? [
          h("label", "tick", on, "Look for a newer release, at most once a day"),
          h("p", "quiet", "The request holds no credential and no identifier."),
        ]
      : h("p", "quiet", "This console does not look for updates."),
  );
}

async function signOut() {
  await call("DELETE", "sign-in");
  forgetSignIn();
  location.reload();
}

/** @type {Page} */
export async function settingsPage(view) {
  const states = {
    granted: "This browser tells you of a new approval while the console is in the background.",
    denied: "This browser blocks the console's notifications. Its site settings can allow them.",
    default: "This browser can tell you of a new approval while the console is in the background.",
  };
  return [
    heading("Settings", `Signed in as ${view.pulse.user}, ${view.pulse.role}.`, button("Sign out", "sign-out", signOut)),
    h(
      "div",
      "narrow stack",
      card(
        "Notifications",
        h("p", "quiet", states[globalThis.Notification?.permission ?? "denied"]),
        h("div", "tools", notifyButton(view.reload)),
      ),
      manages(view.pulse) && (await webhook(view)),
      updates(view.pulse),
    ),
  ];
}
