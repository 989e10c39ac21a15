// Measurements that run inside the page.

/* global document, getComputedStyle, NodeFilter */

/** The texts whose contrast with what lies behind them is under WCAG's 4.5 to 1. */
export function faintTexts() {
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const [colour, alpha] of layers) {
      Object.assign(canvas, { fillStyle: colour, globalAlpha: alpha });
      canvas.fillRect(0, 0, 1, 1);
    }
    const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => linear(byte / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const faint = [];
  const texts = document.createTreeWalker(document.querySelector("#page"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const { parentElement: owner, data } = texts.currentNode;
    if (!data.trim() || !owner.checkVisibility()) continue;
    const styles = [];
    for (let at = owner; at; at = at.parentElement) styles.unshift(getComputedStyle(at));
    let opacity = 1;
    const behind = styles.flatMap((style) => {
      opacity *= style.opacity;
      const firstStop = style.backgroundImage.match(/(rgb|oklab)\([^)]*\)/)?.[0];
      return [[firstStop ?? style.backgroundColor, opacity]];
    });
    const ink = styles.at(-1)[owner.ownerSVGElement ? "fill" : "color"];
    const [dark, light] = [luminance(behind), luminance([...behind, [ink, opacity]])].sort((a, b) => a - b);
    const ratio = (light + 0.05) / (dark + 0.05);
    if (ratio < 4.5) faint.push(`${data}: ${ratio.toFixed(2)}`);
  }
  return faint;
}

/** The parts that are wider than their room, and so are cut or scroll sideways. */
export function clippedParts() {
  const parts = "html, .panel, .source, .preview, .tiles > *, .readout, .readout > :not(.muted)";
  const clipped = [...document.querySelectorAll(parts)].filter((it) => it.scrollWidth > it.clientWidth + 1);
  return clipped.map((it) => `${it.id || it.className}: ${it.textContent.slice(0, 40)}`);
}

/** The frame's figure and name, each if it has room and lies beside or above the legend. */
export function legibleReadout() {
  const legend = document.querySelector(".flame-foot .legend").getBoundingClientRect();
  const isClear = ({ width, right, bottom }) => width > 50 && (right <= legend.left || bottom <= legend.top);
  const parts = [...document.querySelectorAll(".readout > :not(.muted)")];
  return parts.filter((it) => isClear(it.getBoundingClientRect())).map((it) => it.textContent);
}
