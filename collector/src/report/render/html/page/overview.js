// The first page: the heaviest tests and call sites or, for a diff, the largest changes.

import { metricNamed, report } from "./data.js";
import { div, el, span } from "./dom.js";
import { errorsPanel } from "./errors.js";
import { counted, grouped } from "./format.js";
import { currentRoute, linkWith } from "./route.js";
import { sitesPanel } from "./sites.js";
import { testTable } from "./test-table.js";
import { FLAG_TONES, panelHead, searchBox, warningList } from "./widgets.js";

/** @param {string} flag */
function countFlagged(flag) {
  return report.tests.filter((test) => test.flags.includes(flag)).length;
}

function headline() {
  if (!report.is_diff) {
    const idle = report.tests.filter((test) => test.totals[0] === 0 && test.flags.length === 0).length;
    return [
      counted(report.tests.length, "test"),
      idle > 0 && span("muted", `, ${grouped(idle)} without allocations`),
    ];
  }
  const compared = report.tests.filter((test) => test.comparison?.delta.some((by) => by !== null)).length;
  const changed = countFlagged("changed");
  const subject = counted(compared, compared < report.tests.length ? "compared test" : "test");
  if (compared === 0) return "No test could be compared";
  return changed === 0 ? `No change in ${subject}` : `${grouped(changed)} of ${subject} changed`;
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
  const choices = report.metrics.map(({ name, meaning }, index) => {
    const attributes = { id: `metric-${name}`, title: meaning, "aria-current": index === metric && "true" };
    return el("a", { ...attributes, ...linkWith({ metric: name }) }, name);
  });
  return el("nav", { class: "switch", "aria-label": "Metric" }, choices);
}

function matchingTests() {
  const { search = "", only } = currentRoute();
  const words = search.toLowerCase().split(/\s+/);
  return report.tests.filter((test) => {
    const label = test.label.toLowerCase();
    return words.every((word) => label.includes(word)) && (!only || test.flags.includes(only));
  });
}

export function overviewPage() {
  const chosen = metricNamed(currentRoute().metric);
  const metric = chosen < 0 ? report.metric : chosen;
  const columns = div("columns");
  const count = el("output", { class: "muted", for: "search" });
  const update = () => {
    const tests = matchingTests();
    count.textContent =
      tests.length < report.tests.length ? `${grouped(tests.length)} of ${grouped(report.tests.length)}` : "";
    const listing = { metric, areCauses: report.is_diff, acrossTests: true };
    columns.replaceChildren(
      el(
        "section",
        { class: "panel", id: "tests" },
        panelHead(report.is_diff ? "Largest changes" : "Heaviest tests", count),
        testTable(tests, metric),
      ),
      sitesPanel(report.is_diff ? "Lines that caused them" : "Heaviest call sites", tests, listing),
    );
  };
  update();
  const search = searchBox("search", "Search tests", update);
  search.addEventListener("keydown", (event) => {
    const first = columns.querySelector("tbody a");
    if (event.key === "Enter" && !event.isComposing && first instanceof HTMLElement) first.click();
  });
  return [
    div("title", el("h1", { tabindex: -1 }, headline()), flagFilters()),
    warningList(report.warnings),
    errorsPanel(report.errors),
    div("toolbar", search, span("muted meaning", report.metrics[metric].meaning), metricSwitch(metric)),
    columns,
  ];
}
