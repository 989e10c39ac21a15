// Heap errors, each with its stacks.

import { el, span } from "./dom.js";
import { panelHead } from "./widgets.js";

/** @param {import("./data.js").HeapError} error */
function errorItem({ sentence, tests, stacks }) {
  const stack = (/** @type {[string, string[]]} */ [heading, frames]) =>
    el("pre", { class: "code" }, [heading, ...frames].join("\n    "));
  return el(
    "details",
    { class: "heap-error" },
    el("summary", {}, sentence, span("muted", tests)),
    stacks.map(stack),
  );
}

/** @param {import("./data.js").HeapError[]} errors */
export function errorsPanel(errors) {
  return (
    errors.length > 0 &&
    el("section", { class: "panel", id: "errors" }, panelHead("Heap errors"), errors.map(errorItem))
  );
}
