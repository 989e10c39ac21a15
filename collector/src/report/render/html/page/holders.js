// Who held a test's live bytes, as `alloc-flame why` tells it.

import { metricNamed, report } from "./data.js";
import { div, el, span } from "./dom.js";
import { counted, grouped } from "./format.js";
import { currentRoute } from "./route.js";
import { isNarrowed } from "./scope.js";
import { locationsOf } from "./site-lists.js";
import { bar, emptyNote, locationLink, paged, panel, routeSwitch, warningList } from "./widgets.js";

const FIRST_HOLDERS = 5;

/**
 * @param {Data.Holder} holder
 * @param {Data.Scan} scan
 * @param {Set<string>} sites The locations that the page lists.
 */
function holderItem({ root, is_lost: isLost, path, bytes, blocks }, scan, sites) {
  const steps = path.map(([type, site]) => {
    // One line can allocate several things, so the link names the type too.
    const link = site && locationLink(site, sites.has(site), { metric: "bytes", type, at: scan.label });
    return el("li", {}, span("type code", type), " ", link);
  });
  return el(
    "li",
    { class: "holder" },
    span("amount", grouped(bytes), bar(bytes, scan.bytes)),
    div(
      "what",
      span(isLost ? "root-name more" : "root-name", root),
      span("muted", blocks),
      el("ol", { class: "path" }, steps.length > 0 ? steps : el("li", {}, "(smaller holders)")),
    ),
  );
}

/**
 * @param {Data.Test} test
 * @param {number} metric
 */
export function holdersPanel(test, metric) {
  const { scans, comparison } = test;
  if (!scans) return null;
  const { at } = currentRoute();
  const wanted = scans.find((scan) =>
    at ? scan.label === at : scan.is_peak && metric === metricNamed("peak"),
  );
  const scan = wanted ?? scans.find(({ bytes }) => bytes) ?? scans[0];
  const sites = locationsOf(report.tests.find(({ label }) => label === test.label) ?? test);
  const list = el("ul", { class: "holders" });
  const [unlisted, unlistedBytes] = scan.rest;
  const moments = scans.map(({ label }) => [label, label]);
  const scope = isNarrowed() ? ", over all its calls" : "";
  const holder = !comparison ? "It" : comparison.change === "removed" ? "The base" : "The head";
  return panel(
    "holders",
    ["Who holds the memory", scans.length > 1 && routeSwitch("at", scan.label, moments)],
    emptyNote(`${holder} holds ${counted(scan.bytes, "byte")} at ${scan.moment}${scope}.`),
    warningList([scan.mismatch, scan.hint && `Hint: ${scan.hint}`]),
    paged("holders", list, scan.holders, (it) => holderItem(it, scan, sites), FIRST_HOLDERS),
    unlisted > 0 &&
      emptyNote(
        `${counted(unlistedBytes, "byte")} in ${counted(unlisted, "more holder")}; alloc-flame why lists all.`,
      ),
  );
}
