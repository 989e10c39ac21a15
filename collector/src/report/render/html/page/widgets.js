// Small parts that both pages use.

import { div, el, span } from "./dom.js";
import { grouped, signed } from "./format.js";
import { amendRoute, currentRoute, linkWith } from "./route.js";
import { visit } from "./visit.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * Each flag's words and tone, most urgent first. A third text follows a count of tests, if the words cannot.
 * @type {Record<Data.Flag, [words: string, tone: string, afterCount?: string]>}
 */
export const FLAGS = {
  changed: ["changed", "accent"],
  over_budget: ["over budget", "bad"],
  failed: ["failed", "bad"],
  heap_errors: ["heap errors", "bad", "with heap errors"],
  incomplete: ["incomplete", "bad"],
  not_measured: ["not measured", "bad"],
  flaky: ["flaky", "doubt"],
  sampled: ["sampled", "doubt"],
  cut_stacks: ["cut stacks", "doubt", "with cut stacks"],
  unstable: ["unstable", "doubt"],
  unexplained: ["unexplained memory", "doubt", "with unexplained memory"],
  maps_memory: ["maps memory", "plain", "with mapped memory"],
  added: ["added", "plain"],
  removed: ["removed", "plain"],
  ignored: ["ignored", "plain"],
  unchanged: ["unchanged", "plain"],
};

/** @param {Data.Flag} flag */
export function flagBadge(flag) {
  return span(`badge ${FLAGS[flag][1]}`, FLAGS[flag][0]);
}

/** @param {(string | null | undefined | false)[]} warnings */
export function warningList(warnings) {
  const items = warnings.filter(Boolean).map((warning) => el("li", {}, warning));
  return items.length > 0 && el("ul", { class: "warnings", "aria-label": "Warnings" }, items);
}

/**
 * One of our own sentences, with what it has in backticks as code.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 === 1 ? span("code", part) : part));
}

/** @param {...Child} parts */
export function emptyNote(...parts) {
  return el("p", { class: "empty" }, parts);
}

/**
 * @param {string} id
 * @param {[title: string, ...controls: Child[]]} head
 * @param {...(Child | Child[])} body
 */
export function panel(id, [title, ...controls], ...body) {
  return el("section", { class: "panel", id }, div("panel-head", el("h2", {}, title), controls), ...body);
}

/**
 * One entry of a legend.
 * @param {string[]} entry The classes of its swatch, and its text.
 */
export function legendKey([tone, text]) {
  return el("span", {}, span(`swatch ${tone}`), text);
}

/** @param {number | null} difference */
export function differenceText(difference, isEstimate = false) {
  return span(!difference ? "muted" : difference > 0 ? "more" : "less", signed(difference, isEstimate));
}

/** @param {number | null} [margin] */
export function marginText(margin = null) {
  return margin !== null && span("context margin", `± ${grouped(margin)}`);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function bar(part, whole) {
  return span("bar", el("span", { style: `width:${whole > 0 ? (100 * Math.max(part, 0)) / whole : 0}%` }));
}

/**
 * `file:line`, with its folders dimmed.
 * @param {string} location
 */
export function locationText(location) {
  const folderEnd = location.lastIndexOf("/") + 1;
  return span("location code", span("muted", location.slice(0, folderEnd)), location.slice(folderEnd));
}

/**
 * A location, as a link to its call site among all calls if the page lists it there.
 * @param {string} site
 * @param {boolean} isListed
 * @param {import("./route.js").Route} view The other parameters that the link sets.
 */
export function locationLink(site, isListed, view) {
  const link = linkWith({ site, scope: "all", by: "", type: "", zoom: "", ...view });
  return isListed ? el("a", link, locationText(site)) : locationText(site);
}

/**
 * Links that set one parameter of the route.
 * @param {import("./route.js").Parameter} parameter
 * @param {string} current
 * @param {string[][]} choices Each one's value, text and, if it needs one, meaning.
 * @param {import("./route.js").Route} also The other parameters that each link sets.
 */
export function routeSwitch(parameter, current, choices, also = {}) {
  const links = choices.map(([value, text, title]) => {
    const attributes = { id: `${parameter}-${value}`, title, "aria-current": value === current && "true" };
    return el("a", { ...attributes, ...linkWith({ ...also, [parameter]: value }) }, text);
  });
  return el("nav", { class: "switch", "aria-label": parameter }, links);
}

/**
 * A `<details>` whose body is built when it is first opened.
 * @param {string} key The name under which the visit remembers whether it is open.
 * @param {string} className
 * @param {Child[]} summary
 * @param {() => HTMLElement} body
 */
export function disclosure(key, className, summary, body, startsOpen = false) {
  const open = Boolean(visit.unfolded.get(key) ?? startsOpen) && "";
  const details = el("details", { class: className, open }, el("summary", {}, summary));
  const update = () => {
    visit.unfolded.set(key, Number(details.open));
    if (details.open && details.childElementCount === 1) details.append(body());
  };
  update();
  details.addEventListener("toggle", () => details.isConnected && update());
  return details;
}

/**
 * A text box that is tied to a parameter of the route. `/` moves the focus to it.
 * @param {"search" | "find"} parameter
 * @param {string} label
 * @param {() => void} onChange
 */
export function searchBox(parameter, label, onChange) {
  const input = el("input", {
    id: parameter,
    type: "search",
    value: currentRoute()[parameter] ?? "",
    placeholder: `${label}  ( / )`,
    "aria-label": label,
    autocomplete: "off",
    spellcheck: "false",
  });
  input.addEventListener("input", () => {
    amendRoute({ [parameter]: input.value });
    onChange();
  });
  return input;
}

/**
 * Puts the first items into `list`, and returns it with a button that adds more.
 * @template T
 * @param {string} key The name under which the visit remembers how many are shown.
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} draw
 * @param {number} first
 */
export function paged(key, list, items, draw, first) {
  const button = el("button", { type: "button", class: "show-more" });
  const showUpTo = (/** @type {number} */ end) => {
    const added = items.slice(list.childElementCount, end).map((item) => list.appendChild(draw(item)));
    button.textContent = `Show more (${grouped(items.length - list.childElementCount)} left)`;
    button.hidden = end >= items.length;
    visit.unfolded.set(key, end);
    return added;
  };
  showUpTo(Math.max(first, visit.unfolded.get(key) ?? 0));
  button.addEventListener("click", () => {
    const target = showUpTo(list.childElementCount + 500)[0].querySelector("summary, a, button");
    if (target instanceof HTMLElement) target.focus();
  });
  return [list, button];
}
