// The pages' parts that only a team's console has.

import { call, get } from "./api.js";
import { button, card, confirmed, h, heading, terms, toast, when } from "./dom.js";
import { manages } from "./roles.js";

const returnKey = "procura page";

/** Keeps the page that a link was for, across the trip to the identity provider. */
export const rememberPage = () => sessionStorage.setItem(returnKey, location.hash);

export function restorePage() {
  const page = sessionStorage.getItem(returnKey);
  sessionStorage.removeItem(returnKey);
  if (page?.startsWith("#/") && !location.hash) history.replaceState(null, "", page);
}

/** @param {Service} s */
export function consentButton(s) {
  const leave = async () => {
    /** @type {{url: string}} */
    const { url } = await call("POST", `services/${s.name}/consent`);
    location.assign(url);
  };
  return s.oauth?.authorize_url && h("div", "tools", button(`Connect at ${new URL(s.oauth.authorize_url).host}`, "primary consent", leave));
}

/** @param {SignIn[]} signIns one person's @param {View} view */
function person(signIns, view) {
  const { user_id = "", name = "" } = signIns.at(-1) ?? {};
  const revoke = async () => {
    if (
      !(await confirmed(
        `Sign ${name} out everywhere?`,
        h("p", "", "Their grants end too. They can sign in again for as long as the identity provider and the policy let them."),
        "Sign out",
      ))
    )
      return;
    await call("POST", "people/revoke", { user_id });
    toast(`Signed ${name} out.`);
    view.reload();
  };
  const shown = card(
    name,
    h("p", "mono quiet", user_id),
    terms(
      "plain",
      signIns.map((s) => [s.kind === "machine" ? "Machine" : "Browser", [s.machine && `${s.machine}, `, `until ${when(s.expires_at)}`]]),
    ),
    manages(view.pulse) && h("div", "tools", button("End sign-ins and grants", "small reject", revoke)),
  );
  shown.dataset.user = user_id;
  return shown;
}

/** @type {Page} */
export async function peoplePage(view) {
  /** @type {SignIn[]} */
  const all = await get("people");
  /** @type {Map<string, SignIn[]>} */
  const byUser = new Map();
  for (const s of all) byUser.set(s.user_id, [...(byUser.get(s.user_id) ?? []), s]);
  return [
    heading("People", "Who is signed in, and where. A name is only a label: the id under it is the person."),
    h(
      "div",
      "tiles",
      [...byUser.values()].map((own) => person(own, view)),
    ),
  ];
}
