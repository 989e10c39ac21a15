// Stacks merged by name into a tree. Nothing here recurses, since a stack can be very deep.

import { framesOf } from "./data.js";

/**
 * @typedef {object} TreeNode
 * @property {string} name
 * @property {string} origin
 * @property {Set<string>} locations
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
  return { name, origin, locations: new Set(), id, value: 0, base: 0, width: 0, parent, children: new Map() };
}

/**
 * @param {string} label
 * @param {import("./data.js").StackFigures[]} stacks
 * @param {number} metric
 * @param {boolean} bottomUp
 */
export function buildTree(label, stacks, metric, bottomUp) {
  const root = treeNode(label, "root", null);
  for (const [stack, figures, baseFigures] of stacks) {
    const [value, base] = [figures[metric], baseFigures?.[metric] ?? 0];
    if (value === 0 && base === 0) continue;
    let leaf = root;
    for (const [name, location, origin] of bottomUp ? framesOf(stack) : framesOf(stack).reverse()) {
      const child = leaf.children.get(name) ?? treeNode(name, origin, leaf);
      leaf.children.set(name, child);
      if (location !== null) child.locations.add(location);
      leaf = child;
    }
    for (const node of ancestry(leaf)) {
      node.value += value;
      node.base += base;
      node.width += Math.max(value, base);
    }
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
 * The matching nodes that have no matching ancestor, so that their figures can be added up.
 * @param {TreeNode} root
 * @param {(node: TreeNode) => boolean} isMatch
 */
export function outermostMatches(root, isMatch) {
  const matches = [];
  const unvisited = [root];
  for (let node = unvisited.pop(); node; node = unvisited.pop()) {
    if (isMatch(node)) matches.push(node);
    else node.children.forEach((child) => unvisited.push(child));
  }
  return matches;
}

/** @typedef {{node: TreeNode, left: number, width: number}} Box Fractions of the graph's width. */

/**
 * The rows of a graph that is zoomed to `top`, with the heaviest child first.
 * @param {TreeNode} top
 * @param {number} narrowest
 * @param {number} mostRows
 * @returns {{rows: Box[][], isPartial: boolean}}
 */
export function layOut(top, narrowest, mostRows) {
  const rows = [];
  let isPartial = false;
  let row = [{ node: top, left: 0, width: 1 }];
  while (row.length > 0 && rows.length < mostRows) {
    rows.push(row);
    row = row.flatMap(({ node, left }) => {
      const children = [...node.children.values()].sort((a, b) => b.width - a.width);
      const wide = children.filter((child) => child.width / top.width >= narrowest);
      isPartial ||= wide.length < children.length;
      return wide.map((child) => {
        const box = { node: child, left, width: child.width / top.width };
        left += box.width;
        return box;
      });
    });
  }
  return { rows, isPartial: isPartial || row.length > 0 };
}
