// The list of call sites, types or causes of change, for one test or across many.

import { locationOf, report, sourceOf, unitOf } from "./data.js";
import { div, el, span } from "./dom.js";
import { counted, grouped, signed, withoutModules } from "./format.js";
import { heaviestFirst } from "./narrowing.js";
import { amendRoute, currentRoute, fragment, linkWith } from "./route.js";
import { adviceOf, blockFacts, causeFacts, fixesAt, sourceExcerpt } from "./site-details.js";
import { addressOf, detailsOf, entriesOf } from "./site-lists.js";
import {
  bar,
  differenceText,
  disclosure,
  emptyNote,
  locationText,
  marginText,
  paged,
  panel,
  routeSwitch,
} from "./widgets.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./site-lists.js").Entry} Entry */
/** @typedef {Omit<Row, "place">} Amount */
/** @typedef {{metric: number, areCauses: boolean, acrossTests: boolean}} ListOptions */

const FIRST_SITES = 25;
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

/** @param {number | null} name The index of a type's or a region's name. */
function nameOf(name) {
  return name === null ? "(unknown type)" : report.names[name];
}

/**
 * The first of a row's types or regions, and a count of the others.
 * @param {import("./data.js").Share[]} shares
 */
function firstOf(shares) {
  return [nameOf(shares[0][0]), shares.length > 1 && span("muted", ` +${shares.length - 1}`)];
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
    span("context", acrossTests && counted(new Set(uses.map((use) => use.test)).size, "test")),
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
 */
function typeRow(row, sites, heaviest) {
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
      const link = el("a", linkWith({ by: "", site: addressOf(site) }), locationText(locationOf(place)));
      return [site, link, place.call !== null && span("call code", place.call)];
    });
  const summary = [
    amountOf(row, heaviest),
    span("type code", nameOf(type)),
    span("context", counted(parts.length, "site")),
  ];
  return disclosure(`type ${nameOf(type)}`, "site", summary, () => div("site-body", siteList()));
}

/**
 * @param {Data.Test[]} tests
 * @param {ListOptions} options
 */
function siteRemarks(tests, { metric, areCauses, acrossTests }) {
  const { name } = report.metrics[metric];
  const unknown = tests.filter((test) => test.totals[metric] === null && !test.flags.includes("ignored"));
  return [
    name === "peak" && acrossTests ? "bytes at peak, in the test with the most" : unitOf(metric, 0),
    !areCauses && acrossTests && unknown.length > 0 && `unknown for ${counted(unknown.length, "test")}`,
  ];
}

/**
 * The entry that a link names. The link may give only the `file:line`, or add a region after the call.
 * @param {Entry[]} entries
 * @param {string} wanted
 */
function linkedEntry(entries, wanted) {
  return (
    entries.find(({ row }) => addressOf(row) === wanted) ??
    entries.find(({ row }) => locationOf(report.places[row.place]) === wanted) ??
    entries.find(({ row }) => wanted.startsWith(`${addressOf(row)} `))
  );
}

/**
 * @param {string} title
 * @param {Data.Test[]} tests
 * @param {ListOptions} options
 */
export function sitesPanel(title, tests, options) {
  const [{ metric, areCauses, acrossTests }, { site: wanted, by }] = [options, currentRoute()];
  const id = areCauses ? "causes" : "sites";
  const hasTypes = !areCauses && tests.some((test) => test.listing.has_types);
  const byType = hasTypes && by === "type";
  const lines = entriesOf(tests, id, metric);
  const sites = byType ? entriesOf(tests, "types", metric) : lines;
  const heaviest = sites.reduce((most, { row }) => Math.max(most, Math.abs(row.figure ?? 0)), 0);
  const linked = wanted && !byType ? linkedEntry(sites, wanted) : undefined;
  const opened = linked ?? (wanted || (acrossTests && !areCauses) ? null : sites[0]);

  const draw = (/** @type {Entry} */ site) => {
    if (byType) return typeRow(site.row, lines, heaviest);
    const address = addressOf(site.row);
    const details = disclosure(
      `${id} ${address} ${site.row.place}`,
      site === linked ? "site linked" : "site",
      siteSummary(site, options, heaviest),
      () => siteBody(site, options),
      site === opened,
    );
    details.firstChild?.addEventListener("click", () => amendRoute({ site: details.open ? "" : address }));
    return details;
  };

  const shown = Math.max(FIRST_SITES, linked ? sites.indexOf(linked) + 1 : 0);
  const hasEdited = sites.some(({ row }) => row.cause?.is_edited);
  const remarks = [...siteRemarks(tests, options), hasEdited && "edited lines first"];
  const isUnknown = !areCauses && tests.length > 0 && tests.every((test) => test.totals[metric] === null);
  const isSampled = !areCauses && tests.some((test) => test.margins);
  const groupings = [
    ["", "By line"],
    ["type", "By type"],
  ];
  const grouping = hasTypes && routeSwitch("by", byType ? "type" : "", groupings, { site: "" });
  const none = isUnknown ? "Unknown." : isSampled ? "None was sampled." : "None.";
  const body = sites.length > 0 ? paged(id, div("sites"), sites, draw, shown) : emptyNote(none);
  return panel(id, [title, span("muted", remarks.filter(Boolean).join("; ")), grouping], body);
}
