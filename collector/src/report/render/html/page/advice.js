// The advice: which allocations are avoidable, how, and what that saves.

import { locationOf, report } from "./data.js";
import { div, el, span } from "./dom.js";
import { spotOf } from "./links.js";
import { emptyNote, paged, panel, prose } from "./widgets.js";

const FIRST_ADVICE = 3;

/** @param {Data.Advice} advice */
function adviceText({ finding, kind, fix, evidence, saves }) {
  return div(
    "advice",
    el("p", {}, span("badge accent", kind), " ", prose(`${finding.sentence}: ${fix}.`)),
    el("p", { class: "saves" }, `That saves ${saves}.`),
    el("p", { class: "context" }, prose(evidence)),
  );
}

export function advicePanel() {
  // A call site's other fixes are shown once it is opened.
  const best = report.advice.filter((advice) => advice.is_best);
  if (best.length === 0) return null;
  const item = (/** @type {Data.Advice} */ advice) =>
    el("li", {}, adviceText(advice), spotOf(advice.finding));
  const list = paged("advice", el("ul", { class: "findings" }), best, item, FIRST_ADVICE);
  return panel("advice", ["What to fix"], emptyNote(`${report.savings}.`), list);
}

/**
 * The suite's advice for a call site.
 * @param {Data.Place} place
 */
export function fixesAt(place) {
  return report.advice
    .filter(({ finding, call }) => finding.spot?.location === locationOf(place) && call === place.call)
    .map(adviceText);
}
