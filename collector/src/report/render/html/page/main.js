// Shows the page that the URL fragment names.

import { report } from "./data.js";
import { el, span } from "./dom.js";
import { overviewPage } from "./overview.js";
import { currentRoute } from "./route.js";
import { testPage } from "./test-page.js";
import { warningList } from "./widgets.js";

/** Where the reader left the overview, to come back to. */
const lastOverview = { hash: "#", scroll: 0 };
/** @type {import("./data.js").Test | undefined} */
let shownTest;

function show() {
  const wanted = currentRoute().test;
  const isSingle = report.tests.length === 1;
  const test = isSingle && !wanted ? report.tests[0] : report.tests.find(({ label }) => label === wanted);
  const [previous, focusedId] = [shownTest, document.activeElement?.id];
  shownTest = test;

  document.title = [test?.label, report.title, "alloc-flame"].filter(Boolean).join(" · ");
  const back = test && !isSingle && el("a", { href: lastOverview.hash, id: "back" }, "← All tests");
  const missing = wanted && !test && warningList([`This report has no test named ${wanted}.`]);
  const parts = [
    el(
      "header",
      {},
      span("brand", "alloc-flame"),
      el("b", {}, report.title),
      report.is_diff && span("muted", "base → head"),
      back,
    ),
    el("main", {}, missing, test ? testPage(test) : overviewPage()),
    el("footer", {}, report.about.join(" · ")),
  ];
  document.getElementById("page")?.replaceChildren(...parts);

  const isNewPage = test !== previous;
  const nextFocus = isNewPage
    ? ((previous && document.getElementById(`test-${previous.label}`)) ?? document.querySelector("h1"))
    : document.getElementById(focusedId ?? "");
  nextFocus?.focus({ preventScroll: true });
  if (isNewPage) scrollTo(0, test ? 0 : lastOverview.scroll);
  if (isNewPage || !nextFocus) document.querySelector(".site.linked")?.scrollIntoView({ block: "nearest" });
}

addEventListener("hashchange", (event) => {
  if (!shownTest) {
    const { hash } = new URL(event.oldURL);
    const isOverview = !new URLSearchParams(hash.slice(1)).has("test");
    Object.assign(lastOverview, { hash: (isOverview && hash) || "#", scroll: scrollY });
  }
  show();
});

addEventListener("keydown", (event) => {
  const box = document.querySelector("input");
  if (event.key === "/" && box && event.target !== box && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    box.focus();
    box.select();
  }
});

show();
