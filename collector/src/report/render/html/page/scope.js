// The tests in the scope that the route names, or else the report: all their calls, or the library's.

import { report } from "./data.js";
import { currentRoute } from "./route.js";
import { routeSwitch } from "./widgets.js";

const HAS_SCOPES = report.tests.some((test) => test.library);

export function isLibraryScope() {
  return HAS_SCOPES && (currentRoute().scope || report.scope) === "library";
}

/** Whether the figures are those of only some calls. */
export function isNarrowed() {
  return report.is_narrowed || isLibraryScope();
}

/** @returns {Data.Test[]} */
export function testsInScope() {
  if (isLibraryScope()) return report.tests.map((test) => ({ ...test, unknown: [], ...test.library }));
  return report.tests.map((test) => ({ ...test, stacks: test.stacks.concat(test.library?.stacks ?? []) }));
}

/**
 * The metric's name. Some selections of a test's calls have no peak of their own, only a share of the test's.
 * @param {number} metric
 */
export function metricLabel(metric) {
  const { name } = report.metrics[metric];
  return name === "peak" && report.shares_peak[Number(isLibraryScope())] ? "share of peak" : name;
}

export function scopeSwitch() {
  return (
    HAS_SCOPES &&
    routeSwitch("scope", isLibraryScope() ? "library" : "all", [
      ["library", "Library", "Calls that pass through the workspace's own code, other than its tests"],
      ["all", "All calls"],
    ])
  );
}
