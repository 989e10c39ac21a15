// The panel around a test's flamegraph.

import { isEstimated, report, unitOf } from "./data.js";
import { div, el, span } from "./dom.js";
import { Flamegraph } from "./flamegraph.js";
import { currentRoute } from "./route.js";
import { buildTree, descendants } from "./tree.js";
import { emptyNote, panelHead, routeSwitch, searchBox, warningList } from "./widgets.js";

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
  "To keep this page small, light stacks end early, in a (smaller stacks) frame that holds their figures. " +
  "A function that is missing here may be inside one, and a search or the bottom-up view gives only a lower bound. " +
  "The folded and pprof exports have every stack.";
const GROWTH_NOTE = "Only the stacks that grow are drawn, so the graph can be wider than the net figure.";
const NO_LINES_NOTE = "To keep this page small, frames have no file or line.";

/**
 * @param {import("./tree.js").TreeNode} root
 * @param {boolean} isDifferential
 */
function flameLegend(root, isDifferential) {
  const origins = new Set(descendants(root).map((node) => node.origin));
  const entries = isDifferential
    ? Object.entries(CHANGE_LEGEND)
    : Object.entries(ORIGIN_LEGEND).filter(([origin]) => origins.has(origin));
  return div(
    "legend",
    entries.map(([tone, text]) => el("span", {}, span(`swatch ${tone}`), text)),
    isDifferential && el("span", {}, "Each stack is as wide as its larger side."),
  );
}

/**
 * @param {import("./data.js").Test} test
 * @param {number} metric
 */
export function flamegraphPanel(test, metric) {
  const [{ name, meaning }, { comparison }] = [report.metrics[metric], test];
  const isDifferential = comparison?.change === "changed" && comparison.delta[metric] !== null;
  const view = currentRoute().view === "bottom-up" ? "bottom-up" : "";
  const root = buildTree(test.label, isDifferential ? comparison.stacks : test.stacks, metric, view !== "");
  const title = `${isDifferential ? "Change in" : "Flamegraph of"} ${unitOf(metric, 0)}`;
  const panel = (/** @type {import("./dom.js").Child[]} */ controls, /** @type {typeof controls} */ body) =>
    el(
      "section",
      { class: "panel", id: "flamegraph" },
      panelHead(title, span("muted meaning", meaning), ...controls),
      body,
    );
  if (test.totals[metric] === null) {
    return panel([], [emptyNote("Unknown: the recording does not hold this figure for this test.")]);
  }
  if (root.width === 0) {
    const seen = isEstimated(test, metric) ? " in the blocks that were sampled" : "";
    const none = name === "calls" ? "No allocations." : `No ${unitOf(metric, 0)}${seen}.`;
    return panel(
      [],
      [emptyNote(test.margins ? "No sample adds to this figure, so it is within its margin of 0." : none)],
    );
  }
  const graph = new Flamegraph(root, {
    metric,
    isDifferential,
    isRough: isEstimated(test, metric),
    hasJoinedStacks: test.has_joined_stacks,
  });
  const find = searchBox("find", "Find a frame", () => graph.highlight());
  return panel(
    [graph.reset, find, routeSwitch("view", view, DIRECTIONS, { zoom: "" })],
    [
      name === "growth" && emptyNote(GROWTH_NOTE),
      warningList([test.has_joined_stacks && JOINED_NOTE, report.lacks_frame_lines && NO_LINES_NOTE]),
      graph.matches,
      graph.canvas,
      div("flame-foot", graph.readout, flameLegend(root, isDifferential)),
      graph.undrawn,
    ],
  );
}
