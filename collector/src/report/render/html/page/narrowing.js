// The first page's list when a search or a badge leaves only some of the tests. No list can be written ahead
// for each such choice, so the rows of the remaining tests are added up here. The sums have no margins.

import { metricNamed } from "./data.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Share} Share */

/**
 * The sum of the known figures.
 * @param {(number | null)[]} figures
 * @param {boolean} takesLargest The figures do not add up, as the peaks of different tests do not.
 */
function total(figures, takesLargest) {
  const known = figures.filter((figure) => figure !== null);
  if (known.length === 0) return null;
  return known.reduce((a, b) => (!takesLargest ? a + b : Math.abs(b) > Math.abs(a) ? b : a));
}

/** @param {Share[]} shares */
export function sumByName(shares) {
  /** @type {Map<number | null, number>} */
  const sums = new Map();
  for (const [name, figure] of shares) sums.set(name, (sums.get(name) ?? 0) + figure);
  return [...sums].sort((a, b) => b[1] - a[1]);
}

/**
 * Splits the rows' one-time work. Each piece counts as in the test that did most of it, and the rest are repeats.
 * @param {Row[]} rows
 * @returns {{once: Row["once"], repeats: Share[]}} The repeats' figures are negative.
 */
function splitOneTimeWork(rows) {
  const byWork = Map.groupBy(
    rows.flatMap((row) => row.once ?? []),
    ([work]) => work,
  );
  const pieces = [...byWork.values()].map((alike) => alike.sort((a, b) => b[2] - a[2]));
  return {
    once: pieces.length > 0 ? pieces.map(([largest]) => largest) : undefined,
    repeats: pieces.flatMap((alike) => alike.slice(1)).map(([, type, figure]) => [type, -figure]),
  };
}

/**
 * One row for the rows that several tests have at one place.
 * @param {Row[]} rows Heaviest first.
 * @param {number} metric
 * @returns {Row}
 */
export function addedUp(rows, metric) {
  const [first] = rows;
  if (rows.length === 1 || (metric === metricNamed("peak") && !first.cause)) return first;
  const ofCauses = (/** @type {number} */ index) => rows.map((row) => row.cause?.figures[index] ?? null);
  // One-time work counts as in the test that did most of it, like a peak.
  const sum = (/** @type {(number | null)[]} */ figures, /** @type {number} */ index) =>
    total(figures, index === metricNamed("peak") || Boolean(first.cause?.is_once));
  const { once, repeats } = splitOneTimeWork(rows);
  const cause = first.cause && {
    ...first.cause,
    figures: first.cause.figures.map((_, index) => sum(ofCauses(index), index)),
    is_edited: rows.some((row) => row.cause?.is_edited),
  };
  /** @type {(row: Row) => Share[]} */
  const typesOf = (row) => row.types ?? [[null, row.figure ?? 0]];
  const types = rows.some((row) => row.types) ? sumByName(rows.flatMap(typesOf).concat(repeats)) : undefined;
  return {
    place: first.place,
    figure: sum([...rows.map((row) => row.figure), ...repeats.map(([, figure]) => figure)], metric),
    once,
    is_estimated: rows.some((row) => row.is_estimated),
    types: cause ? first.types : types,
    regions: sumByName(rows.flatMap((row) => row.regions ?? [])),
    cause,
  };
}

/**
 * Orders rows by the figure that they show. Causes in edited lines come first, and causes go by size.
 * @param {{row: Row}} a
 * @param {{row: Row}} b
 */
export function heaviestFirst({ row: a }, { row: b }) {
  const weight = (/** @type {Row} */ { figure, cause }) => (cause ? Math.abs(figure ?? 0) : (figure ?? 0));
  return Number(b.cause?.is_edited ?? 0) - Number(a.cause?.is_edited ?? 0) || weight(b) - weight(a);
}
