// The way from the first screen to a line of source. It runs in Firefox too.

import assert from "node:assert/strict";

import { assertWidth, command, follow, frame, grouped, scenario, shows } from "./harness.js";

scenario("from the advice to its line, the graph, and back", "suite.html", async (page) => {
  const { advice, saves } = command("advise", "suite.json");
  assert.equal(await page.locator(".panel").first().getAttribute("id"), "advice");
  await page
    .locator("#advice > .empty")
    .getByText(`saves ${grouped(saves.calls)} calls`)
    .waitFor();
  await shows(
    page,
    "#advice .badge",
    advice.map(({ kind }) => kind),
  );
  await page
    .locator("#advice .saves")
    .first()
    .getByText(`${grouped(advice[0].saves.calls)} calls`)
    .waitFor();
  await page.locator("#advice .code").getByText("CompactString", { exact: true }).waitFor();
  await shows(page, "#scope-library[aria-current]", ["Library"]);

  await follow(page.locator("#advice").getByRole("link", { name: "src/long.rs:3" }));
  await shows(page, "h1", ["parse_a"]);
  await shows(page, ".linked .blamed .number", ["3"]);
  await frame(page, "demo::word").click();
  await assertWidth(page, "demo::word", 1);
  await follow(page.locator("#back"));
  await page.getByLabel("Search tests").fill("parse_b");
  await shows(page, "tbody a", ["parse_b"]);
});

scenario("from a broken budget to the line that broke it", "broken.html", async (page) => {
  await follow(page.locator("#budgets a").first());
  await shows(page, "h1", ["grows"]);
  await shows(page, "#causes .linked .blamed .number", ["3"]);
});
