// The URL fragment holds all that a view depends on, so that any view can be linked to.

import { enterVisit, leaveVisit, visit } from "./visit.js";

/** @typedef {"test" | "metric" | "search" | "only" | "sort" | "view" | "zoom" | "find" | "site" | "scope" | "by" | "type" | "at"} Parameter */
/** @typedef {Partial<Record<Parameter, string>>} Route */

/**
 * @param {string} hash
 * @returns {Route}
 */
export function routeOf(hash) {
  return Object.fromEntries(new URLSearchParams(hash.slice(1)));
}

export function currentRoute() {
  return routeOf(location.hash);
}

/**
 * The fragment for a route. It is safe inside a Markdown link.
 * @param {Route} route
 */
export function fragment(route) {
  const parameters = new URLSearchParams(Object.entries(route).filter(([, value]) => value));
  return `#${parameters.toString().replaceAll("%3A", ":").replaceAll("%2F", "/")}`;
}

/**
 * Records a change that the page already shows. Links that depend on the route are kept current.
 * @param {Route} changes
 * @param {boolean} isStep Whether the Back button should undo it.
 */
export function amendRoute(changes, isStep = false) {
  const target = fragment({ ...currentRoute(), ...changes });
  if (isStep) {
    leaveVisit();
    history.pushState(null, "", target);
    enterVisit({ unfolded: visit.unfolded });
  } else {
    history.replaceState(history.state, "", target);
  }
  // The reader has moved on, so warnings about the previous address no longer apply.
  document.getElementById("missing")?.setAttribute("hidden", "");
  for (const link of document.querySelectorAll("a[data-changes]")) {
    const own = JSON.parse(link.getAttribute("data-changes") ?? "{}");
    link.setAttribute("href", fragment({ ...currentRoute(), ...own }));
  }
}

/**
 * The attributes of a link to this view with some parameters changed. An empty value drops one.
 * @param {Route} changes
 */
export function linkWith(changes) {
  return { href: fragment({ ...currentRoute(), ...changes }), "data-changes": JSON.stringify(changes) };
}
