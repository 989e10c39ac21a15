// The first page: the heaviest tests and call sites or, for a diff, the largest changes.

import { advicePanel } from "./advice.js";
import { metricNamed, report, testCount } from "./data.js";
import { div, el, span } from "./dom.js";
import { errorsPanel } from "./errors.js";
import { budgetsPanel, findingsPanel } from "./findings.js";
import { grouped } from "./format.js";
import { currentRoute, linkWith } from "./route.js";
import { metricLabel, scopeSwitch } from "./scope.js";
import { sitesPanel } from "./sites.js";
import { tableTitle, testTable } from "./test-table.js";
import { FLAGS, panel, routeSwitch, searchBox, warningList } from "./widgets.js";

function headline() {
  const isBusy = (/** @type {Data.Test} */ test) => test.totals[0] !== 0 || test.flags.length > 0;
  const isCompared = (/** @type {Data.Test} */ test) => test.comparison?.ranges.some(Boolean);
  // A diff's headline counts the tests that were compared, and the table lists the others too.
  const [isCounted, rest] = report.is_diff
    ? [isCompared, "more not compared"]
    : [isBusy, "without allocations"];
  const others = testCount(report.tests) - testCount(report.tests.filter(isCounted));
  return [report.headline, others > 0 && span("muted", `, ${grouped(others)} ${rest}`)];
}

/** The flag that the tests are filtered by. A link may spell it with spaces. */
function chosenFlag() {
  return currentRoute().only?.replaceAll(" ", "_");
}

function flagFilters() {
  return Object.entries(FLAGS).map(([flag, [words, tone, afterCount = words]]) => {
    const count = testCount(report.tests.filter((test) => test.flags.some((own) => own === flag)));
    const isCurrent = flag === chosenFlag();
    const attributes = { id: `only-${flag}`, class: `badge ${tone}`, "aria-current": isCurrent && "true" };
    const link = { ...attributes, ...linkWith({ only: isCurrent ? "" : flag }) };
    return count ? el("a", link, `${grouped(count)} ${afterCount}`) : null;
  });
}

/** @param {number} metric */
function metricSwitch(metric) {
  const choices = report.metrics.map(({ name, meaning }, index) => [name, metricLabel(index), meaning]);
  return routeSwitch("metric", report.metrics[metric].name, choices);
}

/** @param {Data.Test[]} tests */
function matchingTests(tests) {
  const [{ search = "" }, only] = [currentRoute(), chosenFlag()];
  const words = search.toLowerCase().split(/\s+/);
  return tests.filter((test) => {
    const label = test.label.toLowerCase();
    return words.every((word) => label.includes(word)) && (!only || test.flags.some((flag) => flag === only));
  });
}

export function shownMetric() {
  const chosen = metricNamed(currentRoute().metric);
  return chosen < 0 ? report.metric : chosen;
}

/** @param {Data.Test[]} all */
export function overviewPage(all) {
  const metric = shownMetric();
  const columns = div("columns");
  const count = el("output", { class: "muted", for: "search" });
  const update = () => {
    const tests = matchingTests(all);
    count.textContent =
      tests.length < report.tests.length ? `${grouped(testCount(tests))} of ${grouped(testCount(all))}` : "";
    const listing = { metric, areCauses: report.is_diff, acrossTests: true };
    columns.replaceChildren(
      panel("tests", [tableTitle(), count], testTable(tests, metric)),
      sitesPanel(report.is_diff ? "Lines that caused them" : "Heaviest call sites", tests, listing),
    );
  };
  update();
  const search = searchBox("search", "Search tests", update);
  search.addEventListener("keydown", (event) => {
    const first = columns.querySelector("tbody a");
    if (event.key !== "Enter" || event.isComposing || !(first instanceof HTMLElement)) return;
    event.preventDefault();
    first.focus();
    first.click();
  });
  return [
    div("title", el("h1", { tabindex: -1 }, headline()), flagFilters()),
    warningList(report.warnings),
    advicePanel(),
    findingsPanel(),
    budgetsPanel(),
    errorsPanel(report.errors),
    div("toolbar", metricSwitch(metric), span("muted", report.metrics[metric].meaning)),
    div("toolbar", search, scopeSwitch()),
    warningList([report.metrics[metric].estimate]),
    columns,
  ];
}
