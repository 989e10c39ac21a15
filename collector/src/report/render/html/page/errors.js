// Heap errors, each with its stacks.

import { div, el, span } from "./dom.js";
import { disclosure, panelHead } from "./widgets.js";

/** @param {import("./data.js").HeapError} error */
function errorItem({ sentence, tests, stacks }) {
  const stack = (/** @type {[string, string[]]} */ [heading, frames]) =>
    el("pre", { class: "code" }, [heading, ...frames].join("\n    "));
  return disclosure(sentence, "heap-error", [sentence, span("muted", tests)], () =>
    div("", stacks.map(stack)),
  );
}

/** @param {import("./data.js").HeapError[]} errors */
export function errorsPanel(errors) {
  return (
    errors.length > 0 &&
    el("section", { class: "panel", id: "errors" }, panelHead("Heap errors"), errors.map(errorItem))
  );
}
