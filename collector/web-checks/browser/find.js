// Finding and reaching frames.

import assert from "node:assert/strict";

import { assertWidth, follow, frame, scenario, shows } from "./harness.js";

const UNEVEN = "uneven.html#test=uneven&metric=bytes";

async function finds(page, text, result) {
  await page.getByLabel("Find a frame").fill(text);
  await shows(page, "#flamegraph output", [result]);
}

scenario("a line matches its own stacks, not its whole frame", UNEVEN, async (page) => {
  // This must match neither line 12 of that file nor line 1 of zlib.rs.
  await finds(page, "lib.rs:1", "Matched: 24 bytes (<0.1%)");
  await shows(page, ".frame.match .name", ["demo::main"]);
  // This line is on its stack twice, and must count once.
  await finds(page, "src/lib.rs:12", "Matched: 20,000,000 bytes (66.7%)");
  await finds(page, "zlib.rs", "Matched: 8 bytes (<0.1%)");
  await follow(page.getByRole("link", { name: "Bottom up" }));
  await finds(page, "src/lib.rs:1", "Matched: 24 bytes (<0.1%)");
});

scenario("a search takes labels as drawn, and keeps to the zoom", UNEVEN, async (page) => {
  await finds(page, "<Lexer as Iterator>::next", "Matched: 10,000,000 bytes (33.3%)");
  await finds(page, " files::load ", "Matched: 20,000,000 bytes (66.7%)");
  await finds(page, "uneven", "Matched: 30,000,032 bytes (100%)");
  await finds(page, "push", "Matched: 30,000,024 bytes (>99.9%)");
  await frame(page, "demo::input::files::load").click();
  await shows(page, "#flamegraph output", ["Matched: 20,000,000 bytes (100% of the zoomed frame)"]);
  await finds(page, "lexer", "No match in the zoomed frame");
});

scenario("a diff's graph is searched by file and line", "broken.html#test=grows", async (page) => {
  await finds(page, "long.rs", "Matched: 100 → 700 calls (+600)");
  // The line has moved, so its number says nothing about the base.
  const result = "Matched: 700 calls in the head; 0 in the base, where that number may be another line";
  await finds(page, "src/long.rs:3", result);
  await assertWidth(page, "demo::parse", 1);
});

scenario("a frame of a millionth of its caller can be reached", UNEVEN, async (page) => {
  assert.equal(await frame(page, "demo::tinier").count(), 0);
  await page.getByText("3 frames are too narrow").click();
  await shows(page, ".undrawn li button", ["Vec::push", "demo::tiny", "demo::tinier"]);
  await page.getByLabel("Find a frame").fill("tinier");
  await shows(page, ".undrawn li button", ["demo::tinier"]);
  await page.locator(".undrawn li button").press("Enter");
  await assertWidth(page, "demo::tinier", 1);
  await shows(page, ".readout b", ["2 bytes (<0.1%)"]);
});
