// Heap errors, each with its stacks.

import { div, el, span } from "./dom.js";
import { counted } from "./format.js";
import { fragment } from "./route.js";
import { disclosure, paged, panel } from "./widgets.js";

const FIRST_ERROR_TESTS = 3;

/** @param {Data.ErrorStack} stack */
function errorStack({ heading, spot, frames }) {
  return [
    div("spot", el("b", {}, heading), span("code", spot?.source)),
    el("pre", { class: "code muted" }, frames.join("\n")),
  ];
}

/** @param {Data.HeapError} error */
function errorItem({ sentence, tests, stacks }) {
  const link = (/** @type {string} */ test) => el("a", { href: fragment({ test }), class: "code" }, test);
  const links = tests.length > 0 && paged(`tests ${sentence}`, div("spot"), tests, link, FIRST_ERROR_TESTS);
  const body = div("", stacks.flatMap(errorStack), links);
  const where =
    tests.length > 0 && span("muted", `in ${tests.length > 1 ? counted(tests.length, "test") : tests[0]}`);
  const item = disclosure(sentence, "heap-error", [sentence, where], () => body);
  // The body is added even while it is folded, so that the browser's own search finds a frame.
  item.append(body);
  return item;
}

/** @param {Data.HeapError[]} errors */
export function errorsPanel(errors) {
  return errors.length > 0 && panel("errors", ["Heap errors"], errors.map(errorItem));
}
