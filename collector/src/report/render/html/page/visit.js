// Where the reader was in each entry of the browser's history, so that Back returns there.

/**
 * @typedef {object} Visit
 * @property {Map<string, number>} unfolded How much of each list or disclosure is shown.
 * @property {{scroll: number, graphScroll: number, focus: number[]}} [position] Set once it is left.
 */

/** @type {Map<number, Visit>} */
const visits = new Map();
/** @type {Visit} */
export let visit = { unfolded: new Map() };

/**
 * Makes `visit` that of the history's current entry. An entry that is new starts as a copy of `start`.
 * @param {Visit} [start]
 */
export function enterVisit(start) {
  const id = history.state?.visit ?? Math.random();
  visit = visits.get(id) ?? { ...start, unfolded: new Map(start?.unfolded) };
  visits.set(id, visit);
  history.replaceState({ visit: id }, "");
}

export function leaveVisit() {
  // The same route and unfolding give the same elements, so the focused one is recorded by its position.
  const focus = [];
  for (let at = document.activeElement; at?.parentElement && at !== document.body; at = at.parentElement) {
    focus.unshift([...at.parentElement.children].indexOf(at));
  }
  visit.position = { scroll: scrollY, graphScroll: document.querySelector(".flame")?.scrollTop ?? 0, focus };
}

/** Restores the scroll position and the focus. Returns false if this is the first visit. */
export function restorePosition() {
  if (!visit.position) return false;
  const { scroll, graphScroll, focus } = visit.position;
  const focused = focus.reduce(
    (at, index) => at.children[index] ?? at,
    /** @type {Element} */ (document.body),
  );
  if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  document.querySelector(".flame")?.scrollTo(0, graphScroll);
  scrollTo(0, scroll);
  return true;
}
