// The first page: the heaviest tests and call sites or, for a diff, the largest changes.

import { metricNamed, report } from "./data.js";
import { div, el, span } from "./dom.js";
import { errorsPanel } from "./errors.js";
import { budgetsPanel, findingsPanel } from "./findings.js";
import { grouped } from "./format.js";
import { currentRoute, linkWith } from "./route.js";
import { metricLabel, scopeSwitch } from "./scope.js";
import { sitesPanel } from "./sites.js";
import { tableTitle, testTable } from "./test-table.js";
import { FLAG_TONES, panelHead, routeSwitch, searchBox, warningList } from "./widgets.js";

/** @param {string} flag */
function countFlagged(flag) {
  return report.tests.filter((test) => test.flags.includes(flag)).length;
}

function headline() {
  const idle = report.tests.filter((test) => test.totals[0] === 0 && test.flags.length === 0).length;
  return [report.headline, idle > 0 && span("muted", `, ${grouped(idle)} without allocations`)];
}

function flagFilters() {
  const { only } = currentRoute();
  return [...FLAG_TONES].map(([flag, tone]) => {
    const [count, isCurrent] = [countFlagged(flag), flag === only];
    const attributes = { id: `only-${flag}`, class: `badge ${tone}`, "aria-current": isCurrent && "true" };
    return (
      count > 0 &&
      el(
        "a",
        { ...attributes, ...linkWith({ only: isCurrent ? "" : flag }) },
        `${grouped(count)} ${flag.endsWith("s") ? "with " : ""}${flag}`,
      )
    );
  });
}

/** @param {number} metric */
function metricSwitch(metric) {
  const choices = report.metrics.map(({ name, meaning }, index) => [name, metricLabel(index), meaning]);
  return routeSwitch("metric", report.metrics[metric].name, choices);
}

/** @param {import("./data.js").Test[]} tests */
function matchingTests(tests) {
  const { search = "", only } = currentRoute();
  const words = search.toLowerCase().split(/\s+/);
  return tests.filter((test) => {
    const label = test.label.toLowerCase();
    return words.every((word) => label.includes(word)) && (!only || test.flags.includes(only));
  });
}

/** @param {import("./data.js").Test[]} all */
export function overviewPage(all) {
  const chosen = metricNamed(currentRoute().metric);
  const metric = chosen < 0 ? report.metric : chosen;
  const columns = div("columns");
  const count = el("output", { class: "muted", for: "search" });
  const update = () => {
    const tests = matchingTests(all);
    count.textContent =
      tests.length < report.tests.length ? `${grouped(tests.length)} of ${grouped(report.tests.length)}` : "";
    const listing = { metric, areCauses: report.is_diff, acrossTests: true };
    columns.replaceChildren(
      el(
        "section",
        { class: "panel", id: "tests" },
        panelHead(tableTitle(), count),
        testTable(tests, metric),
      ),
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
    findingsPanel(),
    budgetsPanel(),
    errorsPanel(report.errors),
    div("toolbar", metricSwitch(metric), span("muted", report.metrics[metric].meaning)),
    div("toolbar", search, scopeSwitch()),
    warningList([report.metrics[metric].estimate]),
    columns,
  ];
}
