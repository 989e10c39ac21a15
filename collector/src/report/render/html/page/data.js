// The report's figures, as `data.rs` and `rows.rs` write them.

/** @typedef {(number | null)[]} Figures One per metric; null where it is unknown. */
/** @typedef {{name: string, meaning: string, units: string[], is_bytes: boolean, estimate: string | null}} Metric */
/** @typedef {[name: string, location: string | null, origin: string]} Frame */
/** @typedef {[stack: number, figures: number[]]} StackFigures In a comparison, the base's follow the head's. */
/** @typedef {{step: number, live_bytes: number[], peak_at: number, operations: number, leaked: number}} Timeline */
/** @typedef {[sentence: string, metrics: number]} Remark `metrics` has one bit for each metric under which it is shown. */
/** @typedef {Record<string, Record<number, string>>} Sources */

/**
 * @typedef {object} Place
 * @property {number} identity The same in every test for the same call site, type or cause.
 * @property {string} function
 * @property {string | null} file
 * @property {number | null} line
 * @property {string | null} call
 * @property {boolean} in_base
 */

/** @typedef {[name: number | null, figure: number]} Share */

/**
 * A call site, a type or a cause, with its figure for one metric.
 * @typedef {object} Row
 * @property {number} place
 * @property {number | null} figure
 * @property {boolean} [is_estimated]
 * @property {number} [margin] How far the figure may be off, if it is sampled.
 * @property {Share[]} [types]
 * @property {Share[]} [regions]
 * @property {Cause} [cause]
 */

/** @typedef {{figures: Figures, is_growth: boolean, is_edited: boolean, via: number | null, hint: string | null}} Cause */

/**
 * What one test's blocks at one call site were like.
 * @typedef {object} Details
 * @property {number} place
 * @property {[number, number]} [sizes]
 * @property {[lifetimes: number[], neverFreed: number, passedOn: number]} [fates]
 * @property {Remark[]} [remarks]
 * @property {Remark[]} [advice]
 */

/**
 * @typedef {object} Listing
 * @property {number[]} sites For each metric, an index into `lists`.
 * @property {number[]} types The same for the lists of types.
 * @property {boolean} has_types
 * @property {number[]} details
 */

/**
 * @typedef {object} Comparison
 * @property {string} change
 * @property {string[]} remarks
 * @property {([baseLow: number, baseHigh: number, headLow: number, headHigh: number] | null)[]} ranges
 * @property {Figures} delta
 * @property {Listing} causes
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
 * @typedef {object} Finding
 * @property {string} sentence
 * @property {boolean} is_fault
 * @property {{location: string, source: string | null} | null} spot
 * @property {string | null} test
 * @property {string | null} metric
 * @property {string} scope
 */

/**
 * @typedef {object} Holder
 * @property {string} root
 * @property {boolean} is_lost
 * @property {[type: string, site: string | null][]} path
 * @property {number} bytes
 * @property {string | null} blocks
 */

/**
 * @typedef {object} Scan
 * @property {string} moment
 * @property {string} label
 * @property {boolean} is_peak
 * @property {number} bytes
 * @property {string | null} mismatch
 * @property {string | null} hint
 * @property {Holder[]} holders
 * @property {[holders: number, bytes: number]} rest
 */

/**
 * @typedef {object} Track
 * @property {string} location
 * @property {string | null} types
 * @property {string} rate
 * @property {string | null} margin
 * @property {string[]} remarks
 * @property {number[]} live
 */

/**
 * @typedef {object} History
 * @property {string | null} overview
 * @property {[milliseconds: number, words: string][]} times
 * @property {[from: number, to: number]} window
 * @property {string | null} when
 * @property {number[]} live
 * @property {(number | null)[]} resident
 * @property {Track[]} tracks
 */

/**
 * @typedef {object} Test
 * @property {string} label
 * @property {string} target
 * @property {string[]} flags
 * @property {[phrase: string, repeatsFlag: boolean][]} caveats
 * @property {string[]} notes
 * @property {HeapError[]} errors
 * @property {Figures} totals
 * @property {number} estimated
 * @property {Figures | null} margins
 * @property {Timeline | null} timeline
 * @property {StackFigures[]} stacks
 * @property {Pick<Test, "totals" | "estimated" | "margins" | "stacks" | "listing">} [library]
 * @property {Scan[]} [scans]
 * @property {History} [history]
 * @property {boolean} has_joined_stacks
 * @property {Listing} listing
 * @property {Comparison} [comparison]
 */

/**
 * @typedef {object} PageData
 * @property {string} title
 * @property {string} headline
 * @property {Finding[]} findings
 * @property {{summary: string, outcome: "kept" | "no verdict" | "broken", findings: Finding[]} | null} budgets
 * @property {string[]} about
 * @property {string[]} warnings
 * @property {HeapError[]} errors
 * @property {boolean} is_diff
 * @property {boolean} is_narrowed
 * @property {Metric[]} metrics
 * @property {number} metric
 * @property {Test[]} tests
 * @property {Frame[]} frames
 * @property {boolean} lacks_frame_lines
 * @property {[caller: number, frame: number][]} stacks
 * @property {Listing[]} suite For all calls, then for the library's.
 * @property {Place[]} places
 * @property {string[]} names
 * @property {(Omit<Row, "cause"> & {cause?: number})[]} rows
 * @property {number[][]} lists
 * @property {Details[]} details
 * @property {Cause[]} causes
 * @property {Sources} sources
 * @property {Sources} base_sources
 */

/** @type {PageData} */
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

/**
 * @param {{estimated?: number}} owner A test.
 * @param {number} metric
 */
export function isEstimated({ estimated = 0 }, metric) {
  return ((estimated >> metric) & 1) === 1;
}

/**
 * @param {Remark[] | undefined} remarks
 * @param {number} metric
 */
export function sentencesFor(remarks, metric) {
  return (remarks ?? []).filter(([, metrics]) => (metrics >> metric) & 1).map(([sentence]) => sentence);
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
 * What follows a figure of this metric.
 * @param {number} metric
 * @param {number} figure
 */
export function unitOf(metric, figure) {
  return report.metrics[metric].units[Math.abs(figure) === 1 ? 0 : 1];
}
