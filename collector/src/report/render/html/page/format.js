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
 * `1536` as `1.5 KiB`.
 * @param {number} bytes
 */
export function roundedSize(bytes) {
  const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  const unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power];
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${unit}`;
}

/**
 * `1500` as `1.5 kB`, as the sentences about growth have it.
 * @param {number} bytes
 */
export function decimalSize(bytes) {
  const power = Math.min(4, Math.floor((String(bytes).length - 1) / 3));
  return power === 0 ? `${bytes} B` : `${(bytes / 1000 ** power).toFixed(1)} ${"kMGT"[power - 1]}B`;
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
