// What an opened call site shows: its source, and what its blocks were like.

import { locationOf, report, sourceOf } from "./data.js";
import { div, el, span } from "./dom.js";
import { counted, grouped } from "./format.js";
import { detailsOf, figuresOf } from "./site-lists.js";
import { bar, prose } from "./widgets.js";

/** @typedef {import("./site-lists.js").Use} Use */

const LIFETIME_NAMES = [
  "0",
  "1–9",
  "10–99",
  "100–999",
  "1,000–9,999",
  "10,000–99,999",
  "100,000–999,999",
  "1,000,000+",
];

/** @param {Data.Place} place */
export function sourceExcerpt(place) {
  const [{ line }, source] = [place, sourceOf(place)];
  if (line === null || !(line in source)) {
    return el("p", { class: "muted" }, "The profile holds no source for this place.");
  }
  const numbers = [-3, -2, -1, 0, 1, 2, 3]
    .map((offset) => line + offset)
    .filter((number) => number in source);
  const indents = numbers.map((number) => source[number].search(/\S/)).filter((indent) => indent >= 0);
  const indent = indents.length > 0 ? Math.min(...indents) : 0;
  const rows = numbers.map((number) =>
    span(
      number === line ? "source-line blamed" : "source-line",
      span("number", String(number)),
      el("code", {}, source[number].slice(indent)),
    ),
  );
  return el("pre", { class: "source" }, rows);
}

/** @param {[number[], number, number]} fates */
function lifetimeChart([lifetimes, neverFreed, passedOn]) {
  const buckets = lifetimes.map((blocks, index) => ({
    name: index === 0 ? "freed at once" : `${LIFETIME_NAMES[index]} operations`,
    blocks,
  }));
  buckets.push({ name: "never freed", blocks: neverFreed }, { name: "resized elsewhere", blocks: passedOn });
  const used = buckets.filter(({ blocks }) => blocks > 0);
  const most = Math.max(0, ...used.map(({ blocks }) => blocks));
  const rows = used.flatMap(({ name, blocks }) => [
    el("span", {}, name),
    bar(blocks, most),
    el("span", {}, counted(blocks, "block")),
  ]);
  return rows.length > 0 && div("lifetimes", rows);
}

/** @param {[number, number]} sizes */
function sizeRange([smallest, largest]) {
  return `${smallest === largest ? "" : `${grouped(smallest)} to `}${counted(largest, "byte")}`;
}

/**
 * A description list, without the terms that have nothing to say.
 * @param {[string, import("./dom.js").Child][]} facts
 */
function factList(facts) {
  const known = facts.filter(([, fact]) => fact);
  return el(
    "dl",
    { class: "facts" },
    known.flatMap(([term, fact]) => [el("dt", {}, term), el("dd", {}, fact)]),
  );
}

/** @param {Use} use */
export function blockFacts(use) {
  const { sizes, fates } = detailsOf(use) ?? {};
  const totals = figuresOf(use).map(({ figure, is_estimated: isRough }, metric) =>
    span("total", `${report.metrics[metric].name} ${grouped(figure, isRough)}`),
  );
  return factList([
    ["Totals", span("totals", totals)],
    ["Sizes", sizes && sizeRange(sizes)],
    ["Lifetimes", fates && lifetimeChart(fates)],
  ]);
}

/**
 * @param {Use} use
 * @param {number} metric
 */
export function adviceOf(use, metric) {
  return (detailsOf(use)?.advice?.[metric] ?? []).map((text) => span("context hint", prose(text)));
}

/** @param {Data.Cause} cause */
export function causeFacts({ via, hint }) {
  const caller = via !== null && report.places[via];
  return [
    hint ? el("p", { class: "hint" }, prose(hint)) : null,
    caller &&
      el("p", {}, "Reached through ", span("code", locationOf(caller)), caller.in_base && " of the base"),
    caller && sourceExcerpt(caller),
  ];
}
