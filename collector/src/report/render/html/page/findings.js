// The sentences of the first screen, and a diff's verdict on its budgets.

import { report } from "./data.js";
import { el, span } from "./dom.js";
import { spotOf } from "./links.js";
import { paged, panel } from "./widgets.js";

const FIRST_BREACHES = 3;
/** @type {Record<string, [words: string, tone: string]>} */
const OUTCOMES = { kept: ["kept", "fine"], no_verdict: ["no verdict", "doubt"], broken: ["broken", "bad"] };

/** @param {Data.Finding} finding */
function findingItem(finding) {
  return el("li", { class: finding.is_fault && "fault" }, el("p", {}, finding.sentence), spotOf(finding));
}

export function findingsPanel() {
  const attributes = { class: "panel", id: "findings", "aria-label": "What deserves attention" };
  const list = el("ul", { class: "findings" }, report.findings.map(findingItem));
  return report.findings.length > 0 && el("section", attributes, list);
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
