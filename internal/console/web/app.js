// The frame around the pages: sign-in, navigation, and the pulse that keeps them live.

import { activityPage, sessionPage } from "./activity.js";
import { call, get, Problem, redeemLink } from "./api.js";
import { approvalsPage, notify } from "./approvals.js";
import { connectPage } from "./connect.js";
import { button, empty, fill, h, link, toasts, wordsOf } from "./dom.js";
import { grantsPage } from "./grants.js";
import { peoplePage, rememberPage, restorePage } from "./people.js";
import { manages, readsAll } from "./roles.js";
import { policyPage, servicePage, servicesPage } from "./services.js";
import { settingsPage } from "./settings.js";

/** @type {Map<string, [section: string, page: Page]>} */
const pages = new Map([
  ["approvals", ["approvals", approvalsPage]],
  ["activity", ["activity", activityPage]],
  ["session", ["activity", sessionPage]],
  ["services", ["services", servicesPage]],
  ["service", ["services", servicePage]],
  ["connect", ["services", connectPage]],
  ["grants", ["grants", grantsPage]],
  ["people", ["people", peoplePage]],
  ["policy", ["policy", policyPage]],
  ["settings", ["settings", settingsPage]],
]);

const main = h("main");
const banners = h("div", { className: "banners", role: "status" });
const nav = h("nav", { ariaLabel: "Pages" });
const waiting = h("span", "count");
const brand = () => h("div", "brand", h("img", { src: "icon.svg", alt: "" }), "Procura");

/** @type {Pulse} */
let pulse;
/** @type {((pulse: Pulse) => unknown)[]} */
let listeners = [];
let leaving = new AbortController();
let bannersShown = "";

async function showPage() {
  leaving.abort();
  leaving = new AbortController();
  listeners = [];
  const { signal } = leaving;
  const mine = listeners;
  const address = new URL(location.hash.slice(1) || "/approvals", location.origin);
  const [, first = "", name = ""] = address.pathname.split("/");
  const [section, page] = pages.get(first) ?? ["approvals", approvalsPage];
  /** @type {Child} */
  let content;
  try {
    const listen = (/** @type {(pulse: Pulse) => unknown} */ heard) => void mine.push(heard);
    content = await page({ name: decodeURIComponent(name), query: address.searchParams, pulse, signal, listen, reload: showPage });
  } catch (error) {
    content = empty("This page cannot be shown", wordsOf(error), link("approvals", "Go to the approvals", "button"));
  }
  if (signal.aborted) return;
  fill(main, content);
  for (const a of nav.querySelectorAll("a")) a.ariaCurrent = a.hash === `#/${section}` ? "page" : null;
  main.querySelector("h1")?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** @param {string} [lost] why the gate did not answer */
function showBanners(lost) {
  const state = JSON.stringify([lost, pulse.freezes, pulse.updates]);
  if (state === bannersShown) return;
  bannersShown = state;
  const newer = pulse.updates?.newer;
  fill(
    banners,
    lost && h("p", "notice deny", lost),
    pulse.freezes.map(({ freeze, words }) =>
      h(
        "p",
        "notice ask",
        h("span", "", h("strong", "", "Frozen: "), words),
        manages(pulse) && button("Unfreeze", "small", () => call("POST", "unfreeze", freeze)),
      ),
    ),
    newer &&
      h(
        "p",
        "notice",
        `Procura ${newer.tag_name} is out. This is ${pulse.version}.`,
        newer.html_url && h("a", { href: newer.html_url, target: "_blank", rel: "noreferrer" }, "See the release"),
      ),
  );
}

/** @param {Pulse} next */
async function beat(next) {
  pulse = next;
  const n = pulse.pending.length;
  fill(waiting, n && [String(n), h("span", "unseen", " waiting")]);
  document.title = n ? `(${n}) Procura` : "Procura";
  showBanners();
  notify(pulse);
  await Promise.allSettled(listeners.map(async (heard) => heard(next)));
}

/**
 * A hidden tab's timers hardly run, so there the request waits for news instead.
 * Only one tab at a time does that: a browser has few connections to one host.
 * @returns {Promise<Pulse>}
 */
async function nextPulse() {
  if (!document.hidden) {
    await new Promise((resolve) => setTimeout(resolve, 700));
    return get("pulse");
  }
  const shown = new AbortController();
  const { signal } = shown;
  document.addEventListener("visibilitychange", () => shown.abort(), { signal });
  try {
    return await navigator.locks.request("pulse", { signal }, () => get("pulse", { after: pulse.size || 1 }, signal));
  } catch {
    return get("pulse");
  } finally {
    shown.abort();
  }
}

async function keepLive() {
  for (;;) {
    try {
      await beat(await nextPulse());
    } catch (error) {
      if (error instanceof Problem && error.signedOut) throw error;
      showBanners(error instanceof Problem ? error.message : "The console is closed or out of reach, so this page is not up to date.");
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }
}

function showFrame() {
  fill(
    nav,
    link("approvals", ["Approvals", waiting]),
    link("activity", "Activity"),
    link("services", "Services"),
    link("grants", "Grants"),
    readsAll(pulse) && pulse.role !== "owner" && link("people", "People"),
    readsAll(pulse) && link("policy", "Policy"),
    link("settings", "Settings"),
  );
  const viewer = h("p", "viewer", h("strong", "", pulse.user), h("span", "quiet", pulse.role));
  fill(document.body, h("header", "side", brand(), nav, viewer), h("div", "content", banners, main), toasts);
}

/** @param {unknown} why */
async function showSignIn(why) {
  leaving.abort();
  /** @type {{url: string}} */
  const { url } = await get("sign-in").catch(() => ({ url: "" }));
  const how = url
    ? h("a", { href: url, className: "button primary", onclick: rememberPage }, "Sign in")
    : h("p", "", "Press Enter where ", h("code", "", "procura ui"), " runs, or start it, and open the link that it prints.");
  fill(
    document.body,
    h(
      "main",
      "signed-out",
      h("div", "card stack", brand(), h("h1", "", "Sign in to the console"), h("p", "quiet reason", wordsOf(why)), how),
    ),
  );
}

// A new link in a tab that is open already changes only the fragment.
addEventListener("hashchange", () => (location.hash.startsWith("#code=") ? location.reload() : main.isConnected && showPage()));

// A used link does no harm to a browser that is signed in.
const linkFailure = await redeemLink().catch((error) => error);
restorePage();
try {
  await beat(await get("pulse"));
  showFrame();
  await showPage();
  await keepLive();
} catch (error) {
  await showSignIn(linkFailure ?? error);
}
