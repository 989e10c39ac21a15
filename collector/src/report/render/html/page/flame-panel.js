// The panel around a test's flamegraph.

import { report, unitOf, whyUnknown } from "./data.js";
import { div, el, span } from "./dom.js";
import { Flamegraph } from "./flamegraph.js";
import { currentRoute } from "./route.js";
import { isLibraryScope } from "./scope.js";
import { buildTree, descendants } from "./tree.js";
import { emptyNote, legendKey, panel, prose, routeSwitch, searchBox } from "./widgets.js";

const ORIGIN_LEGEND = {
  user: "your code",
  dependency: "dependencies",
  std: "std",
  region: "regions",
  marker: "remarks",
};
const CHANGE_LEGEND = { grew: "more", shrank: "less", same: "same" };
const DIRECTIONS = [
  ["", "Top down"],
  ["bottom-up", "Bottom up"],
];

const JOINED_NOTE =
  "To keep this page small, light stacks end in a (smaller stacks) frame, so a search and the bottom-up view " +
  "give lower bounds. `--test` makes a page for one test, with more detail.";
const GROWTH_NOTE = "Only the stacks that grow are drawn, so the graph can be wider than the net figure.";
const NO_LINES_NOTE = "Frames have no file or line on a page of this size.";

/**
 * @param {import("./tree.js").TreeNode} root
 * @param {boolean} isDifferential
 */
function flameLegend(root, isDifferential) {
  const origins = new Set(descendants(root).map((node) => node.origin));
  const entries = isDifferential
    ? Object.entries(CHANGE_LEGEND)
    : Object.entries(ORIGIN_LEGEND).filter(([origin]) => origins.has(origin));
  const note = isDifferential && el("span", {}, "Each stack is as wide as its larger side.");
  return div("legend", entries.map(legendKey), note);
}

/**
 * @param {Data.Test} test
 * @param {number} metric
 */
export function flamegraphPanel(test, metric) {
  const [{ name, meaning }, { comparison }] = [report.metrics[metric], test];
  const isDifferential = comparison?.change === "changed" && comparison.delta[metric] !== null;
  const view = currentRoute().view === "bottom-up" ? "bottom-up" : "";
  const root = buildTree(test.label, isDifferential ? comparison.stacks : test.stacks, metric, view !== "");
  const title = `${isDifferential ? "Change in" : "Flamegraph of"} ${unitOf(metric, 0)}`;
  const subtitle = span("muted meaning", meaning);
  if (test.totals[metric] === null) {
    return panel(
      "flamegraph",
      [title, subtitle],
      emptyNote(...prose(whyUnknown(test, metric) ?? "Unknown.")),
    );
  }
  if (root.width === 0) {
    const seen = test.estimated[metric] ? " in the blocks that were sampled" : "";
    const whose = isLibraryScope() ? " through the library; All calls has the test's own" : "";
    const none = `No ${name === "calls" ? "allocations" : unitOf(metric, 0) + seen}${whose}.`;
    const why = test.margins ? "No sample adds to this figure, so it is within its margin of 0." : none;
    return panel("flamegraph", [title, subtitle], emptyNote(why));
  }
  const graph = new Flamegraph(root, { test, metric, isDifferential });
  const find = searchBox("find", "Find a frame", () => graph.highlight());
  const notes = [test.has_joined_stacks && JOINED_NOTE, report.lacks_frame_lines && NO_LINES_NOTE].filter(
    Boolean,
  );
  return panel(
    "flamegraph",
    [title, subtitle, graph.reset, find, routeSwitch("view", view, DIRECTIONS, { zoom: "" })],
    name === "growth" && emptyNote(GROWTH_NOTE),
    notes.length > 0 && emptyNote(...prose(notes.join(" "))),
    graph.matches,
    graph.canvas,
    div("flame-foot", graph.readout, flameLegend(root, isDifferential)),
    graph.undrawn,
  );
}
