// Stacks merged by name into a tree. Nothing here recurses, since a stack can be very deep.

import { framesOf, report } from "./data.js";

/** Seen from the bottom up, the stacks of a recursion share few frames, so their tree would be huge. */
const MOST_CALLERS = 300;
const OUTER_FRAMES = "(outer frames)";

/**
 * @typedef {object} TreeNode
 * @property {string} name
 * @property {string} origin
 * @property {Map<number, number>} frames The frames that it merges, one for each line, with their weights.
 * @property {[stack: number, value: number, base: number][]} ends The stacks that end here.
 * @property {number} id A hash of the names from the root to here, so a link outlives a rebuild.
 * @property {number} value
 * @property {number} base
 * @property {number} width In a diff each stack counts with its larger side, so that a removed one shows.
 * @property {TreeNode | null} parent
 * @property {Map<string, TreeNode>} children
 */

/**
 * @param {string} name
 * @param {string} origin
 * @param {TreeNode | null} parent
 * @returns {TreeNode}
 */
function treeNode(name, origin, parent) {
  // FNV-1a.
  let id = parent?.id ?? 0x811c9dc5;
  for (const character of parent ? `;${name}` : "") {
    id = Math.imul(id ^ (character.codePointAt(0) ?? 0), 0x01000193) >>> 0;
  }
  const sums = { value: 0, base: 0, width: 0 };
  return { name, origin, frames: new Map(), ends: [], id, ...sums, parent, children: new Map() };
}

/**
 * Finds or adds the child that has this name.
 * @param {TreeNode} parent
 * @param {string} name
 * @param {string} origin
 */
function childOf(parent, name, origin) {
  const child = parent.children.get(name) ?? treeNode(name, origin, parent);
  parent.children.set(name, child);
  return child;
}

/**
 * @param {string} label
 * @param {Data.StackFigures[]} stacks
 * @param {number} metric
 * @param {boolean} bottomUp
 */
export function buildTree(label, stacks, metric, bottomUp) {
  const root = treeNode(label, "root", null);
  for (const [stack, figures] of stacks) {
    const [value, base] = [figures[metric], figures[report.metrics.length + metric] ?? 0];
    if (value === 0 && base === 0) continue;
    let leaf = root;
    const frames = framesOf(stack);
    for (const frame of bottomUp ? frames.slice(0, MOST_CALLERS) : frames.reverse()) {
      const [name, , origin] = report.frames[frame];
      leaf = childOf(leaf, name, origin);
      leaf.frames.set(frame, (leaf.frames.get(frame) ?? 0) + value + base);
    }
    if (bottomUp && frames.length > MOST_CALLERS) leaf = childOf(leaf, OUTER_FRAMES, "marker");
    leaf.ends.push([stack, value, base]);
    leaf.value += value;
    leaf.base += base;
  }
  const nodes = descendants(root);
  for (const node of nodes) node.width = Math.max(node.value, node.base);
  for (const { parent, value, base, width } of nodes.reverse()) {
    if (!parent) continue;
    parent.value += value;
    parent.base += base;
    parent.width += width;
  }
  return root;
}

/**
 * The node and its ancestors, root first.
 * @param {TreeNode} node
 */
export function ancestry(node) {
  const nodes = [node];
  for (let at = node.parent; at; at = at.parent) nodes.push(at);
  return nodes.reverse();
}

/**
 * The node and all below it, each before its children.
 * @param {TreeNode} top
 */
export function descendants(top) {
  const nodes = [top];
  for (const node of nodes) node.children.forEach((child) => nodes.push(child));
  return nodes;
}

/** @typedef {{node: TreeNode, left: number, width: number}} Box Fractions of the graph's width. */

/**
 * The rows of a graph that is zoomed to `top`, with the heaviest child first.
 * @param {TreeNode} top
 * @param {number} narrowest
 * @param {number} mostRows
 * @returns {{rows: Box[][], leftOut: TreeNode[]}} With the undrawn children of drawn frames, heaviest first.
 */
export function layOut(top, narrowest, mostRows) {
  const rows = [];
  /** @type {TreeNode[][]} */
  const narrow = [];
  let row = [{ node: top, left: 0, width: 1 }];
  while (row.length > 0 && rows.length < mostRows) {
    rows.push(row);
    row = row.flatMap(({ node, left }) => {
      const children = [...node.children.values()].sort((a, b) => b.width - a.width);
      const wide = children.filter((child) => child.width / top.width >= narrowest);
      narrow.push(children.slice(wide.length));
      return wide.map((child) => {
        const box = { node: child, left, width: child.width / top.width };
        left += box.width;
        return box;
      });
    });
  }
  const leftOut = narrow.flat().concat(row.map((box) => box.node));
  return { rows, leftOut: leftOut.sort((a, b) => b.width - a.width) };
}
