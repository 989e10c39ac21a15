// The report's figures, as `data.rs` writes them.

/** @typedef {(number | null)[]} Figures One per metric; null where it is unknown. */
/** @typedef {{name: string, meaning: string, is_bytes: boolean}} Metric */
/** @typedef {[name: string, location: string | null, origin: string]} Frame */
/** @typedef {[stack: number, figures: number[], base?: number[]]} StackFigures */
/** @typedef {{step: number, live_bytes: number[], peak_at: number, operations: number}} Timeline */
/** @typedef {Record<string, Record<number, string>>} Sources */

/**
 * @typedef {object} Place
 * @property {string} function
 * @property {string | null} file
 * @property {number | null} line
 * @property {string | null} call
 * @property {string | null} region
 * @property {boolean} in_base
 * @property {boolean} edited
 */

/**
 * What a test did at one place or, for a cause, how that changed.
 * @typedef {object} Line
 * @property {number} place
 * @property {Figures} figures
 * @property {[number, number]} [sizes]
 * @property {number[]} [lifetimes]
 * @property {number} [never_freed]
 * @property {{steps: number, to_bytes: number}} [growth]
 * @property {[bytes: number, repeats: number]} [outlived]
 * @property {number | null} [via]
 * @property {string | null} [hint]
 */

/**
 * @typedef {object} Comparison
 * @property {string} change
 * @property {([baseLow: number, baseHigh: number, headLow: number, headHigh: number] | null)[]} ranges
 * @property {Figures} delta
 * @property {Line[]} causes
 * @property {StackFigures[]} stacks
 * @property {Timeline | null} base_timeline
 */

/**
 * @typedef {object} HeapError
 * @property {string} sentence
 * @property {string} tests
 * @property {[string, string[]][]} stacks
 */

/**
 * @typedef {object} Test
 * @property {string} label
 * @property {string} target
 * @property {string[]} flags
 * @property {string[]} caveats
 * @property {string[]} notes
 * @property {HeapError[]} errors
 * @property {Figures} totals
 * @property {Timeline | null} timeline
 * @property {StackFigures[]} stacks
 * @property {boolean} has_joined_stacks
 * @property {Line[]} lines
 * @property {Comparison} [comparison]
 */

/**
 * @typedef {object} Report
 * @property {string} title
 * @property {string[]} about
 * @property {string[]} warnings
 * @property {HeapError[]} errors
 * @property {boolean} is_diff
 * @property {Metric[]} metrics
 * @property {number} metric
 * @property {Test[]} tests
 * @property {Frame[]} frames
 * @property {boolean} lacks_frame_lines
 * @property {[caller: number, frame: number][]} stacks
 * @property {Place[]} places
 * @property {Sources} sources
 * @property {Sources} base_sources
 */

/** @type {Report} */
export const report = JSON.parse(document.getElementById("report")?.textContent ?? "");

/**
 * A stack's frames, innermost first.
 * @param {number} stack
 */
export function framesOf(stack) {
  const frames = [];
  for (let at = stack; at > 0; at = report.stacks[at - 1][0]) {
    frames.push(report.frames[report.stacks[at - 1][1]]);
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

/** @param {Place} place */
export function locationOf({ file, line, function: name }) {
  return file === null ? name : line === null ? file : `${file}:${line}`;
}

/**
 * The lines that the report has of a place's file, by number.
 * @param {Place} place
 * @returns {Record<number, string>}
 */
export function sourceOf({ file, in_base: inBase }) {
  const sources = inBase ? report.base_sources : report.sources;
  return file !== null && Object.hasOwn(sources, file) ? sources[file] : {};
}

/**
 * Whether the first figure that moved went up.
 * @param {Figures} differences
 */
export function isGrowth(differences) {
  return (differences.find(Boolean) ?? 0) > 0;
}
