// The sentences of the first screen, and a diff's verdict on its budgets.

import { report } from "./data.js";
import { div, el, span } from "./dom.js";
import { fragment } from "./route.js";
import { locationsOf } from "./site-lists.js";
import { badge, paged, panelHead } from "./widgets.js";

/** @typedef {import("./data.js").Finding} Finding */

const FIRST_BREACHES = 3;
const OUTCOME_TONES = { kept: "fine", "no verdict": "doubt", broken: "bad" };

/** @param {Finding} finding */
function findingLink({ spot, test: label, metric, scope }) {
  const test = report.tests.find((test) => test.label === label);
  if (!test) return null;
  const isListed = spot && locationsOf(test).has(spot.location);
  const route = { metric: metric ?? "", scope: scope === "all" ? "" : scope };
  const href = fragment({ test: test.label, ...route, site: isListed ? spot?.location : "" });
  return el("a", { href, class: "code" }, spot?.location ?? test.label);
}

/** @param {Finding} finding */
function findingItem(finding) {
  const link = findingLink(finding);
  return el(
    "li",
    { class: finding.is_fault && "fault" },
    el("p", {}, finding.sentence),
    link && div("spot", link, span("code muted", finding.spot?.source)),
  );
}

export function findingsPanel() {
  return (
    report.findings.length > 0 &&
    el(
      "section",
      { class: "panel", id: "findings", "aria-label": "What deserves attention" },
      el("ul", { class: "findings" }, report.findings.map(findingItem)),
    )
  );
}

/** @param {string} [label] The one test to speak of. */
export function budgetsPanel(label) {
  const { budgets } = report;
  const findings = budgets?.findings.filter(({ test }) => label === undefined || test === label) ?? [];
  if (!budgets || (label !== undefined && findings.length === 0)) return null;
  const verdict = [badge(budgets.outcome, OUTCOME_TONES[budgets.outcome]), span("verdict", budgets.summary)];
  const list = el("ul", { class: "findings" });
  return el(
    "section",
    { class: "panel", id: "budgets" },
    label === undefined ? panelHead("Budgets", ...verdict) : panelHead("Budget"),
    list,
    paged("budgets", list, findings, findingItem, FIRST_BREACHES),
  );
}
