// One test's flamegraph, with zoom and search.

import { report, unitOf } from "./data.js";
import { div, el, span } from "./dom.js";
import { Search } from "./find.js";
import { counted, grouped, percent, signed, withoutModules } from "./format.js";
import { amendRoute, currentRoute } from "./route.js";
import { ancestry, descendants, layOut } from "./tree.js";
import { disclosure, paged } from "./widgets.js";

/** @typedef {import("./tree.js").TreeNode} TreeNode */
/** @typedef {import("./tree.js").Box} Box */

const NARROWEST_PIXELS = 3;
const MOST_ROWS = 150;
/** How many of the zoomed frame's ancestors are drawn, besides the root. */
const MOST_ANCESTORS = 5;
const CHARACTER_PIXELS = 7.3;
const FIRST_UNDRAWN = 10;

export class Flamegraph {
  canvas = el("div", {
    class: "flame",
    role: "group",
    "aria-label": "Flamegraph; arrow keys move, Enter zooms",
  });
  readout = el("p", { class: "readout" });
  matches = el("output", { class: "matches", for: "find" });
  undrawn = div("undrawn");
  reset = el("button", { type: "button" }, "Reset zoom");
  /** @type {Map<TreeNode, HTMLElement>} */
  buttons = new Map();
  /** @type {TreeNode[][]} */
  rows = [];
  /** @type {TreeNode[]} */
  leftOut = [];
  pixels = 0;

  /**
   * @param {TreeNode} root
   * @param {{test: Data.Test, metric: number, isDifferential: boolean}} kind
   */
  constructor(root, kind) {
    this.root = root;
    this.kind = { ...kind, isRough: kind.test.estimated[kind.metric] };
    const { zoom } = currentRoute();
    this.top = (zoom && descendants(root).find((node) => node.id.toString(36) === zoom)) || root;
    this.reset.addEventListener("click", () => this.zoomTo(root));
    this.canvas.addEventListener("pointerleave", () => this.describe(this.top));
    const onResize = () =>
      this.canvas.isConnected ? this.resize() : removeEventListener("resize", onResize);
    addEventListener("resize", onResize);
    this.draw();
  }

  resize() {
    if (this.canvas.clientWidth === this.pixels) return;
    const focused = [...this.buttons].find(([, button]) => button === document.activeElement)?.[0];
    this.draw();
    if (focused) (this.buttons.get(focused) ?? this.buttons.get(this.top))?.focus({ preventScroll: true });
  }

  /** @param {{value: number, base: number}} sums */
  amount({ value, base }, whole = this.root) {
    const { metric, isDifferential, isRough } = this.kind;
    const figure = `${grouped(value, isRough)} ${unitOf(metric, value)}`;
    if (isDifferential) return `${grouped(base, isRough)} → ${figure} (${signed(value - base)})`;
    return `${figure} (${percent(value, whole.value)}${whole === this.root ? "" : " of the zoomed frame"})`;
  }

  /** @param {TreeNode} node */
  describe(node) {
    const heaviest = [...node.frames].sort((a, b) => b[1] - a[1]);
    const locations = [...new Set(heaviest.flatMap(([frame]) => report.frames[frame][1] ?? []))];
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
    const { isDifferential, isRough } = this.kind;
    const change = (node.value - node.base) / node.width;
    const tone = !isDifferential ? node.origin : change > 0 ? "grew" : change < 0 ? "shrank" : "same";
    const difference = change === 0 ? "" : signed(node.value - node.base);
    const figure = isDifferential ? difference : grouped(node.value, isRough);
    const room = (width * this.pixels) / CHARACTER_PIXELS - figure.length - 3;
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
    // Until the graph is on the page it has no width, so the page's width less the margins stands in.
    this.pixels = this.canvas.clientWidth || (document.getElementById("page")?.clientWidth ?? 0) - 66;
    const ancestors = ancestry(this.top).slice(0, -1);
    ancestors.splice(1, Math.max(0, ancestors.length - 1 - MOST_ANCESTORS));
    const { rows, leftOut } = layOut(this.top, NARROWEST_PIXELS / Math.max(this.pixels, 100), MOST_ROWS);
    rows.unshift(...ancestors.map((node) => [{ node, left: 0, width: 1 }]));
    this.rows = rows.map((row) => row.map((box) => box.node));
    this.leftOut = leftOut;
    this.buttons = new Map(
      rows.flatMap((boxes, row) => boxes.map((box) => [box.node, this.button(box, row)])),
    );
    ancestors.forEach((node) => this.buttons.get(node)?.classList.add("ancestor"));
    this.canvas.replaceChildren(div("frames"));
    this.buttons.forEach((button) => this.canvas.firstElementChild?.append(button));
    this.canvas.style.setProperty("--rows", String(rows.length));
    // The hidden button keeps its space, or the graph could move under the pointer.
    this.reset.style.visibility = this.top === this.root ? "hidden" : "";
    this.describe(this.top);
    this.highlight();
  }

  /** @param {Search} search */
  searchResult(search) {
    const { isDifferential, test, metric } = this.kind;
    const byName = report.lacks_frame_lines ? " by name" : "";
    const among = test.has_joined_stacks ? " outside (smaller stacks)" : byName;
    const sums = search.within(this.top);
    if (sums.value + sums.base === 0) {
      return `No match${among}${this.top === this.root ? "" : " in the zoomed frame"}`;
    }
    if (!isDifferential || !search.isLine) return `Matched${among}: ${this.amount(sums, this.top)}`;
    const head = `${grouped(sums.value)} ${unitOf(metric, sums.value)} in the head`;
    return `Matched${among}: ${head}; ${grouped(sums.base)} in the base, where that number may be another line`;
  }

  highlight() {
    const wanted = currentRoute().find?.trim();
    const search = wanted ? new Search(wanted, this.root) : null;
    this.buttons.forEach((button, node) => {
      const share = search?.shareOf(node) ?? 0;
      button.classList.toggle("match", share > 0);
      button.style.setProperty("--matched", `${100 * share}%`);
    });
    this.canvas.classList.toggle("searching", search !== null);
    this.matches.textContent = search && this.searchResult(search);
    const found = this.leftOut.filter((node) => !search || Object.values(search.within(node)).some(Boolean));
    this.listUndrawn(found, search ? "with a match " : "");
  }

  /**
   * Lists the frames that are not drawn. No zoom makes a frame visible beside a far heavier sibling.
   * @param {TreeNode[]} nodes
   * @param {string} which
   */
  listUndrawn(nodes, which) {
    const item = (/** @type {TreeNode} */ node) => {
      const button = el("button", { type: "button", class: "code" }, node.name);
      button.addEventListener("click", () => this.zoomTo(node));
      const parent = span("muted code", `under ${withoutModules(node.parent?.name ?? "")}`);
      return el("li", {}, span("amount", this.amount(node)), span("what", button, parent));
    };
    const body = () =>
      div("site-body", paged("undrawn list", el("ul", { class: "uses" }), nodes, item, FIRST_UNDRAWN));
    const verb = nodes.length === 1 ? "is" : "are";
    const summary = `${counted(nodes.length, "frame")} ${which}${verb} too narrow or deep to draw`;
    this.undrawn.replaceChildren(nodes.length > 0 ? disclosure("undrawn", "", [summary], body) : "");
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
}
