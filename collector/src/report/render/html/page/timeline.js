// Live bytes over a test's life.

import { div, el, shape, span } from "./dom.js";
import { counted, decimalSize, grouped, ticksTo } from "./format.js";
import { isNarrowed } from "./scope.js";
import { legendKey, panel } from "./widgets.js";

const CHART = { width: 440, height: 200, left: 62, right: 428, top: 24, bottom: 176 };

/** @param {Data.TimelineData} timeline */
function peakOf(timeline) {
  return timeline.live_bytes.reduce((peak, bytes) => Math.max(peak, bytes), 0);
}

/**
 * @param {Data.TimelineData} head
 * @param {Data.TimelineData | null} base
 */
function chart(head, base) {
  const { left, right, top, bottom } = CHART;
  const peak = peakOf(head);
  const highest = Math.max(1, peak, base ? peakOf(base) : 0);
  const operations = Math.max(1, head.operations, base?.operations ?? 0);
  const x = (/** @type {number} */ operation) => left + ((right - left) * operation) / operations;
  const y = (/** @type {number} */ bytes) => bottom - ((bottom - top) * bytes) / highest;
  const outline = (/** @type {Data.TimelineData} */ { live_bytes: points, step, operations: end }) =>
    `M${left} ${bottom}${points.map((bytes, index) => `V${y(bytes)}H${x(Math.min(end, (index + 1) * step))}`).join("")}`;

  // A step shows its highest total, so without this a test would seem to end on its last high.
  const ending = (/** @type {number} */ bytes) => `V${y(Math.min(bytes, highest))}`;

  const grid = ticksTo(highest)
    .filter((bytes) => bytes <= highest)
    .flatMap((bytes) => [
      shape("path", { class: "grid", d: `M${left} ${y(bytes)}H${right}` }),
      shape(
        "text",
        { x: left - 6, y: y(bytes) + 4, "text-anchor": "end" },
        decimalSize(bytes).replace(".0", ""),
      ),
    ]);
  const peakX = x(Math.max(0, head.peak_at - 0.5));
  const anchor = peakX < left + 70 ? "start" : peakX > right - 70 ? "end" : "middle";
  const label = `Live bytes peak at ${grouped(peak)}, at operation ${grouped(head.peak_at)}`;
  const image = shape(
    "svg",
    { class: "timeline", viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": label },
    grid,
    shape("path", { class: "area", d: `${outline(head)}V${bottom}Z` }),
    base && shape("path", { class: "line base", d: outline(base) + ending(base.leaked) }),
    shape("path", { class: "line", d: outline(head) + ending(head.leaked) }),
    shape("circle", { class: "peak", cx: peakX, cy: y(peak), r: 4 }),
    shape(
      "text",
      { class: "peak-label", x: peakX, y: top - 9, "text-anchor": anchor },
      `peak ${counted(peak, "byte")}`,
    ),
    shape("text", { x: left, y: bottom + 17 }, "0"),
    shape(
      "text",
      { x: right, y: bottom + 17, "text-anchor": "end" },
      counted(operations, "allocator operation"),
    ),
  );

  const steps = head.step > 1 ? ` Each step is the highest of ${grouped(head.step)}.` : "";
  const atRest = `Peak at operation ${grouped(head.peak_at)}.${steps}`;
  const caption = el("span", {}, atRest);
  image.addEventListener("pointermove", (event) => {
    const bounds = image.getBoundingClientRect();
    const at = ((event.clientX - bounds.left) * CHART.width) / bounds.width;
    const index = Math.floor((((at - left) / (right - left)) * operations) / head.step);
    const bytes = head.live_bytes[index];
    const where = `operation ${grouped(index * head.step + 1)}`;
    const reading = head.step === 1 ? `After ${where}:` : `From ${where}: up to`;
    caption.textContent = bytes === undefined ? atRest : `${reading} ${counted(bytes, "byte")}.`;
  });
  image.addEventListener("pointerleave", () => (caption.textContent = atRest));
  return [image, div("legend", caption, base && legendKey(["dashed", "base"]))];
}

/** @param {Data.Test} test */
export function timelinePanel({ timeline, comparison }) {
  if (!timeline?.live_bytes.length) return null;
  const scope = isNarrowed() && span("muted", "all calls");
  return panel(
    "timeline",
    ["Live bytes over time", scope],
    chart(timeline, comparison?.base_timeline ?? null),
  );
}
