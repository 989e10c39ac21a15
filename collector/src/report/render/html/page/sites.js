// The list of call sites, types or causes of change, for one test or across many.

import { isEstimated, locationOf, report, sentencesFor, sourceOf } from "./data.js";
import { div, el, span } from "./dom.js";
import { counted, grouped, signed, unitOf, withoutModules } from "./format.js";
import { amendRoute, currentRoute, fragment, linkWith } from "./route.js";
import { adviceOf, blockFacts, causeFacts, sourceExcerpt } from "./site-details.js";
import { isEdited, rankSites, rankTypes, sumFigures, usesIn } from "./site-ranking.js";
import {
  badge,
  bar,
  differenceText,
  disclosure,
  emptyNote,
  locationText,
  marginText,
  paged,
  panelHead,
  routeSwitch,
} from "./widgets.js";

/** @typedef {import("./site-ranking.js").Use} Use */
/** @typedef {import("./site-ranking.js").Site} Site */
/** @typedef {import("./site-ranking.js").Listing} Listing */

const FIRST_SITES = 25;
const FIRST_USES = 8;

/**
 * @param {Use[]} uses
 * @param {Listing} listing
 * @param {number} [heaviest] Given where there are bars.
 */
function amountOf(uses, { metric, areCauses }, heaviest) {
  const figure = sumFigures(uses)[metric];
  const isRough = uses.some((use) => isEstimated(areCauses ? use.test : use.line, metric));
  return span(
    "amount",
    areCauses ? differenceText(figure, isRough) : grouped(figure, isRough),
    // Margins do not add up as figures do.
    uses.length === 1 && marginText(uses[0].line, metric),
    heaviest !== undefined && bar(areCauses ? Math.abs(figure ?? 0) : (figure ?? 0), heaviest),
  );
}

/**
 * @param {string} label
 * @param {string} key
 * @param {[Use[], ...import("./dom.js").Child[]][]} rows
 * @param {Listing} listing
 */
function useList(label, key, rows, listing) {
  const list = el("ul", { class: "uses", "aria-label": label });
  const item = (/** @type {(typeof rows)[0]} */ [uses, ...what]) =>
    el("li", {}, amountOf(uses, listing), span("what", what));
  return [list, paged(`${label} ${key}`, list, rows, item, FIRST_USES)];
}

/**
 * @param {Site} site
 * @param {Listing} listing
 */
function testsOfSite({ key, uses }, listing) {
  const { metric, scope } = currentRoute();
  /** @type {[Use[], ...HTMLElement[]][]} */
  const rows = [...Map.groupBy(uses, (use) => use.test)].map(([{ label }, own]) => [
    own,
    el("a", { href: fragment({ test: label, metric, scope, site: key }), class: "code" }, label),
    ...adviceOf(own[0].line, listing.metric),
  ]);
  return useList("Tests", key, rows, listing);
}

/**
 * @param {Site} site
 * @param {Listing} listing
 * @param {number} heaviest
 */
function siteSummary({ figures, uses }, listing, heaviest) {
  const [{ line }, { metric, areCauses, acrossTests }] = [uses[0], listing];
  const place = report.places[line.place];
  const moved = report.metrics.flatMap(({ name }, index) => {
    const difference = figures[index];
    return difference && index !== metric ? [`${signed(difference)} ${unitOf(name, difference)}`] : [];
  });
  const code = place.line !== null && sourceOf(place)[place.line]?.trim();
  const via = typeof line.via === "number" && `via ${locationOf(report.places[line.via])}`;
  // What was seen in one test need not hold in the others.
  const isAlone = uses.length === 1;
  const remarks = [
    areCauses && moved.join(", "),
    via,
    ...(isAlone ? sentencesFor(line.remarks, metric) : []),
  ].filter(Boolean);
  const types = areCauses ? [line.types?.[0]?.[0]] : rankTypes(uses, metric).map((type) => type.key);
  const isTyped = uses.some((use) => use.line.types?.length) && types[0] !== locationOf(place);
  return [
    amountOf(uses, listing, heaviest),
    span(
      "what",
      locationText(locationOf(place)),
      place.call !== null && span("call code", place.call),
      isTyped && span("type code", types[0], types.length > 1 && span("muted", ` +${types.length - 1}`)),
      uses.some(isEdited) && badge("edited", "accent"),
      place.in_base && badge("line of the base"),
      place.region !== null && badge(`region ${place.region}`),
      code && span("context preview code", code),
      el(
        "span",
        { title: place.function, class: "context one-line code" },
        acrossTests ? withoutModules(place.function) : place.function,
      ),
      remarks.length > 0 && span("context remarks", remarks.join(" · ")),
      isAlone && adviceOf(line, metric),
    ),
    span("context", acrossTests && counted(new Set(uses.map((use) => use.test)).size, "test")),
  ];
}

/**
 * @param {Site} site
 * @param {Listing} listing
 */
function siteBody(site, listing) {
  const { line } = site.uses[0];
  const types = listing.areCauses ? [] : rankTypes(site.uses, listing.metric);
  /** @type {[Use[], HTMLElement][]} */
  const typeRows = types.map(({ key, uses }) => [uses, span("type code", key)]);
  return div(
    "site-body",
    sourceExcerpt(report.places[line.place]),
    listing.areCauses && causeFacts(line),
    types.length > 1 && useList("Types", site.key, typeRows, listing),
    listing.acrossTests ? testsOfSite(site, listing) : !listing.areCauses && blockFacts(line),
  );
}

/**
 * @param {Site} type
 * @param {Listing} listing
 * @param {number} heaviest
 */
function typeRow({ key, uses }, listing, heaviest) {
  const sites = rankSites(uses, { ...listing, acrossTests: true });
  /** @type {[Use[], ...import("./dom.js").Child[]][]} */
  const rows = sites.map((site) => {
    const place = report.places[site.uses[0].line.place];
    const link = el("a", linkWith({ by: "", site: site.key }), locationText(locationOf(place)));
    return [site.uses, link, place.call !== null && span("call code", place.call)];
  });
  const summary = [
    amountOf(uses, listing, heaviest),
    span("type code", key),
    span("context", counted(sites.length, "site")),
  ];
  return disclosure(`type ${key}`, "site", summary, () =>
    div("site-body", useList("Sites", key, rows, listing)),
  );
}

/**
 * @param {import("./data.js").Test[]} tests
 * @param {Listing} listing
 */
function siteRemarks(tests, { metric, areCauses, acrossTests }) {
  const { name } = report.metrics[metric];
  const unknown = tests.filter((test) => test.totals[metric] === null && !test.flags.includes("ignored"));
  return [
    name === "peak" && acrossTests ? "bytes at peak, in the test with the most" : unitOf(name, 0),
    !areCauses && acrossTests && unknown.length > 0 && `unknown for ${counted(unknown.length, "test")}`,
  ];
}

/**
 * @param {string} title
 * @param {import("./data.js").Test[]} tests
 * @param {Listing} listing
 */
export function sitesPanel(title, tests, listing) {
  const [{ metric, areCauses, acrossTests }, { site: wanted, by }] = [listing, currentRoute()];
  const [id, uses] = [areCauses ? "causes" : "sites", usesIn(tests, areCauses)];
  const hasTypes = !areCauses && uses.some((use) => use.line.types);
  const byType = hasTypes && by === "type";
  const sites = byType ? rankTypes(uses, metric) : rankSites(uses, listing);
  const heaviest = sites.reduce((most, site) => Math.max(most, Math.abs(site.figures[metric] ?? 0)), 0);
  const isAt = (/** @type {Site} */ site) => locationOf(report.places[site.uses[0].line.place]) === wanted;
  const linked = sites.find((site) => site.key === wanted) ?? sites.find(isAt);
  const opened = linked ?? (wanted || (acrossTests && !areCauses) ? null : sites[0]);

  const draw = (/** @type {Site} */ site) => {
    if (byType) return typeRow(site, listing, heaviest);
    const details = disclosure(
      `${id} ${site.key} ${site.uses[0].line.place}`,
      site === linked ? "site linked" : "site",
      siteSummary(site, listing, heaviest),
      () => siteBody(site, listing),
      site === opened,
    );
    details.firstChild?.addEventListener("click", () => amendRoute({ site: details.open ? "" : site.key }));
    return details;
  };

  const list = div("sites");
  const more = paged(id, list, sites, draw, Math.max(FIRST_SITES, linked ? sites.indexOf(linked) + 1 : 0));
  const remarks = [...siteRemarks(tests, listing), uses.some(isEdited) && "edited lines first"];
  const isUnknown = !areCauses && tests.length > 0 && tests.every((test) => test.totals[metric] === null);
  const isSampled = !areCauses && tests.some((test) => test.margins);
  const groupings = [
    ["", "By line"],
    ["type", "By type"],
  ];
  return el(
    "section",
    { class: "panel", id },
    panelHead(
      title,
      span("muted", remarks.filter(Boolean).join("; ")),
      hasTypes && routeSwitch("by", byType ? "type" : "", groupings, { site: "" }),
    ),
    sites.length > 0
      ? [list, more]
      : emptyNote(isUnknown ? "Unknown." : isSampled ? "None was sampled." : "None."),
  );
}
