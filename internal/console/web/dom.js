// Every string reaches the page through text(), as a text node.

const unseen = /[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/**
 * Spells out the characters that could hide or reorder what a person reads.
 * @param {string} value
 */
export function text(value) {
  return value.replace(unseen, (c) => (c === "\n" ? "\\n" : `\\u${c.codePointAt(0)?.toString(16).padStart(4, "0")}`));
}

/** @param {Child} child @returns {(Node | string)[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  return child ? [typeof child === "string" ? text(child) : child] : [];
}

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...nodes(children));
}

/**
 * Makes an element, with a class or with properties.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {string | Partial<HTMLElementTagNameMap[K]>} [properties] @param {Child[]} children
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  fill(element, children);
  return element;
}

/** @param {string} path @param {Child} label @param {string} [className] */
export const link = (path, label, className = "") => h("a", { href: `#/${path}`, className }, label);

/** @param {string} id */
export const sessionLink = (id) => link(`session/${encodeURIComponent(id)}`, id, "mono");

/** @param {string} tone @param {string} label */
export const badge = (tone, label) => h("span", `badge ${tone}`, label);

/** @param {string} title @param {Child} about @param {Child[]} tools */
export const heading = (title, about, ...tools) =>
  h("header", "heading", h("div", "", h("h1", { tabIndex: -1 }, title), h("p", "quiet", about)), h("div", "tools", tools));

/** @param {string} title @param {Child[]} children */
export const card = (title, ...children) => h("section", "card", h("h2", "", title), children);

/** @param {string} title @param {Child} about @param {Child} [next] */
export const empty = (title, about, next) => h("section", "empty", h("h2", "", title), h("p", "quiet", about), next);

/** @param {string} lines */
export const block = (lines) =>
  h(
    "pre",
    { tabIndex: 0 },
    lines
      .trimEnd()
      .split("\n")
      .map((line) => h("span", "", line || " ")),
  );

/** @param {string[]} changes as policy.Diff words them */
export const differences = (changes) =>
  h(
    "ul",
    "changes",
    changes.map((line) => h("li", { "+": "added", "-": "removed" }[line.charAt(0)] ?? "", line)),
  );

/** @param {string} className @param {[string, Child][]} pairs those without a value are left out */
export const terms = (className, pairs) =>
  h(
    "dl",
    className,
    pairs.map(([name, value]) => value && h("div", "", h("dt", "", name), h("dd", "", value))),
  );

/** @param {Row[]} rows @returns {[string, Child][]} */
export const pairsOf = (rows) => rows.map((row) => [row.name, row.text || " "]);

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] */
export const field = (label, control, hint) => h("label", "field", h("span", "", label), control, hint && h("small", "", hint));

/** @param {string} name @param {Partial<HTMLInputElement>} [properties] */
export const input = (name, properties = {}) =>
  h("input", { name, type: "text", autocomplete: "off", spellcheck: false, autocapitalize: "none", ...properties });

/** @param {string} name @param {[string, string][]} choices @param {string} [chosen] */
export const select = (name, choices, chosen) =>
  h(
    "select",
    { name },
    choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

/** @param {unknown} error */
export const wordsOf = (error) => (error instanceof Error ? error.message : String(error));

export const toasts = h("div", { className: "toasts", role: "status" });

/** @param {string} message @param {string} [tone] */
export function toast(message, tone = "") {
  const shown = h("p", tone, message);
  toasts.replaceChildren(shown);
  setTimeout(() => shown.remove(), tone ? 12_000 : 5000);
}

/**
 * A button that does one thing at a time, and reports a failure.
 * @param {string} label @param {string} className @param {() => unknown} act
 */
export function button(label, className, act) {
  const element = h("button", { type: "button", className }, label);
  element.onclick = async () => {
    if (element.ariaBusy || element.ariaDisabled) return;
    element.ariaBusy = "true";
    try {
      await act();
    } catch (error) {
      toast(wordsOf(error), "deny");
    }
    element.ariaBusy = null;
  };
  return element;
}

/**
 * A form that keeps what was typed when its action fails, and says why.
 * @param {string} label @param {() => Promise<unknown>} act @param {Child[]} children
 */
export function form(label, act, ...children) {
  const failure = h("div", { role: "alert" });
  const submit = h("button", "primary", label);
  const element = h("form", "stack", children, failure, h("div", "tools", submit));
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = "true";
    fill(failure);
    await act().catch((error) => fill(failure, h("p", "notice deny", wordsOf(error))));
    submit.ariaBusy = null;
  };
  return element;
}

/**
 * Asks before a change. The focus starts on Cancel.
 * @param {string} title @param {Child} about @param {string} [yes] without it, the dialog only tells
 * @returns {Promise<boolean>}
 */
export function confirmed(title, about, yes) {
  const dialog = h("dialog", { ariaLabel: text(title) }, h("h2", "", title), h("div", "stack", about));
  const cancel = button(yes ? "Cancel" : "Close", "", () => dialog.close());
  dialog.append(h("div", "tools", cancel, yes && button(yes, "primary", () => dialog.close("yes"))));
  document.body.append(dialog);
  dialog.showModal();
  cancel.focus();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

const timeOfDay = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const dayAndTime = new Intl.DateTimeFormat([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

/** @param {string | number} time */
export function when(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? timeOfDay : dayAndTime).format(date);
}

/** The time until a deadline, by the gate's clock. @param {string} deadline @param {Pulse} pulse */
export function left(deadline, pulse) {
  const seconds = Math.max(0, Math.round((Date.parse(deadline) - Date.parse(pulse.now)) / 1000));
  if (seconds >= 3600) return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

/** @param {number} n @param {string} one @param {string} [many] */
export const count = (n, one, many = `${one}s`) => `${n.toLocaleString()} ${n === 1 ? one : many}`;
