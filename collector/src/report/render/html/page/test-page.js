// One test's page.

import { advicePanel } from "./advice.js";
import { metricNamed, report, whyUnknown } from "./data.js";
import { breakable, div, el, span } from "./dom.js";
import { errorsPanel } from "./errors.js";
import { budgetsPanel, findingsPanel } from "./findings.js";
import { flamegraphPanel } from "./flame-panel.js";
import { beforeAndAfter, counted, decimalSize, grouped } from "./format.js";
import { historyPanel } from "./history.js";
import { holdersPanel } from "./holders.js";
import { currentRoute, linkWith } from "./route.js";
import { isLibraryScope, metricLabel, scopeSwitch } from "./scope.js";
import { sitesPanel } from "./sites.js";
import { timelinePanel } from "./timeline.js";
import { differenceText, disclosure, flagBadge, marginText, warningList } from "./widgets.js";

/**
 * The change in a figure. No change is put in words, since a 0 would read as the figure itself.
 * @param {number | null} difference
 * @param {number[]} ranges
 * @param {boolean} isRough
 */
function changeText(difference, ranges, isRough) {
  if (difference !== 0) return differenceText(difference, isRough);
  return span("muted", new Set(ranges).size === 1 ? "no change" : "within its spread");
}

/**
 * The test's totals, which are also the switch between metrics.
 * @param {Data.Test} test
 * @param {number} metric
 */
function metricTiles(test, metric) {
  const { totals, comparison } = test;
  const tiles = report.metrics.map(({ name, meaning, is_bytes: isBytes }, index) => {
    const [total, ranges] = [totals[index], comparison?.ranges[index]];
    const isRough = test.estimated[index];
    const rounded =
      isBytes &&
      total !== null &&
      total >= 1000 &&
      (isRough ? "~" : "") + decimalSize(total) + (name === "growth" ? "/s" : "");
    const plain = span(total ? "" : "muted", grouped(total, isRough));
    const figure = comparison && ranges ? changeText(comparison.delta[index], ranges, isRough) : plain;
    const title = whyUnknown(test, index) ?? meaning;
    const attributes = { id: `metric-${name}`, title, "aria-current": index === metric && "true" };
    return el(
      "a",
      { ...attributes, ...linkWith({ metric: name }) },
      span("tile-name", metricLabel(index), span("muted", ranges ? beforeAndAfter(ranges) : rounded)),
      span("tile-figure", figure, marginText(test.margins?.[index])),
    );
  });
  const columns = Math.ceil(tiles.length / Math.ceil(tiles.length / 7));
  return el("nav", { class: "tiles", "aria-label": "Metric", style: `--columns:${columns}` }, tiles);
}

/**
 * The memory that did not come from an allocator: what the test mapped, and what only the kernel saw.
 * @param {Data.Test} test
 */
function otherMemory({ mapped, unexplained, flags, comparison }) {
  if (comparison || flags.includes("ignored")) return null;
  const amount = (/** @type {number | null} */ bytes) =>
    bytes === null ? "not recorded" : bytes ? decimalSize(bytes) : "none";
  const lines = linkWith({
    scope: "all",
    metric: "peak",
    by: "type",
    type: "mapped memory",
    site: "",
    zoom: "",
  });
  return el(
    "p",
    { class: "muted", id: "other-memory" },
    "Mapped memory at the peak: ",
    mapped ? el("a", lines, amount(mapped)) : amount(mapped),
    ` · Resident memory that no block explains: ${unexplained === 0 ? "too little to tell" : amount(unexplained)}`,
  );
}

/** The first page shows these in full. Most of them are about other tests, so here they are folded. */
function recordingWarnings() {
  const { warnings } = report;
  const summary = `${counted(warnings.length, "note")} on the whole ${report.is_diff ? "review" : "recording"}`;
  const list = warningList(warnings);
  return list && disclosure("warnings", "muted", [summary], () => list);
}

/** @param {Data.Test} test */
export function testPage(test) {
  const { comparison } = test;
  const firstMoved = comparison?.delta.findIndex(Boolean) ?? -1;
  const metric =
    [metricNamed(currentRoute().metric), firstMoved].find((index) => index >= 0) ?? report.metric;
  const listing = { metric, areCauses: false, acrossTests: false };
  const side = comparison?.change === "removed" ? "base" : "head";
  const isOneSide = comparison?.ranges.every((ranges) => ranges === null);
  const notes = [
    ...test.notes,
    ...(isOneSide ? [`These are the figures of the ${side} alone.`] : []),
    ...(test.flags.includes("unstable") ? ["The graphs and call sites are those of the first run."] : []),
    isLibraryScope() && test.totals[0] === null && "The library's calls are unknown for this test.",
    test.estimated[metric] && report.metrics[metric].estimate,
  ];
  return [
    div(
      "title",
      el("h1", { class: "code", tabindex: -1 }, breakable(test.label)),
      test.flags.map(flagBadge),
      span("muted target", test.target !== test.label && test.target),
      scopeSwitch(),
    ),
    comparison?.remarks.length
      ? el("p", { class: "muted", id: "remarks" }, comparison.remarks.join(" · "))
      : null,
    warningList([
      ...new Set([
        ...test.caveats.filter(([, repeatsFlag]) => !repeatsFlag).map(([phrase]) => phrase),
        ...(report.tests.length === 1 ? report.warnings : []),
        ...notes,
      ]),
    ]),
    report.tests.length > 1 && recordingWarnings(),
    report.tests.length === 1 && advicePanel(),
    report.tests.length === 1 && findingsPanel(),
    budgetsPanel(report.tests.length === 1 ? undefined : test.label),
    errorsPanel(test.errors),
    historyPanel(test),
    metricTiles(test, metric),
    otherMemory(test),
    flamegraphPanel(test, metric),
    div(
      "columns wide-first",
      div(
        "stack",
        comparison?.change === "changed" &&
          sitesPanel("Lines that caused the change", [test], { ...listing, areCauses: true }),
        sitesPanel(comparison ? `Call sites in the ${side}` : "Call sites", [test], listing),
      ),
      div("stack", !test.history && timelinePanel(test), holdersPanel(test, metric)),
    ),
  ];
}
