// Looks up the lists of call sites, types and causes, which come ranked from `sites.rs` and `causes.rs`.

import { locationOf, metricNamed, report } from "./data.js";
import { addedUp, heaviestFirst, sumByName } from "./narrowing.js";
import { isLibraryScope } from "./scope.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {"sites" | "types" | "causes"} Kind */
/** @typedef {{test: Data.Test, row: Row}} Use One test's row at a place. */
/** @typedef {{row: Row, uses: Use[]}} Entry A row to draw, and the tests behind it, heaviest first. */

/**
 * @param {Data.Listing | undefined} listing
 * @param {Kind} kind
 * @param {number} metric
 * @returns {Row[]}
 */
function rowsOf(listing, kind, metric) {
  return listed((kind === "types" ? listing?.types : listing?.sites)?.[metric] ?? -1);
}

/**
 * @param {number} list
 * @returns {Row[]}
 */
function listed(list) {
  return (report.lists[list] ?? []).map((index) => ({
    ...report.rows[index],
    cause: report.causes[report.rows[index].cause ?? -1],
  }));
}

/**
 * The ranking of all tests by call, or `null` if the page lacks it for this metric and scope.
 * @param {number} metric
 */
export function costliestCalls(metric) {
  const list = report.calls[Number(isLibraryScope())]?.[metric] ?? null;
  return list === null ? null : listed(list);
}

/**
 * @param {Data.Test} test
 * @param {Kind} kind
 * @param {number} metric
 */
function usesOf(test, kind, metric) {
  const listing = kind === "causes" ? test.comparison?.causes : test.listing;
  return rowsOf(listing, kind, metric).map((row) => ({ test, row }));
}

/** @param {{place: number}} row */
function identityOf({ place }) {
  return report.places[place].identity;
}

/**
 * The list for some tests, in the order in which it is drawn.
 * @param {Data.Test[]} tests
 * @param {Kind} kind
 * @param {number} metric
 * @returns {Entry[]}
 */
export function entriesOf(tests, kind, metric) {
  const all = tests.flatMap((test) => usesOf(test, kind, metric));
  if (tests.length === 1) return all.map((use) => ({ row: use.row, uses: [use] }));

  const byPlace = Map.groupBy(all.sort(heaviestFirst), ({ row }) => identityOf(row));
  const suite = rowsOf(report.suite[Number(isLibraryScope())], kind, metric);
  const entries = suite.map((row) => ({ row, uses: byPlace.get(identityOf(row)) ?? [] }));
  if (tests.length === report.tests.length) return entries;

  const reached = entries.filter(({ uses }) => uses.length > 0);
  const narrowed = reached.map(({ uses }) => ({
    row: addedUp(
      uses.map(({ row }) => row),
      metric,
    ),
    uses,
  }));
  // Sampled growth is ranked by the low end of its margin, which a sum lacks, so it keeps the suite's order.
  const keepsOrder = metric === metricNamed("growth") && tests.some((test) => test.margins);
  return keepsOrder ? narrowed : narrowed.sort(heaviestFirst);
}

/**
 * The part of a row that is one-time work.
 * @param {Row} row
 * @returns {Row}
 */
function oneTimePart(row) {
  const types = sumByName((row.once ?? []).map(([, type, part]) => [type, part]));
  const figure = types.reduce((sum, [, part]) => sum + part, 0);
  return { ...row, figure, types: row.types && types, regions: undefined };
}

/**
 * The one-time work at some call sites, heaviest first.
 * @param {Entry[]} entries
 * @returns {Entry[]}
 */
export function oneTimeWork(entries) {
  /** @type {<T extends {row: Row}>(list: T[]) => T[]} */
  const parts = (list) =>
    list
      .flatMap((item) => (item.row.once ? [{ ...item, row: oneTimePart(item.row) }] : []))
      .sort(heaviestFirst);
  return parts(entries).map(({ row, uses }) => ({ row, uses: parts(uses) }));
}

/**
 * A call site's figure for every metric in one test.
 * @param {Use} use
 * @returns {Pick<Row, "figure" | "is_estimated">[]}
 */
export function figuresOf({ test, row }) {
  return test.totals.map((total, metric) => {
    const found = rowsOf(test.listing, "sites", metric).find(
      (other) => identityOf(other) === identityOf(row),
    );
    return found ?? { figure: total === null ? null : 0, is_estimated: test.margins !== null };
  });
}

/** @param {Use} use */
export function detailsOf({ test, row }) {
  const isIt = (/** @type {number} */ index) => identityOf(report.details[index]) === identityOf(row);
  return row.cause ? undefined : report.details[test.listing.details.find(isIt) ?? -1];
}

/**
 * The `file:line` of every call site and cause that the page has for a test.
 * @param {Data.Test} test
 */
export function locationsOf(test) {
  const sites = test.listing.details.map((index) => report.details[index]);
  const causes = rowsOf(test.comparison?.causes, "causes", 0);
  return new Set([...sites, ...causes].map(({ place }) => locationOf(report.places[place])));
}

/**
 * What the page's address calls a row.
 * @param {Row} row
 */
export function addressOf({ place: index, cause }) {
  const place = report.places[index];
  const direction = cause && (cause.is_growth ? "more" : "less");
  return [locationOf(place), place.call, place.in_base && "base", direction].filter(Boolean).join(" ");
}
