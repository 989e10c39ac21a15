// Ranked call sites, or causes of change, for one test or across many.

import { isGrowth, locationOf, metricNamed, report, sourceOf } from "./data.js";
import { div, el, span } from "./dom.js";
import { counted, grouped, signed, unitOf, withoutModules } from "./format.js";
import { amendRoute, currentRoute, fragment } from "./route.js";
import { blockFacts, causeFacts, sourceExcerpt } from "./site-details.js";
import { badge, bar, differenceText, emptyNote, paged, panelHead } from "./widgets.js";

/** @typedef {{test: import("./data.js").Test, line: import("./data.js").Line}} Use */
/** @typedef {{key: string, figures: import("./data.js").Figures, uses: Use[]}} Site Heaviest use first. */
/** @typedef {{metric: number, areCauses: boolean, acrossTests: boolean}} Listing */

const FIRST_SITES = 25;
const TESTS_PER_SITE = 8;

/**
 * A site's name in the URL. Gains and losses stay apart, or they would hide each other.
 * @param {import("./data.js").Line} line
 * @param {Listing} listing
 */
function siteKey(line, { areCauses }) {
  const place = report.places[line.place];
  const direction = areCauses && (isGrowth(line.figures) ? "more" : "less");
  return [locationOf(place), place.call, place.region, place.in_base && "base", direction]
    .filter(Boolean)
    .join(" ");
}

/**
 * The sum of each figure. Peaks of different tests do not add up, so of those it takes the largest.
 * @param {Use[]} uses
 */
function sumFigures(uses) {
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
function isEdited({ line }) {
  return report.places[line.place].edited || (typeof line.via === "number" && report.places[line.via].edited);
}

/**
 * @param {import("./data.js").Test[]} tests
 * @param {Listing} listing
 * @returns {Site[]}
 */
function rankSites(tests, listing) {
  /** @type {Map<string, Use[]>} */
  const groups = new Map();
  for (const test of tests) {
    for (const line of listing.areCauses ? (test.comparison?.causes ?? []) : test.lines) {
      // Within a test, each instance of a generic function has a row of its own.
      const key = listing.acrossTests ? siteKey(line, listing) : String(groups.size);
      const uses = groups.get(key) ?? [];
      uses.push({ test, line });
      groups.set(key, uses);
    }
  }
  const weight = (/** @type {import("./data.js").Figures} */ figures) =>
    Math.abs(figures[listing.metric] ?? 0);
  const sites = [...groups.values()].map((uses) => {
    uses.sort((a, b) => weight(b.line.figures) - weight(a.line.figures));
    return {
      key: siteKey(uses[0].line, listing),
      figures: sumFigures(uses),
      uses,
      edited: Number(uses.some(isEdited)),
    };
  });
  return sites
    .filter((site) => listing.areCauses || weight(site.figures) > 0)
    .sort((a, b) => b.edited - a.edited || weight(b.figures) - weight(a.figures));
}

/**
 * @param {Site} site
 * @param {Listing} listing
 */
function testsOfSite({ key, uses }, { metric, areCauses }) {
  const byTest = Map.groupBy(uses, (use) => use.test);
  const item = (/** @type {Use[]} */ own) => {
    const [figure, { label }] = [sumFigures(own)[metric], own[0].test];
    const href = fragment({ test: label, metric: currentRoute().metric, site: key });
    return el(
      "li",
      {},
      span("amount", areCauses ? differenceText(figure) : grouped(figure)),
      el("a", { href, class: "code" }, label),
    );
  };
  const list = el("ul", { class: "uses", "aria-label": "Tests" });
  return [list, paged(list, [...byTest.values()], item, TESTS_PER_SITE)];
}

/**
 * @param {Site} site
 * @param {Listing} listing
 * @param {number} heaviest
 */
function siteSummary({ figures, uses }, { metric, areCauses, acrossTests }, heaviest) {
  const { line } = uses[0];
  const place = report.places[line.place];
  const testCount = new Set(uses.map((use) => use.test)).size;
  const moved = report.metrics.flatMap(({ name }, index) => {
    const difference = figures[index];
    return difference && index !== metric ? [`${signed(difference)} ${unitOf(name, difference)}`] : [];
  });
  const location = locationOf(place);
  const folderEnd = (place.file ?? "").lastIndexOf("/") + 1;
  const code = place.line !== null && sourceOf(place)[place.line]?.trim();
  const via = typeof line.via === "number" && `via ${locationOf(report.places[line.via])}`;
  const remarks = [areCauses && moved.join(", "), via].filter(Boolean).join(" · ");
  return el(
    "summary",
    {},
    span(
      "amount",
      areCauses ? differenceText(figures[metric]) : grouped(figures[metric]),
      bar(Math.abs(figures[metric] ?? 0), heaviest),
    ),
    span(
      "what",
      span("location code", span("muted", location.slice(0, folderEnd)), location.slice(folderEnd)),
      place.call !== null && span("call code", place.call),
      uses.some(isEdited) && badge("edited", "accent"),
      place.in_base && badge("line of the base"),
      place.region !== null && badge(`region ${place.region}`),
      (line.growth?.steps ?? 0) > 1 && !acrossTests && badge(`grew ${line.growth?.steps} times`, "doubt"),
      span(
        "context one-line",
        code && span("preview code", code),
        el(
          "span",
          { title: place.function, class: "code" },
          acrossTests ? withoutModules(place.function) : place.function,
        ),
      ),
      remarks && span("context", remarks),
    ),
    span("context", acrossTests && counted(testCount, "test")),
  );
}

/**
 * @param {Site} site
 * @param {Listing} listing
 */
function siteBody(site, listing) {
  const { line } = site.uses[0];
  return div(
    "site-body",
    sourceExcerpt(report.places[line.place]),
    listing.areCauses && causeFacts(line),
    listing.acrossTests ? testsOfSite(site, listing) : !listing.areCauses && blockFacts(line),
  );
}

/**
 * @param {string} title
 * @param {import("./data.js").Test[]} tests
 * @param {Listing} listing
 */
export function sitesPanel(title, tests, listing) {
  const sites = rankSites(tests, listing);
  const heaviest = sites.reduce(
    (most, site) => Math.max(most, Math.abs(site.figures[listing.metric] ?? 0)),
    0,
  );
  const wanted = currentRoute().site;
  const linked = sites.findIndex((site) => site.key === wanted);
  const opened = sites[linked] ?? (wanted || (listing.acrossTests && !listing.areCauses) ? null : sites[0]);

  const draw = (/** @type {Site} */ site) => {
    const summary = siteSummary(site, listing, heaviest);
    const details = el(
      "details",
      { class: site === sites[linked] ? "site linked" : "site", open: site === opened && "" },
      summary,
    );
    const fillOnce = () => details.childElementCount === 1 && details.append(siteBody(site, listing));
    if (details.open) fillOnce();
    details.addEventListener("toggle", fillOnce);
    summary.addEventListener("click", () => amendRoute({ site: details.open ? "" : site.key }));
    return details;
  };

  const { name } = report.metrics[listing.metric];
  const unknown = listing.areCauses
    ? 0
    : tests.filter((test) => test.totals[listing.metric] === null && !test.flags.includes("ignored")).length;
  const remarks = [
    name === "peak" && listing.acrossTests ? "bytes at peak, in the test with the most" : unitOf(name, 0),
    unknown > 0 && listing.acrossTests && `unknown for ${counted(unknown, "test")}`,
  ];
  const list = div("sites");
  const more = paged(list, sites, draw, Math.max(FIRST_SITES, linked + 1));
  const isUnknown =
    !listing.areCauses && tests.length > 0 && tests.every((test) => test.totals[listing.metric] === null);
  return el(
    "section",
    { class: "panel", id: listing.areCauses ? "causes" : "sites" },
    panelHead(title, span("muted", remarks.filter(Boolean).join("; "))),
    sites.length > 0 ? [list, more] : emptyNote(isUnknown ? "Unknown." : "None."),
  );
}
