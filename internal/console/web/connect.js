// The forms send only what the person changed, as an admin.Connection, so the
// parts of the policy that they do not know stay as they are.

import { call, get } from "./api.js";
import { badge, button, card, count, field, fill, form, h, heading, input, link, select, toast } from "./dom.js";
import { consentButton } from "./people.js";

/** @type {[string, string][]} */
const auths = [
  ["bearer", "Token, as a bearer"],
  ["header", "Key in a header"],
  ["query", "Key in the query"],
  ["basic", "User name and password"],
  ["login", "E-mail and password"],
  ["oauth", "OAuth client"],
  ["delegated", "Delegated token"],
  ["none", "None"],
];

/** The inputs for a secret. They are never filled from the gate. @param {boolean} saved */
function secretInputs(saved) {
  const placeholder = saved ? "Saved. Type here to replace it" : "";
  const email = input("email");
  const secret = input("secret", { type: "password", placeholder });
  const refresh = input("refresh", { type: "password" });
  const names = new Map([
    ["login", "Password"],
    ["basic", "Password"],
    ["oauth", "Client secret"],
  ]);
  return {
    fields: (/** @type {string} */ kind) =>
      kind !== "none" &&
      kind !== "delegated" && [
        kind === "login" && field("E-mail address", email),
        field(
          names.get(kind) ?? "Token",
          secret,
          kind === "login"
            ? "Used once, to log in. Only the token that comes back is kept."
            : "Sealed on this gate, and never shown again.",
        ),
        kind === "oauth" && field("Refresh token", refresh, "Optional."),
      ],
    entered: () =>
      secret.value || refresh.value ? { Secret: secret.value, Email: email.value.trim(), RefreshToken: refresh.value } : null,
  };
}

/** The ticks for a service's requests and their parameters. @param {Tool[]} tools */
function requestTicks(tools) {
  const list = h("ul", "requests");
  /** @type {{tool: Tool, tick: HTMLInputElement, params: HTMLInputElement[]}[]} */
  const rows = [];
  /** @param {Tool} tool */
  const addRow = (tool) => {
    const tick = input("tool", { type: "checkbox", checked: true, value: tool.name });
    const params = tool.query.map((value) => input("param", { type: "checkbox", checked: true, value }));
    rows.push({ tool, tick, params });
    const marks = [tool.rules && badge("", count(tool.rules, "rule")), tool.asks && badge("ask", "asks")];
    const chips = params.map((p) => h("label", "tick mono", p, p.value === "*" ? "any parameter" : p.value));
    list.append(
      h(
        "li",
        "",
        h("label", "tick", tick, h("span", "mono", h("strong", "", tool.method), ` ${tool.path}`), marks),
        chips.length && h("div", "params", chips),
      ),
    );
  };
  tools.forEach(addRow);

  const methods = ["GET", "POST", "PUT", "PATCH", "DELETE"];
  const method = select(
    "method",
    methods.map((m) => [m, m]),
  );
  const path = input("path", { placeholder: "/items/{id}", className: "mono" });
  const query = input("query", { placeholder: "limit, page", className: "mono" });
  const addTyped = () => {
    const [typed = "", more = ""] = path.value.trim().split("?");
    if (!typed) return;
    addRow({
      name: "",
      method: method.value,
      path: typed,
      query: `${more},${query.value}`.split(/[\s,&]+/).filter(Boolean),
      asks: method.value !== "GET",
      rules: 0,
    });
    path.value = query.value = "";
  };
  const adder = h("div", "adder", field("Method", method), field("Path", path), field("Parameters", query), button("Add", "add", addTyped));

  const changes = () => {
    addTyped();
    const ticked = (/** @type {HTMLInputElement[]} */ params) => params.filter((p) => p.checked).map((p) => p.value);
    return {
      Allow: rows.filter((r) => !r.tool.name && r.tick.checked).map((r) => `${r.tool.method} ${r.tool.path}?${ticked(r.params).join()}`),
      Drop: rows
        .filter((r) => r.tool.name)
        .flatMap((r) => (r.tick.checked ? r.params.filter((p) => !p.checked).map((p) => `${r.tool.name}?${p.value}`) : [r.tool.name])),
    };
  };
  return {
    element: card(
      "What agents may do",
      h("p", "quiet", "Anything that is not ticked is refused. A new write waits for approval."),
      list,
      adder,
    ),
    changes,
  };
}

/** @param {string} name @param {object} connection @param {View} view */
async function save(name, connection, view) {
  await call("PUT", `services/${encodeURIComponent(name)}`, connection);
  toast(`Saved ${name}.`);
  if (location.hash === `#/service/${name}`) view.reload();
  else location.hash = `#/service/${name}`;
}

/** @param {HTMLInputElement | HTMLTextAreaElement} control @returns its value if the person changed it */
const changed = (control) => (control.value === control.defaultValue ? "" : control.value.trim());

/** @param {Service | undefined} s @param {View} view */
export function serviceForm(s, view) {
  const [, oldKind = "bearer", oldDetail = ""] = s?.auth.match(/^([^:]*):?(.*)$/) ?? [];
  const name = input("name", { required: true, placeholder: "my-service" });
  const url = input("url", { required: true, type: "url", defaultValue: s?.url ?? "", placeholder: "https://api.example.com" });
  const kind = select("auth", auths, oldKind);
  const detail = input("detail", { required: true, defaultValue: oldDetail });
  const ca = h("textarea", {
    name: "ca",
    rows: 4,
    className: "mono",
    placeholder: s?.has_ca ? "One is saved. Paste another to replace it" : "-----BEGIN CERTIFICATE-----",
  });
  const setting = (/** @type {string} */ key, value = "", placeholder = "") => input(key, { defaultValue: value, placeholder });
  const [loginPath, tokenField] = [setting("login-path", s?.login?.path, "/login"), setting("token-field", s?.login?.token_field, "token")];
  const [userField, passwordField] = [
    setting("user-field", s?.login?.user_field, "email"),
    setting("password-field", s?.login?.password_field, "password"),
  ];
  const [tokenURL, clientID] = [setting("token-url", s?.oauth?.token_url), setting("client-id", s?.oauth?.client_id)];
  const secret = secretInputs(Boolean(s?.ready));
  const requests = requestTicks(s?.tools ?? []);

  const signIn = h("div", "stack");
  const details = new Map([
    ["header", "Header's name"],
    ["query", "Parameter's name"],
    ["basic", "User name"],
  ]);
  const showSignIn = () =>
    fill(
      signIn,
      details.has(kind.value) && field(details.get(kind.value) ?? "", detail),
      kind.value === "oauth" && h("div", "pairs", field("Token URL", tokenURL), field("Client id", clientID)),
      (!s?.per_user || s.oauth?.authorize_url) && secret.fields(kind.value),
      kind.value === "login" &&
        h(
          "details",
          "",
          h("summary", "", "How the login works"),
          h(
            "div",
            "pairs",
            field("Path", loginPath),
            field("Token's field in the reply", tokenField),
            field("E-mail's field", userField),
            field("Password's field", passwordField),
          ),
        ),
    );
  kind.onchange = showSignIn;
  showSignIn();

  const submit = async () => {
    /** @type {Service[]} */
    const others = s ? [] : await get("services");
    if (others.some((other) => other.name === name.value.trim()))
      throw new Error(`There is a service ${name.value} already. Choose another name, or edit that one.`);
    const auth = details.has(kind.value) ? `${kind.value}:${detail.value.trim()}` : kind.value;
    const connection = {
      URL: changed(url),
      CA: changed(ca),
      Auth: auth === s?.auth ? "" : auth,
      Login:
        kind.value === "login"
          ? {
              Path: changed(loginPath),
              TokenField: changed(tokenField),
              UserField: changed(userField),
              PasswordField: changed(passwordField),
            }
          : {},
      OAuth: kind.value === "oauth" ? { TokenURL: changed(tokenURL), ClientID: changed(clientID) } : {},
      Credentials: secret.entered(),
      ...requests.changes(),
    };
    await save(s?.name ?? name.value.trim(), connection, view);
  };
  const connection = card(
    "Connection",
    !s && field("Name", name, "What agents call it."),
    field("Base URL", url, "The secret goes to this address and no other."),
    field("Sign-in", kind),
    signIn,
    h("details", "", h("summary", "", "A private certificate authority"), field("Its certificate, as PEM", ca)),
  );
  return form(s ? "Save changes" : "Connect", submit, s ? [requests.element, connection] : [connection, requests.element]);
}

/** A viewer's own secret for a service that takes one for each user. @param {Service} s @param {View} view */
export function accountForm(s, view) {
  const secret = secretInputs(s.ready);
  const path = `services/${s.name}/account`;
  const submit = () => call("PUT", path, secret.entered() ?? {}).then(view.reload);
  const remove =
    s.ready &&
    h(
      "div",
      "tools",
      button("Remove my secret", "small reject", () => call("DELETE", path).then(view.reload)),
    );
  return card(
    "Your account",
    h("p", "quiet", "Only the agents that act for you use it."),
    view.pulse.role !== "owner" && consentButton(s),
    form("Connect my account", submit, secret.fields(s.oauth?.authorize_url ? "bearer" : (s.auth.split(":")[0] ?? ""))),
    remove,
  );
}

/** @param {Preset} p @param {View} view */
function presetForm(p, view) {
  const url = input("url", { required: true, type: "url", defaultValue: p.url, placeholder: "https://git.example.com" });
  const repos = input("repos", { placeholder: "owner/name, owner/other" });
  const secret = secretInputs(false);
  const submit = () =>
    save(p.name, { URL: changed(url), Repos: repos.value.split(/[\s,]+/).filter(Boolean), Credentials: secret.entered() }, view);
  return form(
    "Connect",
    submit,
    card(
      "Connection",
      field("Base URL", url),
      secret.fields("bearer"),
      p.repos && field("Only these repositories", repos, "Leave it empty for all that the token reaches."),
      h("p", "quiet", "On the next page you can untick what agents should not do."),
    ),
  );
}

/** @type {Page} */
export async function connectPage(view) {
  /** @type {Preset[]} */
  const presets = await get("presets");
  const preset = presets.find((p) => p.name === view.name);
  if (preset) return [heading(`Connect ${preset.name}`, preset.about), h("div", "narrow", presetForm(preset, view))];
  if (view.name) return [heading("Connect an API", "Any HTTP API that answers in JSON."), h("div", "narrow", serviceForm(undefined, view))];
  const tile = (/** @type {string} */ path, /** @type {string} */ title, /** @type {string} */ about) =>
    link(`connect/${path}`, [h("h2", "", title), h("p", "quiet", about)], "card tile");
  return [
    heading("Connect a service", "Start from a preset, or from any API's URL."),
    h(
      "div",
      "tiles",
      presets.map((p) => tile(p.name, p.name, p.about)),
      tile("url", "Another API", "Type its URL, and tick what agents may do"),
    ),
  ];
}
