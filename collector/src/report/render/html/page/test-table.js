// The ranked table of tests.

import { metricNamed, report } from "./data.js";
import { el, span } from "./dom.js";
import { beforeAndAfter, grouped } from "./format.js";
import { currentRoute, fragment, linkWith } from "./route.js";
import { FLAG_TONES, badge, bar, differenceText, emptyNote, paged } from "./widgets.js";

/** @typedef {import("./data.js").Test} Test */

const FIRST_TESTS = 50;
const BY_NAME = new Intl.Collator("en", { numeric: true });

/**
 * What a test is ranked by: its total or, in a diff, the size of its change.
 * @param {Test} test
 * @param {number} metric
 */
function rankingFigure({ comparison, totals }, metric) {
  const figure = comparison?.change === "changed" ? comparison.delta[metric] : totals[metric];
  return figure === null ? null : Math.abs(figure);
}

/**
 * @param {Test[]} tests
 * @param {number} metric
 * @param {string | undefined} sort
 */
function sortTests(tests, metric, sort) {
  if (sort === "name" || sort === "name-reversed") {
    return tests.toSorted((a, b) => BY_NAME.compare(a.label, b.label) * (sort === "name" ? 1 : -1));
  }
  const kinds = [...FLAG_TONES.keys()];
  const kind = (/** @type {Test} */ test) => kinds.indexOf(test.comparison?.change ?? "");
  return tests.toSorted((a, b) => {
    const [first, second] = [rankingFigure(a, metric), rankingFigure(b, metric)];
    const byFigure = ((second ?? 0) - (first ?? 0)) * (sort === "lightest" ? -1 : 1);
    return kind(a) - kind(b) || Number(first === null) - Number(second === null) || byFigure;
  });
}

/**
 * @param {Test} test
 * @param {number} metric
 * @param {number | null} heaviest Given for the column that has bars.
 */
function figureCell({ comparison, totals, flags }, metric, heaviest) {
  const [total, ranges] = [totals[metric], comparison?.ranges[metric]];
  if (comparison && ranges) {
    const difference = comparison.delta[metric];
    return el(
      "td",
      {},
      difference !== 0 && differenceText(difference),
      span("context", beforeAndAfter(ranges)),
    );
  }
  const text = total === null && flags.includes("ignored") ? "not run" : grouped(total);
  if (comparison) {
    const side = comparison.change === "removed" ? "base" : "head";
    return el("td", {}, span("context", total === null ? text : `${text} in the ${side}`));
  }
  return el(
    "td",
    { class: !total && "muted" },
    text,
    heaviest !== null && total !== null && bar(total, heaviest),
  );
}

/**
 * @param {number[]} columns
 * @param {number} metric
 * @param {string | undefined} sort
 */
function headerRow(columns, metric, sort) {
  /** @type {(text: string, order: string | false, changes: import("./route.js").Route, title?: string) => HTMLElement} */
  const heading = (text, order, changes, title) =>
    el(
      "th",
      { scope: "col", "aria-sort": order },
      el("a", { id: `sort-${text}`, title, ...linkWith(changes) }, text),
    );
  const nameOrder = sort === "name" ? "ascending" : sort === "name-reversed" && "descending";
  const figures = columns.map((column) => {
    const { name, meaning } = report.metrics[column];
    const order = column === metric && !nameOrder && (sort === "lightest" ? "ascending" : "descending");
    return heading(name, order, { metric: name, sort: order === "descending" ? "lightest" : "" }, meaning);
  });
  return el(
    "tr",
    {},
    heading("test", nameOrder, { sort: sort === "name" ? "name-reversed" : "name" }),
    figures,
  );
}

/**
 * @param {Test[]} tests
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
  const row = (/** @type {Test} */ test) => {
    const href = fragment({ test: test.label, metric: route.metric });
    const flags = test.flags
      .filter((flag) => flag !== "changed" && flag !== "unchanged")
      .map((flag) => badge(flag));
    const name = el(
      "th",
      { scope: "row", title: test.caveats.join("\n") },
      el("a", { href, id: `test-${test.label}`, class: "code" }, test.label),
      flags,
    );
    return el(
      "tr",
      {},
      name,
      columns.map((column) => figureCell(test, column, column === metric ? heaviest : null)),
    );
  };
  const body = el("tbody");
  const more = paged(body, sortTests(tests, metric, route.sort), row, FIRST_TESTS);
  return [el("table", {}, el("thead", {}, headerRow(columns, metric, route.sort)), body), more];
}
