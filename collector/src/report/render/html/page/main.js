// Shows the page that the URL fragment names.

import { metricNamed, report } from "./data.js";
import { el, span } from "./dom.js";
import { overviewPage } from "./overview.js";
import { currentRoute } from "./route.js";
import { isLibraryScope, testsInScope } from "./scope.js";
import { testPage } from "./test-page.js";
import { enterVisit, leaveVisit, restorePosition, visit } from "./visit.js";
import { warningList } from "./widgets.js";

/**
 * How the reader left the overview, for the link back to it.
 * @type {{hash: string, visit?: import("./visit.js").Visit}}
 */
const lastOverview = { hash: "#" };
/** @type {string | undefined} */
let shownLabel;

/**
 * A warning for each thing that the address names and the page does not have.
 * @param {HTMLElement} main
 * @param {boolean} hasTest
 */
function missingParts(main, hasTest) {
  const { test, metric, scope, site, zoom } = currentRoute();
  if (test && !hasTest) return [`This report has no test named ${test}.`];
  const cause = "it is not in this report, or has nothing in this metric and scope";
  return [
    metric && metricNamed(metric) < 0 && `This report has no metric named ${metric}.`,
    scope === "library" && !isLibraryScope() && "This report cannot switch to the library's calls.",
    site && !main.querySelector(".site.linked") && `The call site ${site} is not listed: ${cause}.`,
    zoom && hasTest && !main.querySelector(".frame.ancestor") && `The linked frame is not drawn: ${cause}.`,
  ];
}

function show() {
  const [wanted, tests] = [currentRoute().test, testsInScope()];
  const isSingle = tests.length === 1;
  const test = isSingle && !wanted ? tests[0] : tests.find(({ label }) => label === wanted);
  const [isNewPage, focusedId] = [test?.label !== shownLabel, document.activeElement?.id];
  const isReturn = isNewPage && !test && (location.hash || "#") === lastOverview.hash;
  shownLabel = test?.label;
  enterVisit(isReturn ? lastOverview.visit : undefined);

  document.title = [test?.label, report.title, "alloc-flame"].filter(Boolean).join(" · ");
  const header = el(
    "header",
    {},
    span("brand", "alloc-flame"),
    el("b", {}, report.title),
    report.is_diff && span("muted", "base → head"),
    test && !isSingle && el("a", { href: lastOverview.hash, id: "back" }, "← All tests"),
  );
  const main = el("main", {}, test ? testPage(test) : overviewPage(tests));
  const missing = warningList(missingParts(main, test !== undefined));
  main.prepend(el("div", { id: "missing", role: "status", hidden: !missing && "" }, missing));
  document.getElementById("page")?.replaceChildren(header, main, el("footer", {}, report.about.join(" · ")));
  if (restorePosition()) return;

  // If the focused control is still there, the reader used it to change the view, so it keeps the focus.
  const control = isNewPage ? null : document.getElementById(focusedId ?? "");
  const linked = control ? null : main.querySelector(".site.linked");
  (control ?? linked?.querySelector("summary") ?? main.querySelector("h1"))?.focus({ preventScroll: true });
  if (isNewPage || (missing && !control)) scrollTo(0, 0);
  linked?.scrollIntoView({ block: "nearest" });
}

history.scrollRestoration = "manual";

// `popstate` fires before the browser scrolls to the fragment, while `hashchange` fires after.
addEventListener("popstate", leaveVisit);

addEventListener("hashchange", (event) => {
  const { hash } = new URL(event.oldURL);
  if (shownLabel === undefined && !new URLSearchParams(hash.slice(1)).has("test")) {
    Object.assign(lastOverview, { hash: hash || "#", visit });
  }
  show();
});

addEventListener("keydown", (event) => {
  const box = document.querySelector("input[type=search]");
  if (
    event.key === "/" &&
    box instanceof HTMLInputElement &&
    event.target !== box &&
    !event.ctrlKey &&
    !event.metaKey
  ) {
    event.preventDefault();
    box.focus();
    box.select();
  }
});

show();
