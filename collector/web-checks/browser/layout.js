// Narrow windows and contrast.

import assert from "node:assert/strict";

import { frame, scenario, shows, visit } from "./harness.js";
import { clippedParts, faintTexts } from "./legibility.js";

const VIEWS = {
  "inspected.html": ["metric=unused", "test=serve&by=type", "test=serve&find=copy&site=src/copy.rs:3"],
  "broken.html": ["metric=peak", "test=grows", "test=shrinks&metric=bytes"],
  "growing.html": ["metric=growth"],
  "sampled.html": ["metric=bytes"],
  "uneven.html": ["sort=name", "test=remarks"],
};

for (const [file, fragments] of Object.entries(VIEWS)) {
  scenario(`${file} is legible at any width, in light and dark`, file, async (page) => {
    for (const fragment of fragments) {
      await visit(page, fragment);
      // A zoom dims the frames above it.
      if (await page.locator(".frame").count()) await page.locator(".frame").last().click();
      for (const colorScheme of ["light", "dark"]) {
        await page.emulateMedia({ colorScheme });
        assert.deepEqual(await page.evaluate(faintTexts), [], `${fragment} in ${colorScheme}`);
      }
      for (const width of [420, 640, 960, 1280]) {
        await page.setViewportSize({ width, height: 768 });
        assert.deepEqual(await page.evaluate(clippedParts), [], `${fragment} at ${width}`);
      }
    }
  });
}

scenario(
  "the legend keeps clear of the frame's figure and name",
  "broken.html#test=shrinks",
  async (page) => {
    await frame(page, "demo::parse").click();
    for (const width of [640, 960, 1280]) {
      await page.setViewportSize({ width, height: 768 });
      const legend = await page.locator(".flame-foot .legend").boundingBox();
      for (const part of await page.locator(".readout > :not(.muted)").all()) {
        const { x, y, width, height } = await part.boundingBox();
        assert.ok(width > 50 && (x + width <= legend.x || y + height <= legend.y));
      }
    }
  },
);

scenario("tabbing through a narrow table keeps the names in sight", "uneven.html", async (page) => {
  await page.setViewportSize({ width: 420, height: 768 });
  await page.locator("#sort-test").focus();
  for (let stop = 0; stop < 6; stop++) {
    await page.keyboard.press("Tab");
    assert.equal(await page.evaluate("document.getElementById('tests').scrollLeft"), 0);
  }
});

scenario("labels are redrawn on resize", "uneven.html#test=uneven&metric=bytes", async (page) => {
  const label = ".frame[aria-label^='<demo::lexer'] .name";
  await page.setViewportSize({ width: 1600, height: 768 });
  await shows(page, label, ["<demo::lexer::Lexer as core::iter::Iterator>::next"]);
  await frame(page, "demo::main").focus();
  await page.setViewportSize({ width: 800, height: 768 });
  await shows(page, label, ["<Lexer as Iterator>::next"]);
  await shows(page, ".frame:focus .name", ["demo::main"]);
});
