// Heap errors, each with its stacks.

import { div, el, span } from "./dom.js";
import { disclosure, panel } from "./widgets.js";

/** @param {Data.HeapError} error */
function errorItem({ sentence, tests, stacks }) {
  const stack = (/** @type {[string, string[]]} */ [heading, frames]) =>
    el("pre", { class: "code" }, [heading, ...frames].join("\n    "));
  const body = div("", stacks.map(stack));
  const item = disclosure(sentence, "heap-error", [sentence, span("muted", tests)], () => body);
  // The body is added even while it is folded, so that the browser's own search finds a frame.
  item.append(body);
  return item;
}

/** @param {Data.HeapError[]} errors */
export function errorsPanel(errors) {
  return errors.length > 0 && panel("errors", ["Heap errors"], errors.map(errorItem));
}
