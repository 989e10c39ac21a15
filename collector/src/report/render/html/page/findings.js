// The sentences of the first screen, the advice, and a diff's verdict on its budgets.

import { report } from "./data.js";
import { div, el, span } from "./dom.js";
import { fragment } from "./route.js";
import { locationsOf } from "./site-lists.js";
import { paged, panel } from "./widgets.js";

const FIRST_BREACHES = 3;
const FIRST_ADVICE = 3;
/** @type {Record<string, [words: string, tone: string]>} */
const OUTCOMES = { kept: ["kept", "fine"], no_verdict: ["no verdict", "doubt"], broken: ["broken", "bad"] };

/** @param {Data.Finding} finding */
function findingLink({ spot, test: label, metric, scope }) {
  const test = report.tests.find((test) => test.label === label);
  if (!test) return null;
  const isListed = spot && locationsOf(test).has(spot.location);
  const route = { metric: metric ?? "", scope: scope === "all" ? "" : scope };
  const href = fragment({ test: test.label, ...route, site: isListed ? spot?.location : "" });
  return el("a", { href, class: "code" }, spot?.location ?? test.label);
}

/** @param {Data.Finding} finding */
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
  const attributes = { class: "panel", id: "findings", "aria-label": "What deserves attention" };
  const list = el("ul", { class: "findings" }, report.findings.map(findingItem));
  return report.findings.length > 0 && el("section", attributes, list);
}

export function advicePanel() {
  const findings = report.advice.map(({ finding }) => finding);
  const list = paged("advice", el("ul", { class: "findings" }), findings, findingItem, FIRST_ADVICE);
  return findings.length > 0 && panel("advice", ["Advice"], list);
}

/** @param {string} [label] The one test to speak of. */
export function budgetsPanel(label) {
  const { budgets } = report;
  const findings = budgets?.findings.filter(({ test }) => label === undefined || test === label) ?? [];
  if (!budgets || (label !== undefined && findings.length === 0)) return null;
  const [words, tone] = OUTCOMES[budgets.outcome];
  const verdict = [span(`badge ${tone}`, words), span("verdict", budgets.summary)];
  const list = paged("budgets", el("ul", { class: "findings" }), findings, findingItem, FIRST_BREACHES);
  return panel("budgets", label === undefined ? ["Budgets", ...verdict] : ["Budget"], list);
}
