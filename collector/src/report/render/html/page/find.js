// The search for frames. Its figures are summed over whole stacks, because a drawn frame can merge several
// lines.

import { report } from "./data.js";
import { withoutModules } from "./format.js";
import { descendants } from "./tree.js";

/** @typedef {import("./tree.js").TreeNode} TreeNode */

/** @param {string} text */
function folded(text) {
  return text.trim().toLowerCase().replace(/\s+/g, " ");
}

/**
 * The names that a frame answers to. `<impl demo::Doc>::parse` and `<demo::Doc as Read>::parse` are `demo::Doc::parse`.
 * @param {string} name
 */
function spellings(name) {
  const method = name.replace(/<impl (?:.* for )?([\w:]+).*>::/, "$1::").replace(/^<([\w:]+).*>::/, "$1::");
  return [name, withoutModules(name), method].map(folded);
}

export class Search {
  /**
   * @param {string} text
   * @param {TreeNode} root
   */
  constructor(text, root) {
    const wanted = folded(text);
    this.isLine = /:\d+$/.test(wanted);
    // `lib.rs:1` is neither `lib.rs:12` nor `zlib.rs:1`.
    const isAt = (/** @type {string} */ location) =>
      this.isLine
        ? `/${location}`.endsWith(/^[:/]/.test(wanted) ? wanted : `/${wanted}`)
        : location.includes(wanted);
    this.frames = report.frames.map(
      ([name, location]) =>
        spellings(name).some((spelling) => spelling.includes(wanted)) ||
        (location !== null && isAt(folded(location))),
    );
    // The test's name matches only as a whole, since a part of it would match every stack and hide the figure
    // that was asked for.
    this.isRoot = [root.name, withoutModules(root.name)].some((name) => folded(name) === wanted);
    this.isRoot &&= !this.frames.includes(true);
    this.stacks = [this.isRoot];
    for (const [caller, frame] of report.stacks) this.stacks.push(this.stacks[caller] || this.frames[frame]);
  }

  /**
   * How much of a drawn frame is a match itself, from 0 to 1.
   * @param {TreeNode} node
   */
  shareOf(node) {
    if (node.parent === null) return Number(this.isRoot);
    let [matched, all] = [0, 0];
    for (const [frame, weight] of node.frames) {
      all += weight;
      if (this.frames[frame]) matched += weight;
    }
    return all && matched / all;
  }

  /**
   * The sums of the node's stacks that hold a match.
   * @param {TreeNode} top
   */
  within(top) {
    const sums = { value: 0, base: 0 };
    for (const node of descendants(top)) {
      for (const [stack, value, base] of node.ends) {
        if (!this.stacks[stack]) continue;
        sums.value += value;
        sums.base += base;
      }
    }
    return sums;
  }
}
