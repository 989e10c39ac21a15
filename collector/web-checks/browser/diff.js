// A change with every kind of test, and its budgets.

import assert from "node:assert/strict";

import { follow, scenario, shows, visit } from "./harness.js";

scenario("a diff says what changed, and where", "broken.html", async (page) => {
  await shows(page, "h1", ["3 of 5 tests changed, 3 more not compared"]);
  const badges = [
    "3 changed",
    "1 over budget",
    "1 failed",
    "1 unstable",
    "1 added",
    "1 removed",
    "1 unchanged",
  ];
  await shows(page, ".title .badge", badges);
  await page.locator("#findings").getByText("Library: 592 more calls").waitFor();
  await page.locator("#findings").getByText("2 tests: +602 calls").waitFor();
  await shows(page, "#causes .site:first-child .type", ["Vec<Token>"]);
  await follow(page.locator("#findings li", { hasText: "2 tests: +602 calls" }).locator("a"));
  await shows(page, "h1", ["grows"]);
  await shows(page, "#causes .linked .blamed .number", ["3"]);
});

scenario("a diff gives its verdict on the budgets", "broken.html", async (page) => {
  const breach = "grows: +600 calls (allowed growth 10), at src/long.rs:3.";
  await shows(page, "#budgets .panel-head span", [
    "broken",
    "1 test over budget; 1 test with a budget failed",
  ]);
  await shows(page, "#budgets p", [breach, "breaks: not judged: failed."]);
  await follow(page.locator("#budgets a").first());
  await shows(page, "#budgets p", [breach]);
  await visit(page, "test=same");
  assert.equal(await page.locator("#budgets").count(), 0);
});

scenario("a diff says that its budgets are kept", "kept.html", async (page) => {
  await shows(page, "#budgets .panel-head span", ["kept", "1 test within budget"]);
});

scenario("a diff's table is sorted by what its column shows", "broken.html#metric=peak", async (page) => {
  await shows(page, "tbody .group th, tbody a", [
    ...["Not compared: failed", "breaks"],
    ...["Changed in peak, by the size of the change", "shrinks", "grows"],
    ...["Not compared: added", "new", "Not compared: removed", "old"],
    ...["No change in peak, by the total", "same", "same_peak", "random"],
  ]);
  await follow(page.locator("#sort-peak"));
  await shows(page, "#tests h2", ["Smallest changes"]);
  await shows(page, "tbody tr:nth-child(-n+5) a", ["breaks", "grows", "shrinks"]);
});

scenario("a test of one side says which", "broken.html#test=old", async (page) => {
  await page.getByText("These are the figures of the base alone.").waitFor();
  await shows(page, "#metric-calls .tile-figure", ["3"]);
  await visit(page, "test=random");
  await page.locator("#remarks").getByText("unstable, 2 runs").waitFor();
});
