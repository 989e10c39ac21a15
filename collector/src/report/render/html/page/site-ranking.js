// Call sites, types or causes of change, summed and ranked over some tests.

import { isGrowth, locationOf, metricNamed, report } from "./data.js";

/** @typedef {import("./data.js").Line} Line */
/** @typedef {{test: import("./data.js").Test, line: Line}} Use */
/** @typedef {{key: string, figures: import("./data.js").Figures, uses: Use[]}} Site Heaviest use first. */
/** @typedef {{metric: number, areCauses: boolean, acrossTests: boolean}} Listing */

const UNKNOWN_TYPE = "(unknown type)";

/**
 * A site's name in the URL. Gains and losses stay apart, or they would hide each other.
 * @param {Line} line
 * @param {boolean} isCause
 */
export function siteKey(line, isCause) {
  const place = report.places[line.place];
  const direction = isCause && (isGrowth(line.figures) ? "more" : "less");
  return [locationOf(place), place.call, place.region, place.in_base && "base", direction]
    .filter(Boolean)
    .join(" ");
}

/**
 * The sum of each figure. Peaks of different tests do not add up, so of those it takes the largest.
 * @param {Use[]} uses
 */
export function sumFigures(uses) {
  return report.metrics.map((_, metric) => {
    const byTest = new Map();
    for (const { test, line } of uses) {
      if (line.figures[metric] !== null) byTest.set(test, (byTest.get(test) ?? 0) + line.figures[metric]);
    }
    /** @type {(a: number, b: number) => number} */
    const join =
      metric === metricNamed("peak") ? (a, b) => (Math.abs(b) > Math.abs(a) ? b : a) : (a, b) => a + b;
    return byTest.size === 0 ? null : [...byTest.values()].reduce(join);
  });
}

/** @param {Use} use */
export function isEdited({ line }) {
  return report.places[line.place].edited || (typeof line.via === "number" && report.places[line.via].edited);
}

/**
 * @param {Map<string, Use[]>} groups
 * @param {number} metric
 * @returns {Site[]}
 */
function ranked(groups, metric, areCauses = false) {
  const weight = (/** @type {import("./data.js").Figures} */ figures) =>
    areCauses ? Math.abs(figures[metric] ?? 0) : (figures[metric] ?? 0);
  const sites = [...groups].map(([key, uses]) => {
    uses.sort((a, b) => weight(b.line.figures) - weight(a.line.figures));
    const figures = sumFigures(uses);
    // A large cache seems to grow by chance, so sampled growth is ranked by the low end of its margin.
    const margins =
      metric === metricNamed("growth") ? uses.map(({ line }) => line.margins?.[metric] ?? 0) : [];
    const rank = margins.reduce((rest, margin) => rest - margin, weight(figures));
    return { key, figures, uses, rank, edited: Number(uses.some(isEdited)) };
  });
  return sites.sort((a, b) => b.edited - a.edited || b.rank - a.rank);
}

/**
 * @param {import("./data.js").Test[]} tests
 * @param {boolean} areCauses
 */
export function usesIn(tests, areCauses) {
  return tests.flatMap((test) =>
    (areCauses ? (test.comparison?.causes ?? []) : test.lines).map((line) => ({ test, line })),
  );
}

/**
 * @param {Use[]} uses
 * @param {Listing} listing
 */
export function rankSites(uses, { metric, areCauses, acrossTests }) {
  // Within a test, each instance of a generic function has a row of its own.
  const groups = Map.groupBy(uses, ({ line }, at) => (acrossTests ? siteKey(line, areCauses) : String(at)));
  return ranked(groups, metric, areCauses)
    .filter((site) => areCauses || site.figures[metric])
    .map((site) => ({ ...site, key: siteKey(site.uses[0].line, areCauses) }));
}

/**
 * Each use holds only its type's part of the line.
 * @param {Use[]} uses
 * @param {number} metric
 */
export function rankTypes(uses, metric) {
  const parts = uses.flatMap(({ test, line }) =>
    (line.types?.length ? line.types : [/** @type {const} */ ([null, []])]).map(([type, own]) => {
      const figures = line.figures.map((figure, at) => (figure === null ? null : (own[at] ?? figure)));
      const margins = own.length === 0 ? line.margins : undefined;
      return { test, line: { ...line, figures, margins }, type: type ?? UNKNOWN_TYPE };
    }),
  );
  const groups = Map.groupBy(parts, (part) => part.type);
  return ranked(groups, metric).filter((type) => type.figures[metric]);
}
