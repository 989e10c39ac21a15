// The rows of the lists of call sites, types and causes.

import { fixesAt } from "./advice.js";
import { locationOf, nameOf, report, sourceOf, testCount, unitOf } from "./data.js";
import { div, el, span } from "./dom.js";
import { counted, grouped, signed, withoutModules } from "./format.js";
import { heaviestFirst } from "./narrowing.js";
import { amendRoute, currentRoute, fragment, linkWith } from "./route.js";
import { adviceOf, blockFacts, causeFacts, sourceExcerpt } from "./site-details.js";
import { addressOf, detailsOf } from "./site-lists.js";
import { bar, differenceText, disclosure, locationText, marginText, paged } from "./widgets.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./site-lists.js").Entry} Entry */
/** @typedef {Omit<Row, "place">} Amount */
/** @typedef {{metric: number, areCauses: boolean, acrossTests: boolean}} ListOptions */

const FIRST_USES = 8;

/**
 * @param {Amount} amount
 * @param {number} [heaviest] The figure that fills a bar. Without it, no bar is drawn.
 */
function amountOf({ figure, is_estimated: isRough, margin, cause }, heaviest) {
  return span(
    "amount",
    cause ? differenceText(figure, isRough) : grouped(figure, isRough),
    marginText(margin),
    heaviest !== undefined && bar(cause ? Math.abs(figure ?? 0) : (figure ?? 0), heaviest),
  );
}

/**
 * The parts of a row's figure, such as its tests or its types.
 * @template T
 * @param {string} label
 * @param {string} key
 * @param {T[]} parts
 * @param {(part: T) => [Amount, ...import("./dom.js").Child[]]} describe
 */
function partList(label, key, parts, describe) {
  const list = el("ul", { class: "uses", "aria-label": label });
  const item = (/** @type {T} */ part) => {
    const [amount, ...what] = describe(part);
    return el("li", {}, amountOf(amount), span("what", what));
  };
  return paged(`${label} ${key}`, list, parts, item, FIRST_USES);
}

/**
 * The first of a row's types or regions, and a count of the others.
 * @param {import("./data.js").Share[]} shares
 */
function firstOf(shares) {
  return [nameOf(shares[0][0]), shares.length > 1 && span("muted", ` +${shares.length - 1}`)];
}

/** @param {Row} row */
function oneTimeBadge({ once, figure, cause }) {
  const isWhole = cause?.is_once || once?.reduce((sum, [, , part]) => sum + part, 0) === figure;
  return (isWhole || once) && span("badge plain", isWhole ? "one-time work" : "partly one-time work");
}

/**
 * @param {Entry} entry
 * @param {ListOptions} options
 * @param {number} heaviest
 */
function siteSummary({ row, uses }, { metric, acrossTests }, heaviest) {
  const [place, { cause, types, regions = [] }] = [report.places[row.place], row];
  const moved = cause?.figures.flatMap((difference, index) =>
    difference && index !== metric ? [`${signed(difference)} ${unitOf(index, difference)}`] : [],
  );
  const code = place.line !== null && sourceOf(place)[place.line]?.trim();
  // What was seen in one test need not hold in the others.
  const isAlone = uses.length === 1;
  const details = isAlone ? detailsOf(uses[0]) : undefined;
  const remarks = [
    moved?.join(", "),
    cause && cause.via !== null && `via ${locationOf(report.places[cause.via])}`,
    ...(report.metrics[metric].needs_history ? [details?.over_time] : (details?.remarks ?? [])),
  ].filter(Boolean);
  const inRegions = isInOneRegion(row) ? "region " : "partly in region ";
  return [
    amountOf(row, heaviest),
    span(
      "what",
      locationText(locationOf(place)),
      place.call !== null && span("call code", place.call),
      types && span("type code", firstOf(types)),
      cause?.is_edited && span("badge accent", "edited"),
      oneTimeBadge(row),
      place.in_base && span("badge plain", "line of the base"),
      regions.length > 0 && span("badge plain", inRegions, firstOf(regions)),
      code && span("context preview code", code),
      el(
        "span",
        { title: place.function, class: "context one-line code" },
        acrossTests ? withoutModules(place.function) : place.function,
      ),
      remarks.length > 0 && span("context remarks", remarks.join(" · ")),
      isAlone && adviceOf(uses[0], metric),
    ),
    span(
      "context",
      acrossTests && uses.length > 0 && counted(testCount(uses.map((use) => use.test)), "test"),
    ),
  ];
}

/** @param {Row} row */
function isInOneRegion({ regions, figure }) {
  return regions?.length === 1 && regions[0][1] >= (figure ?? 0);
}

/**
 * @param {Entry} entry
 * @param {ListOptions} options
 */
function siteBody({ row, uses }, { metric, acrossTests }) {
  const [site, route, { cause, types = [], regions = [] }] = [addressOf(row), currentRoute(), row];
  const shareList = (
    /** @type {string} */ label,
    /** @type {string} */ style,
    /** @type {typeof types} */ shares,
  ) =>
    partList(label, site, shares, ([name, figure]) => [
      { figure, is_estimated: row.is_estimated },
      span(style, nameOf(name)),
    ]);
  const testList = () =>
    partList("Tests", site, uses, (use) => {
      const href = fragment({ test: use.test.label, metric: route.metric, scope: route.scope, site });
      return [use.row, el("a", { href, class: "code" }, use.test.label), ...adviceOf(use, metric)];
    });
  return div(
    "site-body",
    sourceExcerpt(report.places[row.place]),
    cause ? causeFacts(cause) : fixesAt(report.places[row.place]),
    types.length > 1 && shareList("Types", "type code", types),
    regions.length > 0 && !isInOneRegion(row) && shareList("Regions", "badge plain", regions),
    acrossTests ? testList() : !cause && blockFacts(uses[0]),
  );
}

/**
 * @param {Row} row
 * @param {Entry[]} sites The list of call sites, in which this type's are looked up.
 * @param {number} heaviest
 * @param {boolean} isLinked
 */
export function typeRow(row, sites, heaviest, isLinked) {
  const type = row.types?.[0][0] ?? null;
  const parts = sites.flatMap(({ row: site }) => {
    const shares = site.types ?? [[null, 0]];
    const figure = shares.find(([name]) => name === type)?.[1];
    if (figure === undefined) return [];
    return [{ row: shares.length === 1 ? site : { ...site, figure, margin: undefined } }];
  });
  const siteList = () =>
    partList("Sites", nameOf(type), parts.sort(heaviestFirst), ({ row: site }) => {
      const place = report.places[site.place];
      const link = el(
        "a",
        linkWith({ by: "", type: "", site: addressOf(site) }),
        locationText(locationOf(place)),
      );
      return [site, link, place.call !== null && span("call code", place.call)];
    });
  const summary = [
    amountOf(row, heaviest),
    span("type code", nameOf(type)),
    span("context", counted(parts.length, "site")),
  ];
  const [name, body] = [nameOf(type), () => div("site-body", siteList())];
  const details = disclosure(`type ${name}`, isLinked ? "site linked" : "site", summary, body, isLinked);
  details.firstChild?.addEventListener("click", () => amendRoute({ type: details.open ? "" : name }));
  return details;
}

/**
 * @param {Entry} site
 * @param {ListOptions} options
 * @param {{heaviest: number, isLinked: boolean, isOpen: boolean}} look
 */
export function siteRow(site, options, { heaviest, isLinked, isOpen }) {
  const address = addressOf(site.row);
  const details = disclosure(
    `${options.areCauses ? "causes" : "sites"} ${address} ${site.row.place}`,
    isLinked ? "site linked" : "site",
    siteSummary(site, options, heaviest),
    () => siteBody(site, options),
    isOpen,
  );
  const record = () => amendRoute({ site: details.open ? "" : address, type: "" });
  details.firstChild?.addEventListener("click", record);
  return details;
}

/**
 * A line with all that is allocated under it.
 * @param {Row} row
 * @param {ListOptions} options
 * @param {number} heaviest
 */
export function callRow(row, options, heaviest) {
  const summary = siteSummary({ row, uses: [] }, options, heaviest);
  const body = () => div("site-body", sourceExcerpt(report.places[row.place]));
  return disclosure(`call ${row.place}`, "site", summary, body);
}
