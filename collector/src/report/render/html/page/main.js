// Shows the page that the URL fragment names.

import { metricNamed, report } from "./data.js";
import { el, span } from "./dom.js";
import { overviewPage, shownMetric } from "./overview.js";
import { amendRoute, currentRoute, fragment, routeOf } from "./route.js";
import { isLibraryScope, testsInScope } from "./scope.js";
import { entriesOf } from "./site-lists.js";
import { linkedEntry } from "./sites.js";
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
 * The open call site and the zoom of the address, each if the page does not have it.
 * @param {HTMLElement} main
 * @param {boolean} hasTest
 */
function lostPlaces(main, hasTest) {
  const { site, zoom } = currentRoute();
  return {
    site: main.querySelector(".site.linked") ? undefined : site,
    zoom: hasTest && !main.querySelector(".frame.ancestor") ? zoom : undefined,
  };
}

/**
 * A warning for each thing that the address names and the page does not have.
 * @param {HTMLElement} main
 * @param {boolean} hasTest
 */
function missingParts(main, hasTest) {
  const [route, { site, zoom }] = [currentRoute(), lostPlaces(main, hasTest)];
  const { test, metric, scope } = route;
  if (test && !hasTest) return [`This report has no test named ${test}.`];
  const cause = "it is not in this report, or has nothing in this metric and scope";
  const isHidden = () =>
    !hasTest &&
    linkedEntry(entriesOf(testsInScope(), report.is_diff ? "causes" : "sites", shownMetric()), route);
  return [
    metric && metricNamed(metric) < 0 && `This report has no metric named ${metric}.`,
    scope === "library" && !isLibraryScope() && "This report cannot switch to the library's calls.",
    site &&
      `The call site ${site} is not listed: ${isHidden() ? "the search or a badge hides its tests" : cause}.`,
    zoom && `The linked frame is not drawn: ${cause}.`,
  ];
}

/** The link to the overview as the reader left it, in the metric and scope that they have chosen since. */
function backLink() {
  const { metric, scope } = currentRoute();
  const left = routeOf(lastOverview.hash);
  const isSame = left.metric === metric && left.scope === scope;
  const href = isSame ? lastOverview.hash : fragment({ ...left, metric, scope, site: "", type: "" });
  return el("a", { href, id: "back" }, "← All tests");
}

function revealLinked() {
  const linked = document.querySelector("details.linked");
  if (!(linked instanceof HTMLDetailsElement)) return;
  linked.open = true;
  linked.querySelector("summary")?.focus({ preventScroll: true });
  linked.scrollIntoView({ block: "nearest" });
}

/** @param {import("./route.js").Route} before The route that the reader comes from. */
function show(before = {}) {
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
    test && !isSingle && backLink(),
  );
  const main = el("main", {}, test ? testPage(test) : overviewPage(tests));
  document.getElementById("page")?.replaceChildren(header, main, el("footer", {}, report.about.join(" · ")));
  // A switch carries the open call site and the zoom along. Where the new view lacks them, they are let go.
  const lost = lostPlaces(main, test !== undefined);
  for (const part of /** @type {const} */ (["site", "zoom"])) {
    if (!isNewPage && lost[part] && lost[part] === before[part]) amendRoute({ [part]: "" });
  }
  const missing = warningList(missingParts(main, test !== undefined));
  main.prepend(el("div", { id: "missing", role: "status", hidden: !missing && "" }, missing));
  if (restorePosition()) return;

  // If the focused control is still there, the reader used it to change the view, so it keeps the focus.
  const control = isNewPage ? null : document.getElementById(focusedId ?? "");
  (control ?? main.querySelector("h1"))?.focus({ preventScroll: true });
  if (isNewPage || (missing && !control)) scrollTo(0, 0);
  if (!control) revealLinked();
}

history.scrollRestoration = "manual";

// `popstate` fires before the browser scrolls to the fragment, while `hashchange` fires after.
addEventListener("popstate", leaveVisit);

addEventListener("hashchange", (event) => {
  const { hash } = new URL(event.oldURL);
  if (shownLabel === undefined && !routeOf(hash).test) {
    Object.assign(lastOverview, { hash: hash || "#", visit });
  }
  show(routeOf(hash));
});

// A link to the address that is already shown would do nothing, though the reader may have scrolled away.
addEventListener("click", (event) => {
  const link = event.target instanceof Element && event.target.closest("a:not([id])");
  if (!(link instanceof HTMLAnchorElement) || link.href !== location.href || event.ctrlKey || event.metaKey)
    return;
  event.preventDefault();
  revealLinked();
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
