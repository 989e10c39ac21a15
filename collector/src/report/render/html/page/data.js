// The report's figures. `web-checks/declare-types.js` makes the types in `Data` from those in Rust.

/** @typedef {[name: number | null, figure: number]} Share */
/** @typedef {Omit<Data.Row, "cause" | "regions"> & {cause?: Data.Cause, regions?: Share[]}} Row A row with its cause looked up. */

/** @type {Data.PageData} */
export const report = JSON.parse(document.getElementById("report")?.textContent ?? "");

/**
 * The indexes of a stack's frames, innermost first.
 * @param {number} stack
 */
export function framesOf(stack) {
  const frames = [];
  for (let at = stack; at > 0; at = report.stacks[at - 1][0]) {
    frames.push(report.stacks[at - 1][1]);
  }
  return frames;
}

/**
 * The index of a metric, or -1.
 * @param {string | undefined} name
 */
export function metricNamed(name) {
  return report.metrics.findIndex((metric) => metric.name === name);
}

/** @param {Data.Place} place */
export function locationOf({ file, line, function: name }) {
  return file === null ? name : line === null ? file : `${file}:${line}`;
}

/**
 * The lines that the report has of a place's file, by number.
 * @param {Data.Place} place
 * @returns {Record<number, string>}
 */
export function sourceOf({ file, in_base: inBase }) {
  const sources = inBase ? report.base_sources : report.sources;
  return file !== null && Object.hasOwn(sources, file) ? sources[file] : {};
}

/**
 * What follows a figure of this metric.
 * @param {number} metric
 * @param {number} figure
 */
export function unitOf(metric, figure) {
  return report.metrics[metric].units[Math.abs(figure) === 1 ? 0 : 1];
}

/**
 * How many tests these entries are. A test and the binaries that it spawned count as one.
 * @param {Data.Test[]} entries
 */
export function testCount(entries) {
  return new Set(entries.map(({ owner }) => owner).filter((owner) => owner !== null)).size;
}

/**
 * Why a test lacks its figure for a metric, as a sentence.
 * @param {Data.Test} test
 * @param {number} metric
 */
export function whyUnknown(test, metric) {
  const reason = test.unknown?.find(([index]) => index === metric)?.[1];
  return reason && `Unknown: ${reason}.`;
}

/** @param {number | null} name The index of a type's or a region's name. */
export function nameOf(name) {
  return name === null ? "(unknown type)" : report.names[name];
}
