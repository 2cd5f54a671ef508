// The gate counts for a moment at a time, newest first, so the chart appears at
// once on any log and then grows backwards. It always says what it covers.

import { get } from "./api.js";
import { button, count, fill, h, when } from "./dom.js";

/** @type {[Verdict, string][]} */
export const verdicts = [
  ["allow", "Allowed"],
  ["ask", "Asked"],
  ["deny", "Refused"],
];

const bars = 48;
/** How many requests one go at counting may make. */
const rounds = 20;

/** @param {Tally} total @param {Tally} part */
function add(total, part) {
  for (const [at, counts] of Object.entries(part.steps)) {
    const sum = total.steps[at] ?? {};
    for (const [verdict] of verdicts) sum[verdict] = (sum[verdict] ?? 0) + (counts[verdict] ?? 0);
    total.steps[at] = sum;
  }
  for (const [code, n] of Object.entries(part.reasons)) total.reasons[code] = (total.reasons[code] ?? 0) + n;
}

/** @param {string} className @param {"height" | "width"} side @param {number} share */
function bar(className, side, share) {
  const element = h("i", className);
  element.style[side] = `${share * 100}%`;
  return element;
}

/** @param {Tally} total @param {number} since @param {number} step */
function overTime(total, since, step) {
  const times = Array.from({ length: bars }, (_, i) => since + i * step);
  const of = (/** @type {number} */ at, /** @type {Verdict} */ verdict) => total.steps[at]?.[verdict] ?? 0;
  const most = Math.max(1, ...times.map((at) => of(at, "allow") + of(at, "ask") + of(at, "deny")));
  const column = (/** @type {number} */ at) =>
    h(
      "div",
      { title: `${when(at * 1000)}: ${verdicts.map(([verdict, label]) => `${of(at, verdict)} ${label.toLowerCase()}`).join(", ")}` },
      verdicts.map(([verdict]) => of(at, verdict) && bar(verdict, "height", of(at, verdict) / most)),
    );
  const sum = (/** @type {Verdict} */ verdict) => times.reduce((n, at) => n + of(at, verdict), 0);
  return [
    h(
      "div",
      "totals",
      verdicts.map(([verdict, label]) =>
        h("p", "", h("span", "quiet", h("i", verdict), label), h("strong", "", sum(verdict).toLocaleString())),
      ),
    ),
    h(
      "div",
      { className: "columns", role: "img", ariaLabel: `Decisions over time, at most ${most} in ${step / 60} minutes` },
      times.map(column),
    ),
    h("p", "axis quiet", h("span", "", when(since * 1000)), h("span", "", `tallest bar: ${most.toLocaleString()}`), h("span", "", "now")),
  ];
}

/** @param {Tally} total */
function reasons(total) {
  const sorted = Object.entries(total.reasons).sort((a, b) => b[1] - a[1] || a[0].localeCompare(b[0]));
  const most = sorted[0]?.[1];
  if (!most) return h("p", "quiet", "Nothing was refused.");
  return h(
    "ul",
    "reasons",
    sorted.map(([code, n]) =>
      h("li", "", h("span", "", code.replaceAll("_", " ")), h("strong", "", n.toLocaleString()), bar("deny", "width", n / most)),
    ),
  );
}

/** @param {View} view @param {Record<string, string>} filters @param {number} hours */
export async function charts(view, filters, hours) {
  const step = Math.ceil((hours * 60) / bars) * 60;
  const startAt = (/** @type {Pulse} */ pulse) => (Math.floor(Date.parse(pulse.now) / 1000 / step) - bars + 1) * step;
  let since = startAt(view.pulse);
  let size = view.pulse.size;
  /** @type {Tally} */
  const total = { steps: {}, reasons: {}, rest: size + 1 };
  const [left, right, covered] = [h("div"), h("div"), h("p", "covered quiet")];

  /** @param {number} after @param {number} before @returns {Promise<Tally>} */
  const ask = (after, before) => get("chart", { ...filters, since, step, after, before }, view.signal);
  const further = button("Count further back", "small", () => goBack(rounds));
  const draw = () => {
    fill(left, overTime(total, since, step));
    fill(right, reasons(total));
    const part = `Covers the newest ${count(size - total.rest + 1, "entry", "entries")}${total.oldest ? `, back to ${when(total.oldest)}` : ""}. `;
    fill(covered, total.rest ? [part, further] : `Covers everything since ${when(since * 1000)}.`);
  };
  let counting = false;
  /** @param {number} times */
  const goBack = async (times) => {
    if (counting) return;
    counting = true;
    try {
      for (let i = 0; i < times && total.rest; i++) {
        const part = await ask(0, total.rest);
        add(total, part);
        Object.assign(total, { rest: part.rest, oldest: part.oldest ?? total.oldest });
        draw();
      }
    } finally {
      counting = false;
    }
  };

  await goBack(1);
  goBack(rounds).catch(() => {}); // the page says how far it came
  view.listen(async (pulse) => {
    if (pulse.size === size) return;
    since = startAt(pulse);
    const parts = [await ask(size, pulse.size + 1)];
    for (let rest = parts[0]?.rest; rest; rest = parts.at(-1)?.rest) parts.push(await ask(size, rest));
    for (const part of parts) add(total, part);
    size = pulse.size;
    draw();
  });
  return h(
    "div",
    "charts",
    h("section", "card", h("h2", "unseen", "Decisions"), left, covered),
    h("section", "card", h("h2", "", "Why refused"), right),
  );
}
