// Numbers and names as people read them.

const GROUPED = new Intl.NumberFormat("en-US");

/** @param {number | null} value */
export function grouped(value, isEstimate = false) {
  return value === null ? "unknown" : `${isEstimate ? "~" : ""}${GROUPED.format(value)}`;
}

/** @param {number | null} value */
export function signed(value, isEstimate = false) {
  return value ? `${value > 0 ? "+" : "−"}${grouped(Math.abs(value), isEstimate)}` : grouped(value);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * `1500` as `1.5 kB`, as in the other reports.
 * @param {number} bytes
 */
export function decimalSize(bytes) {
  const power = Math.min(4, Math.floor((String(bytes).length - 1) / 3));
  return power === 0 ? `${bytes} B` : `${(bytes / 1000 ** power).toFixed(1)} ${"kMGT"[power - 1]}B`;
}

/**
 * Up to six round values from 0, the last of which is at least `highest`.
 * @param {number} highest
 */
export function ticksTo(highest) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(highest / 5)));
  const step = power * ([1, 2, 5].find((factor) => 5 * factor * power >= highest) ?? 10);
  return Array.from({ length: Math.ceil(highest / step) + 1 }, (_, count) => count * step);
}

/**
 * Never rounds a part to nothing or to the whole.
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = (100 * part) / whole;
  if (part > 0 && share < 0.1) return "<0.1%";
  return part < whole && share > 99.9 ? ">99.9%" : `${Number(share.toFixed(1))}%`;
}

/**
 * `100 → 1,300`, with `100–120` for a side that varies.
 * @param {number[]} ranges
 */
export function beforeAndAfter([baseLow, baseHigh, headLow, headHigh]) {
  /** @type {(low: number, high: number) => string} */
  const range = (low, high) => (low === high ? grouped(low) : `${grouped(low)}–${grouped(high)}`);
  const [base, head] = [range(baseLow, baseHigh), range(headLow, headHigh)];
  return base === head ? head : `${base} → ${head}`;
}

/**
 * `demo::parse::Parser::next` as `Parser::next`.
 * @param {string} name
 */
export function withoutModules(name) {
  return name.replace(/\b(?:[a-z_]\w*::)+(?=\w|<impl )/g, "");
}
