// Live and resident bytes over wall-clock time, with the largest sites.

import { metricNamed } from "./data.js";
import { div, el, shape, span } from "./dom.js";
import { decimalSize, ticksTo } from "./format.js";
import { isLibraryScope } from "./scope.js";
import { legendKey, locationLink, panel } from "./widgets.js";

/**
 * An SVG of 100 by 100 units that is stretched to fit. Text stays outside it, so that it is not stretched.
 * @param {string} className
 * @param {...(import("./dom.js").Child | import("./dom.js").Child[])} shapes
 */
function plot(className, ...shapes) {
  const attributes = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };
  return shape("svg", { class: className, ...attributes }, ...shapes);
}

/**
 * @param {Data.History} history
 * @param {number} time
 */
function across({ times }, time) {
  return (100 * time) / times[times.length - 1][0];
}

/**
 * A path through the values, with a gap at each unknown one.
 * @param {Data.History} history
 * @param {(number | null)[]} values
 * @param {number} top
 */
function curve(history, values, top) {
  const steps = values.map((value, at) => {
    const move = (values[at - 1] ?? null) === null ? "M" : "L";
    return value === null
      ? ""
      : `${move}${across(history, history.times[at][0])} ${100 - (100 * value) / top}h0`;
  });
  return steps.join("");
}

/**
 * @param {Data.History} history
 * @param {boolean} isRough
 */
function historyChart(history, isRough) {
  const { times, live, resident, tracks, window } = history;
  const ticks = ticksTo(Math.max(1, ...live, ...resident.map((bytes) => bytes ?? 0)));
  const top = ticks[ticks.length - 1];
  const area = (/** @type {number[]} */ values, /** @type {string} */ tone) =>
    shape("path", { class: `track ${tone}`, d: `${curve(history, values, top)}V100H0Z` });
  let sums = live.map(() => 0);
  const stacked = tracks.map((track, index) => {
    sums = sums.map((sum, at) => sum + track.live[at]);
    return area(sums, `tone-${index}`);
  });
  const [from, to] = window.map((time) => across(history, time));
  const cursor = shape("path", { class: "cursor" });
  const image = plot(
    "history-plot",
    shape("rect", { class: "window", x: from, width: to - from, height: 100 }),
    ticks.map((bytes) => shape("path", { class: "grid", d: `M0 ${100 - (100 * bytes) / top}H100` })),
    area(live, "rest"),
    stacked.reverse(),
    shape("path", { class: "resident", d: curve(history, resident, top) }),
    cursor,
  );

  const reading = el("output", { class: "reading" });
  const last = times.length - 1;
  const atRest = Math.max(
    0,
    times.findIndex(([time]) => time === window[1]),
  );
  const slider = el("input", { type: "range", max: last, value: atRest, "aria-label": "Moment" });
  const read = (/** @type {number} */ at) => {
    const own = `${isRough ? "~" : ""}${decimalSize(live[at])} live`;
    const whole = resident[at] === null ? "resident unknown" : `${decimalSize(resident[at])} resident`;
    reading.textContent = `At ${times[at][1]}: ${own}, ${whole}`;
    slider.value = String(at);
    slider.setAttribute("aria-valuetext", reading.textContent);
    cursor.setAttribute("d", `M${across(history, times[at][0])} 0V100`);
  };
  read(atRest);
  slider.addEventListener("input", () => read(slider.valueAsNumber));
  image.addEventListener("pointermove", ({ clientX }) => {
    const { left, width } = image.getBoundingClientRect();
    const distances = times.map(([time]) =>
      Math.abs(across(history, time) - (100 * (clientX - left)) / width),
    );
    read(distances.indexOf(Math.min(...distances)));
  });

  return div(
    "history-chart",
    div(
      "y-axis",
      ticks.toReversed().map((bytes) => span("", decimalSize(bytes).replace(".0", ""))),
    ),
    div("plot-area", image, slider),
    div("x-axis", span("", times[0][1]), reading, span("", times[last][1])),
    div(
      "legend",
      resident.some((bytes) => bytes !== null) && legendKey(["dashed", "resident"]),
      legendKey(["track rest", "live at other sites"]),
      legendKey(["window", `rates are ${history.when}`]),
    ),
  );
}

/**
 * One site's row. Its chart has its own scale, since a slow leak can be too thin to see in the large one.
 * @param {Data.History} history
 * @param {Data.Track} track
 * @param {number} index
 */
function trackItem(history, { location, types, rate, margin, remarks, live }, index) {
  const outline = curve(history, live, Math.max(1, ...live));
  const isListed = live[history.times.findIndex(([time]) => time === history.window[1])] > 0;
  return el(
    "li",
    {},
    plot("spark", shape("path", { class: `track tone-${index}`, d: `${outline}V100H0Z` })),
    span("amount", rate, margin && span("context", `± ${margin}`)),
    span(
      "what",
      locationLink(location, isListed, { metric: "live" }),
      types !== null && span("type code", types),
      span("context", remarks.join(" · ")),
    ),
  );
}

/** @param {Data.Test} test */
export function historyPanel(test) {
  const { history } = test;
  if (!history) return null;
  const chart = historyChart(history, test.estimated[metricNamed("live")]);
  const tracks = history.tracks.map((track, index) => trackItem(history, track, index));
  return panel(
    "history",
    ["Memory over time", isLibraryScope() && span("muted", "all calls")],
    el("p", { class: "overview" }, history.overview),
    div("history-parts", chart, el("ul", { class: "tracks" }, tracks)),
  );
}
