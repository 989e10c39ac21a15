// The list of call sites, types or causes of change, for one test or across many.

import { locationOf, nameOf, report, testCount, unitOf } from "./data.js";
import { div, span } from "./dom.js";
import { counted } from "./format.js";
import { currentRoute } from "./route.js";
import { isLibraryScope } from "./scope.js";
import { addressOf, costliestCalls, entriesOf, oneTimeWork } from "./site-lists.js";
import { callRow, siteRow, typeRow } from "./site-rows.js";
import { emptyNote, paged, panel, prose, routeSwitch } from "./widgets.js";

/** @typedef {import("./site-lists.js").Entry} Entry */
/** @typedef {import("./site-rows.js").ListOptions} ListOptions */

const FIRST_SITES = 25;

/**
 * @param {Data.Test[]} tests
 * @param {ListOptions} options
 */
function siteRemarks(tests, { metric, areCauses, acrossTests }) {
  const { name } = report.metrics[metric];
  const unknown = tests.filter((test) => test.totals[metric] === null && !test.flags.includes("ignored"));
  return [
    name === "peak" && acrossTests ? "bytes at peak, in the test with the most" : unitOf(metric, 0),
    !areCauses && acrossTests && unknown.length > 0 && `unknown for ${counted(testCount(unknown), "test")}`,
  ];
}

/**
 * The entry that a link names. The link may give only the `file:line`, with or without a type, or add a region
 * after the call.
 * @param {Entry[]} entries
 * @param {import("./route.js").Route} route
 */
export function linkedEntry(entries, { site: wanted, type }) {
  if (!wanted) return undefined;
  const atLine = entries.filter(({ row }) => locationOf(report.places[row.place]) === wanted);
  return (
    atLine.find(({ row }) => row.types?.some(([name]) => nameOf(name) === type)) ??
    entries.find(({ row }) => addressOf(row) === wanted) ??
    atLine[0] ??
    entries.find(({ row }) => wanted.startsWith(`${addressOf(row)} `))
  );
}

/** @param {{row: import("./data.js").Row}[]} entries */
function heaviestOf(entries) {
  return entries.reduce((most, { row }) => Math.max(most, Math.abs(row.figure ?? 0)), 0);
}

/** @param {ListOptions} options */
function callList(options) {
  const rows = costliestCalls(options.metric);
  if (!rows) {
    const flags = `--metric ${report.metrics[options.metric].name} --scope ${isLibraryScope() ? "library" : "all"}`;
    const command = `\`alloc-flame sites --by call ${flags}\``;
    return emptyNote(
      ...prose(
        `This list is left out, since it is slow to work out for so many stacks. ${command} prints it.`,
      ),
    );
  }
  const heaviest = heaviestOf(rows.map((row) => ({ row })));
  return [
    emptyNote("Each line has all that is allocated under it, so the figures overlap."),
    ...paged("calls", div("sites"), rows, (row) => callRow(row, options, heaviest), FIRST_SITES),
  ];
}

/**
 * @param {Entry[]} sites
 * @param {Entry[] | null} lines If `sites` are types, the call sites in which to look them up.
 * @param {ListOptions} options
 */
function rankedList(sites, lines, options) {
  const [route, heaviest, { areCauses, acrossTests }] = [currentRoute(), heaviestOf(sites), options];
  const linked = lines
    ? sites.find(({ row }) => nameOf(row.types?.[0][0] ?? null) === route.type)
    : linkedEntry(sites, route);
  const opened = linked ?? (route.site || (acrossTests && !areCauses) ? null : sites[0]);
  const draw = (/** @type {Entry} */ site) =>
    lines
      ? typeRow(site.row, lines, heaviest, site === linked)
      : siteRow(site, options, { heaviest, isLinked: site === linked, isOpen: site === opened });
  const shown = Math.max(FIRST_SITES, linked ? sites.indexOf(linked) + 1 : 0);
  return paged(areCauses ? "causes" : "sites", div("sites"), sites, draw, shown);
}

/**
 * @param {string} title
 * @param {Data.Test[]} tests
 * @param {ListOptions} options
 */
export function sitesPanel(title, tests, options) {
  const { metric, areCauses } = options;
  const id = areCauses ? "causes" : "sites";
  const lines = entriesOf(tests, id, metric);
  const oneTime = oneTimeWork(lines);
  const groupings = [
    ["", "By line"],
    ...(report.calls.length > 0 && tests.length === report.tests.length ? [["call", "By call"]] : []),
    ...(!areCauses && tests.some((test) => test.listing.has_types) ? [["type", "By type"]] : []),
    ...(oneTime.length > 0
      ? [["once", "One-time work", "The initialisers of statics and thread-locals"]]
      : []),
  ];
  const by = groupings.find(([value]) => value === currentRoute().by)?.[0] ?? "";
  const sites = by === "type" ? entriesOf(tests, "types", metric) : by === "once" ? oneTime : lines;

  const hasEdited = sites.some(({ row }) => row.cause?.is_edited);
  const remarks = [...siteRemarks(tests, options), hasEdited && "edited lines first"];
  const isUnknown = !areCauses && tests.length > 0 && tests.every((test) => test.totals[metric] === null);
  const isSampled = !areCauses && tests.some((test) => test.margins);
  const none = isUnknown ? "Unknown." : isSampled ? "None was sampled." : "None.";
  const list = () =>
    by === "call" ? callList(options) : rankedList(sites, by === "type" ? lines : null, options);
  return panel(
    id,
    [
      title,
      span("muted", remarks.filter(Boolean).join("; ")),
      groupings.length > 1 && routeSwitch("by", by, groupings, { site: "", type: "" }),
    ],
    by === "once" &&
      emptyNote("Each figure is the part of its line that runs in the initialiser of a static."),
    sites.length > 0 ? list() : emptyNote(none),
    !areCauses && by === "" && sites.length > 0 && report.joined_sites && emptyNote(report.joined_sites),
  );
}
