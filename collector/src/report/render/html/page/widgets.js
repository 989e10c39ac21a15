// Small parts that both pages use.

import { div, el, span } from "./dom.js";
import { grouped, signed } from "./format.js";
import { amendRoute, currentRoute } from "./route.js";

/** Flags, most urgent first, with the tone of each. */
export const FLAG_TONES = new Map([
  ["changed", "accent"],
  ["failed", "bad"],
  ["heap errors", "bad"],
  ["incomplete", "bad"],
  ["not measured", "bad"],
  ["cut stacks", "doubt"],
  ["unstable", "doubt"],
  ["added", "plain"],
  ["removed", "plain"],
  ["ignored", "plain"],
  ["unchanged", "plain"],
]);

/**
 * @param {string} text
 * @param {string} tone
 */
export function badge(text, tone = FLAG_TONES.get(text) ?? "plain") {
  return span(`badge ${tone}`, text);
}

/** @param {string[]} warnings */
export function warningList(warnings) {
  const items = warnings.map((warning) => el("li", {}, warning));
  return items.length > 0 && el("ul", { class: "warnings", "aria-label": "Warnings" }, items);
}

/** @param {string} text */
export function emptyNote(text) {
  return el("p", { class: "empty" }, text);
}

/**
 * @param {string} title
 * @param {...import("./dom.js").Child} controls
 */
export function panelHead(title, ...controls) {
  return div("panel-head", el("h2", {}, title), controls);
}

/** @param {number | null} difference */
export function differenceText(difference) {
  return span(!difference ? "muted" : difference > 0 ? "more" : "less", signed(difference));
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function bar(part, whole) {
  return span("bar", el("span", { style: `width:${whole > 0 ? (100 * part) / whole : 0}%` }));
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
 * Puts the first items into `list`, and returns a button that adds more.
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} draw
 * @param {number} first
 */
export function paged(list, items, draw, first) {
  const button = el("button", { type: "button", class: "show-more" });
  const showUpTo = (/** @type {number} */ end) => {
    const added = items.slice(list.childElementCount, end).map((item) => list.appendChild(draw(item)));
    button.textContent = `Show more (${grouped(items.length - list.childElementCount)} left)`;
    button.hidden = end >= items.length;
    return added;
  };
  showUpTo(first);
  button.addEventListener("click", () => {
    const target = showUpTo(list.childElementCount + 500)[0].querySelector("a, summary");
    if (target instanceof HTMLElement) target.focus();
  });
  return button;
}
