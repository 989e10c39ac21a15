// Building elements. Text only ever enters the page as text nodes and attribute values.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | null | undefined | false>} Attributes */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value || value === 0 || value === "") element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) {
    if (child) element.append(child);
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function shape(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {string} className
 * @param {...(Child | Child[])} children
 */
export function span(className, ...children) {
  return el("span", { class: className }, ...children);
}

/**
 * @param {string} className
 * @param {...(Child | Child[])} children
 */
export function div(className, ...children) {
  return el("div", { class: className }, ...children);
}

/**
 * A name or path that wraps between its words, where it would otherwise be cut at any letter.
 * @param {string} name
 * @returns {Child[]}
 */
export function breakable(name) {
  return name.split(/(?<=_|::|\/)/).flatMap((word, at) => (at > 0 ? [el("wbr"), word] : [word]));
}
