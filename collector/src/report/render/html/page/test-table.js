// The ranked table of tests.

import { metricNamed, report, whyUnknown } from "./data.js";
import { breakable, el, span } from "./dom.js";
import { beforeAndAfter, grouped } from "./format.js";
import { currentRoute, fragment, linkWith } from "./route.js";
import { metricLabel } from "./scope.js";
import { FLAGS, bar, differenceText, emptyNote, flagBadge, marginText, paged } from "./widgets.js";

const FIRST_TESTS = 50;
const BY_NAME = new Intl.Collator("en", { numeric: true });

const CHANGES = Object.keys(FLAGS);

/**
 * In a diff, the tests that failed come first, then those whose figure moved, and last those where it stayed.
 * Each group is ranked by itself: the moved ones by the size of the change, and the others by their totals.
 * @param {Data.Test} test
 * @param {number} metric
 */
function groupOf({ comparison }, metric) {
  if (!comparison) return { order: 0, heading: "" };
  const [by, name] = [comparison.delta[metric], metricLabel(metric)];
  if (by) return { order: -1, heading: `Changed in ${name}, by the size of the change` };
  if (by === 0) return { order: CHANGES.length, heading: `No change in ${name}, by the total` };
  const isCompared = comparison.ranges.some(Boolean);
  if (isCompared) return { order: CHANGES.length + 1, heading: `Unknown in ${name}` };
  return {
    order: comparison.change === "failed" ? -2 : CHANGES.indexOf(comparison.change),
    heading: `Not compared: ${FLAGS[comparison.change][0]}`,
  };
}

/**
 * @param {Data.Test[]} tests
 * @param {number} metric
 * @param {string | undefined} sort
 * @returns {(Data.Test | string)[]} The tests, and the heading of each group before it.
 */
function sortTests(tests, metric, sort) {
  if (sort === "name" || sort === "name-reversed") {
    return tests.toSorted((a, b) => BY_NAME.compare(a.label, b.label) * (sort === "name" ? 1 : -1));
  }
  const rows = tests.map((test) => {
    const figure = Math.abs(test.comparison?.delta[metric] ?? 0) || test.totals[metric];
    return { test, figure, ...groupOf(test, metric) };
  });
  rows.sort((a, b) => {
    const byFigure = ((b.figure ?? 0) - (a.figure ?? 0)) * (sort === "lightest" ? -1 : 1);
    return a.order - b.order || Number(a.figure === null) - Number(b.figure === null) || byFigure;
  });
  return rows.flatMap(({ test, heading }, at) =>
    heading === (rows[at - 1]?.heading ?? "") ? [test] : [heading, test],
  );
}

export function tableTitle() {
  const { sort } = currentRoute();
  if (sort === "name" || sort === "name-reversed") return "Tests by name";
  if (report.is_diff) return sort === "lightest" ? "Smallest changes" : "Largest changes";
  return sort === "lightest" ? "Lightest tests" : "Heaviest tests";
}

/**
 * @param {Data.Test} test
 * @param {number} metric
 * @param {number | null} heaviest Given for the column that the tests are ranked by.
 */
function figureCell(test, metric, heaviest) {
  const { comparison, totals, flags } = test;
  const [total, ranges, isRough] = [totals[metric], comparison?.ranges[metric], test.estimated[metric]];
  const cell = (/** @type {import("./dom.js").Child[]} */ ...children) =>
    el("td", { class: heaviest === null && "other", title: whyUnknown(test, metric) }, children);
  if (comparison && ranges) {
    const difference = comparison.delta[metric];
    const context = span("context", isRough && "~", beforeAndAfter(ranges));
    return cell(difference !== 0 && differenceText(difference, isRough), context);
  }
  const text = total === null && flags.includes("ignored") ? "not run" : grouped(total, isRough);
  if (comparison) {
    const side = comparison.change === "removed" ? "base" : "head";
    return cell(span("context", total === null ? text : `${text} in the ${side}`));
  }
  const share = heaviest !== null && total !== null && !test.margins && bar(total, heaviest);
  return cell(span(total ? "" : "muted", text), marginText(test.margins?.[metric]), share);
}

/**
 * @param {number[]} columns
 * @param {number} metric
 * @param {string | undefined} sort
 */
function headerRow(columns, metric, sort) {
  /** @type {(column: number, order: string | false, changes: import("./route.js").Route) => HTMLElement} */
  const heading = (column, order, changes) => {
    const { name = "test", meaning } = report.metrics[column] ?? {};
    return el(
      "th",
      { scope: "col", "aria-sort": order, class: column >= 0 && column !== metric && "other" },
      el(
        "a",
        { id: `sort-${name}`, title: meaning, ...linkWith(changes) },
        column < 0 ? name : metricLabel(column),
      ),
    );
  };
  const nameOrder = sort === "name" ? "ascending" : sort === "name-reversed" && "descending";
  const figures = columns.map((column) => {
    const { name } = report.metrics[column];
    const order = column === metric && !nameOrder && (sort === "lightest" ? "ascending" : "descending");
    return heading(column, order, { metric: name, sort: order === "descending" ? "lightest" : "" });
  });
  return el("tr", {}, heading(-1, nameOrder, { sort: sort === "name" ? "name-reversed" : "name" }), figures);
}

/**
 * @param {Data.Test[]} tests
 * @param {number} metric
 */
export function testTable(tests, metric) {
  if (tests.length === 0) return [emptyNote("No test matches.")];
  const route = currentRoute();
  const showsLeaks = report.tests.some(
    (test) => test.comparison?.delta[metricNamed("leaked")] ?? !report.is_diff,
  );
  const usual = ["calls", "bytes", "peak", ...(showsLeaks ? ["leaked"] : [])];
  const columns = [...new Set([...usual.map(metricNamed), metric])];
  const heaviest = tests.reduce((most, test) => Math.max(most, test.totals[metric] ?? 0), 0);
  const row = (/** @type {Data.Test | string} */ test) => {
    if (typeof test === "string") {
      return el("tr", { class: "group" }, el("th", { scope: "rowgroup", colspan: columns.length + 1 }, test));
    }
    const href = fragment({ test: test.label, metric: route.metric, scope: route.scope });
    const flags = test.flags.filter((flag) => flag !== "changed" && flag !== "unchanged").map(flagBadge);
    const name = el(
      "th",
      { scope: "row", title: test.caveats.map(([phrase]) => phrase).join("\n") },
      el("a", { href, id: `test-${test.label}`, class: "code" }, breakable(test.label)),
      flags,
    );
    return el(
      "tr",
      {},
      name,
      columns.map((column) => figureCell(test, column, column === metric ? heaviest : null)),
    );
  };
  const [body, more] = paged("tests", el("tbody"), sortTests(tests, metric, route.sort), row, FIRST_TESTS);
  return [el("table", {}, el("thead", {}, headerRow(columns, metric, route.sort)), body), more];
}
