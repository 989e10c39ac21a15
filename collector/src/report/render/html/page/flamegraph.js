// One test's flamegraph, with zoom, search and a bottom-up view.

import { report } from "./data.js";
import { div, el, span } from "./dom.js";
import { grouped, percent, signed, unitOf, withoutModules } from "./format.js";
import { amendRoute, currentRoute, linkWith } from "./route.js";
import { ancestry, buildTree, layOut, outermostMatches } from "./tree.js";
import { emptyNote, panelHead, searchBox, warningList } from "./widgets.js";

/** @typedef {import("./tree.js").TreeNode} TreeNode */
/** @typedef {import("./tree.js").Box} Box */

const NARROWEST_FRAME = 0.001;
const MOST_ROWS = 150;
/** How many of the zoomed frame's ancestors are drawn, besides the root. */
const MOST_ANCESTORS = 5;
const CHARACTER_PIXELS = 7.3;

const ORIGIN_LEGEND = {
  user: "your code",
  dependency: "dependencies",
  std: "std",
  region: "regions",
  marker: "remarks",
};
const CHANGE_LEGEND = { grew: "more", shrank: "less", same: "same" };

const JOINED_NOTE =
  "To keep this page small, light stacks end early, in a (smaller stacks) frame that holds their figures. " +
  "A function that is missing here may be inside one, and a search or the bottom-up view gives only a lower bound. " +
  "The folded and pprof exports have every stack.";
const NO_LINES_NOTE = "To keep this page small, frames have no file or line.";

class Flamegraph {
  canvas = el("div", {
    class: "flame",
    role: "group",
    "aria-label": "Flamegraph; arrow keys move, Enter zooms",
  });
  readout = el("p", { class: "readout" });
  matches = el("output", { class: "muted", for: "find" });
  partialNote = span("muted", "Narrow or deep frames are hidden: zoom in.");
  reset = el("button", { type: "button" }, "Reset zoom");
  /** @type {Map<TreeNode, HTMLElement>} */
  buttons = new Map();
  /** @type {TreeNode[][]} */
  rows = [];

  /**
   * @param {TreeNode} root
   * @param {string} metric
   * @param {boolean} isDifferential
   * @param {boolean} hasJoinedStacks
   */
  constructor(root, metric, isDifferential, hasJoinedStacks) {
    this.hasJoinedStacks = hasJoinedStacks;
    this.root = root;
    this.metric = metric;
    this.isDifferential = isDifferential;
    const zoom = currentRoute().zoom;
    this.top = (zoom && outermostMatches(root, (node) => node.id.toString(36) === zoom)[0]) || root;
    this.reset.addEventListener("click", () => this.zoomTo(root));
    this.canvas.addEventListener("pointerleave", () => this.describe(this.top));
    this.draw();
  }

  /** @param {TreeNode} node */
  amount({ value, base }) {
    if (!this.isDifferential) {
      return `${grouped(value)} ${unitOf(this.metric, value)} (${percent(value, this.root.value)})`;
    }
    return `${grouped(base)} → ${grouped(value)} ${unitOf(this.metric, value)} (${signed(value - base)})`;
  }

  /** @param {TreeNode} node */
  describe(node) {
    const locations = [...node.locations];
    const where = locations.slice(0, 3).join(", ") + (locations.length > 3 ? ", …" : "");
    this.readout.replaceChildren(
      el("b", {}, this.amount(node)),
      span("code", node.name),
      span("muted code", where),
    );
  }

  /**
   * @param {Box} box
   * @param {number} row
   */
  button({ node, left, width }, row) {
    const change = (node.value - node.base) / node.width;
    const tone = !this.isDifferential ? node.origin : change > 0 ? "grew" : change < 0 ? "shrank" : "same";
    const figure = this.isDifferential
      ? change === 0
        ? ""
        : signed(node.value - node.base)
      : grouped(node.value);
    const room = (width * (Math.min(innerWidth, 1600) - 90)) / CHARACTER_PIXELS - figure.length - 3;
    const name = node.name.length > room ? withoutModules(node.name) : node.name;
    const button = el(
      "button",
      {
        type: "button",
        class: `frame ${tone}`,
        style: `--row:${row};--strength:${Math.abs(change)};left:${100 * left}%;width:${100 * width}%`,
        tabindex: node === this.top ? 0 : -1,
        title: `${node.name}\n${this.amount(node)}`,
        "aria-label": `${node.name}, ${this.amount(node)}`,
      },
      room + figure.length > 0 && span("name", name),
      room > Math.min(name.length, 16) && span("figure", figure),
    );
    button.addEventListener("click", () => this.zoomTo(node));
    button.addEventListener("pointerenter", () => this.describe(node));
    button.addEventListener("focus", () => this.describe(node));
    button.addEventListener("keydown", (event) => this.move(event, node, row));
    return button;
  }

  draw() {
    const ancestors = ancestry(this.top).slice(0, -1);
    ancestors.splice(1, Math.max(0, ancestors.length - 1 - MOST_ANCESTORS));
    const { rows, isPartial } = layOut(this.top, NARROWEST_FRAME, MOST_ROWS);
    rows.unshift(...ancestors.map((node) => [{ node, left: 0, width: 1 }]));
    this.rows = rows.map((row) => row.map((box) => box.node));
    this.buttons = new Map(
      rows.flatMap((boxes, row) => boxes.map((box) => [box.node, this.button(box, row)])),
    );
    ancestors.forEach((node) => this.buttons.get(node)?.classList.add("ancestor"));
    this.canvas.replaceChildren(div("frames"));
    this.buttons.forEach((button) => this.canvas.firstElementChild?.append(button));
    this.canvas.style.setProperty("--rows", String(rows.length));
    this.partialNote.hidden = !isPartial;
    this.reset.hidden = this.top === this.root;
    this.describe(this.top);
    this.highlight();
  }

  highlight() {
    const wanted = currentRoute().find?.toLowerCase() ?? "";
    const isMatch = (/** @type {TreeNode} */ node) =>
      node !== this.root &&
      [node.name, ...node.locations].some((text) => text.toLowerCase().includes(wanted));
    this.buttons.forEach((button, node) => {
      button.classList.toggle("match", wanted !== "" && isMatch(node));
    });
    this.canvas.classList.toggle("searching", wanted !== "");
    const found = wanted === "" ? [] : outermostMatches(this.root, isMatch);
    const sum = (/** @type {"value" | "base"} */ side) =>
      found.reduce((total, node) => total + node[side], 0);
    const amount = this.amount({ ...this.root, value: sum("value"), base: sum("base") });
    const among = this.hasJoinedStacks
      ? " outside (smaller stacks)"
      : report.lacks_frame_lines
        ? " by name"
        : "";
    const result = found.length === 0 ? `No match${among}` : `Matched${among}: ${amount}`;
    this.matches.textContent = wanted === "" ? "" : result;
  }

  /** @param {TreeNode} node */
  zoomTo(node) {
    if (node !== this.top) amendRoute({ zoom: node === this.root ? "" : node.id.toString(36) }, true);
    this.top = node;
    this.draw();
    this.buttons.get(node)?.focus();
  }

  /**
   * @param {KeyboardEvent} event
   * @param {TreeNode} node
   * @param {number} row
   */
  move(event, node, row) {
    if (event.key === "Escape") return this.zoomTo(this.root);
    const column = this.rows[row].indexOf(node);
    /** @type {Record<string, TreeNode | undefined>} */
    const neighbours = {
      ArrowLeft: this.rows[row][column - 1],
      ArrowRight: this.rows[row][column + 1],
      ArrowUp: this.rows[row - 1]?.find((above, _, all) => above === node.parent || all.length === 1),
      ArrowDown: this.rows[row + 1]?.find((below) => below.parent === node || this.rows[row].length === 1),
    };
    if (!(event.key in neighbours) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const target = this.buttons.get(neighbours[event.key] ?? node);
    this.buttons.forEach((button) => (button.tabIndex = button === target ? 0 : -1));
    target?.focus();
  }

  legend() {
    const present = (/** @type {string} */ origin) =>
      outermostMatches(this.root, (node) => node.origin === origin).length > 0;
    const entries = this.isDifferential
      ? Object.entries(CHANGE_LEGEND)
      : Object.entries(ORIGIN_LEGEND).filter(([origin]) => present(origin));
    return div(
      "legend",
      entries.map(([tone, text]) => el("span", {}, span(`swatch ${tone}`), text)),
      this.isDifferential && el("span", {}, "Each stack is as wide as its larger side."),
      this.partialNote,
    );
  }
}

/** @param {boolean} bottomUp */
function directionSwitch(bottomUp) {
  /** @type {(text: string, view: string, isCurrent: boolean) => HTMLElement} */
  const choice = (text, view, isCurrent) =>
    el(
      "a",
      { id: `view-${view}`, ...linkWith({ view, zoom: "" }), "aria-current": isCurrent && "true" },
      text,
    );
  return div("switch", choice("Top down", "", !bottomUp), choice("Bottom up", "bottom-up", bottomUp));
}

/**
 * @param {import("./data.js").Test} test
 * @param {number} metric
 */
export function flamegraphPanel(test, metric) {
  const name = report.metrics[metric].name;
  const { comparison } = test;
  const isDifferential = comparison?.change === "changed" && comparison.delta[metric] !== null;
  const bottomUp = currentRoute().view === "bottom-up";
  const root = buildTree(test.label, isDifferential ? comparison.stacks : test.stacks, metric, bottomUp);
  const title = `${isDifferential ? "Change in" : "Flamegraph of"} ${unitOf(name, 0)}`;
  const panel = el("section", { class: "panel", id: "flamegraph" });
  if (test.totals[metric] === null) {
    panel.append(
      panelHead(title),
      emptyNote("Unknown: the recording does not hold this figure for this test."),
    );
  } else if (root.width === 0) {
    panel.append(
      panelHead(title),
      emptyNote(name === "calls" ? "No allocations." : `No ${unitOf(name, 0)}.`),
    );
  } else {
    const graph = new Flamegraph(root, name, isDifferential, test.has_joined_stacks);
    const find = searchBox("find", "Find a frame", () => graph.highlight());
    const head = panelHead(title, graph.matches, graph.reset, find, directionSwitch(bottomUp));
    panel.append(head, graph.canvas, div("flame-foot", graph.readout, graph.legend()));
    if (report.lacks_frame_lines) {
      head.after(warningList([...(test.has_joined_stacks ? [JOINED_NOTE] : []), NO_LINES_NOTE]) || "");
    }
  }
  return panel;
}
