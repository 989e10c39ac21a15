// Links from a sentence to the view that shows what it speaks of.

import { report } from "./data.js";
import { div, el, span } from "./dom.js";
import { fragment } from "./route.js";
import { locationsOf } from "./site-lists.js";

/**
 * A finding's line and its source, linked to the test in which it weighs most.
 * @param {Data.Finding} finding
 */
export function spotOf({ spot, test: label, metric, scope }) {
  const test = report.tests.find((test) => test.label === label);
  if (!test) return null;
  const isListed = spot && locationsOf(test).has(spot.location);
  const route = { metric: metric ?? "", scope: scope === report.scope ? "" : scope };
  const href = fragment({ test: test.label, ...route, site: isListed ? spot?.location : "" });
  const link = el("a", { href, class: "code" }, spot?.location ?? test.label);
  return div("spot", link, span("code muted", spot?.source));
}
