// Narrow windows and contrast.

import assert from "node:assert/strict";

import { frame, resize, scenario, shows, visit } from "./harness.js";
import { clippedParts, faintTexts, legibleReadout } from "./legibility.js";

const VIEWS = {
  "inspected.html": ["metric=unused", "test=serve&by=type", "test=serve&find=copy&site=src/copy.rs:3"],
  "broken.html": ["metric=peak", "test=grows", "test=shrinks&metric=bytes"],
  "suite.html": ["by=call", "by=once", "test=maps&metric=peak", "test=holds&site=src/index.rs:20"],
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
        await resize(page, width);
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
    const expected = await page.locator(".readout > :not(.muted)").allTextContents();
    assert.equal(expected[1], "demo::parse");
    for (const width of [640, 960, 1280]) {
      await resize(page, width);
      assert.deepEqual(await page.evaluate(legibleReadout), expected, `at ${width}`);
    }
  },
);

scenario("tabbing through a narrow table keeps the names in sight", "uneven.html", async (page) => {
  await resize(page, 420);
  await page.locator("#sort-test").focus();
  for (let stop = 0; stop < 6; stop++) {
    await page.keyboard.press("Tab");
    assert.equal(await page.evaluate("document.getElementById('tests').scrollLeft"), 0);
  }
});

scenario("labels are redrawn on resize", "uneven.html#test=uneven&metric=bytes", async (page) => {
  const label = ".frame[aria-label^='<demo::lexer'] .name";
  await resize(page, 1600);
  await shows(page, label, ["<demo::lexer::Lexer as core::iter::Iterator>::next"]);
  await frame(page, "demo::main").focus();
  await resize(page, 800);
  await shows(page, label, ["<Lexer as Iterator>::next"]);
  await shows(page, ".frame:focus .name", ["demo::main"]);
});
