// The lists, the graph and the keys.

import assert from "node:assert/strict";

import { AWKWARD, assertWidth, follow, frame, redrawn, scenario, shows, visit } from "./harness.js";

scenario("search, follow a link, zoom, switch metric, and share the address", "head.html", async (page) => {
  await shows(page, "tbody tr:nth-child(-n+2) a", ["parse_large", "parse_small"]);
  await shows(page, "#sites .site:first-child .amount", ["940"]);
  await page.getByLabel("Search tests").fill("LARGE parse");
  await shows(page, "tbody tr > *", ["parse_large", "1,000", "4,000", "3,000", "64"]);
  await follow(page.getByRole("link", { name: "parse_large" }));

  await assertWidth(page, "demo::parse", 0.9);
  await frame(page, "demo::index").click();
  await assertWidth(page, "demo::index", 1);
  assert.equal(await frame(page, "demo::parse").count(), 0);
  await follow(page.locator("#metric-bytes"));
  await shows(page, "#flamegraph h2", ["Flamegraph of bytes"]);
  await page.getByLabel("Find a frame").fill("push");
  await shows(page, "#flamegraph output", ["Matched: 3,000 bytes (100% of the zoomed frame)"]);

  await page.reload();
  await shows(page, ".readout b", ["3,000 bytes (75%)"]);
  await assertWidth(page, "demo::index", 1);
  await page.getByRole("button", { name: "Reset zoom" }).click();
  await assertWidth(page, "demo::index", 0.75);
  await redrawn(page, () => page.goBack());
  await shows(page, ".readout b", ["3,000 bytes (75%)"]);
  await follow(page.getByRole("link", { name: "Bottom up" }));
  await shows(page, '.frame[style*="--row: 1;"] .name', ["Vec::push", "String::clone"]);
});

scenario("tests sort by any column", "head.html#search=parse", async (page) => {
  await follow(page.locator("#sort-calls"));
  await shows(page, "tbody a", ["parse_small", "parse_large"]);
  await follow(page.locator("#sort-test"));
  await shows(page, "tbody a", ["parse_large", "parse_small"]);
  await follow(page.locator("#sort-bytes"));
  await shows(page, "tbody a", ["parse_small", "parse_large"]);
});

scenario("a call site leads to its tests, source, sizes, lifetimes and chain", "head.html", async (page) => {
  await page.locator("#sites").getByText("src/index.rs:20").click();
  await follow(page.locator(".uses").getByRole("link", { name: "parse_large" }));
  await shows(page, ".linked .source code", ["for key in keys {", "    all.push(key);", "}"]);
  await shows(page, ".linked .blamed .number", ["20"]);
  await shows(page, ".linked dd:not(:first-of-type)", [
    "32 to 2,048 bytes",
    "freed at once5 blocks10–99 operations87 blocksnever freed2 blocks",
  ]);
  await shows(page, ".linked .remarks", ["grew 6 times to 2,048 bytes · 2 of 94 never freed"]);
  await shows(page, ".peak-label", ["peak 3,000 bytes"]);
});

scenario("the keyboard is enough", "head.html", async (page) => {
  await page.keyboard.press("/");
  await page.keyboard.type("large\n");
  await shows(page, "h1:focus", ["parse_large"]);
  for (let stops = 0; stops < 20 && (await page.locator(".frame:focus").count()) === 0; stops++) {
    await page.keyboard.press("Tab");
  }
  for (const key of ["ArrowDown", "ArrowDown", "ArrowRight", "Enter"]) await page.keyboard.press(key);
  await assertWidth(page, "demo::index", 1);
  await page.keyboard.press("Escape");
  await assertWidth(page, "demo::index", 0.1);
  await page.locator("#back").press("Enter");
  await shows(page, "tbody a:focus", ["parse_large"]);
});

scenario("doubts are plain, and unknown is not zero", "head.html", async (page) => {
  await shows(page, ".warnings li", ["incomplete: 7 events lost"]);
  await shows(page, ".title .badge", [
    "1 failed",
    "1 incomplete",
    "1 with cut stacks",
    "1 unstable",
    "1 ignored",
  ]);
  await follow(page.getByRole("link", { name: "1 incomplete" }));
  await shows(page, "tbody td", ["3", "unknown", "unknown", "unknown"]);
  await follow(page.getByRole("link", { name: "lossy" }));
  await follow(page.locator("#metric-peak"));
  await page.locator("#flamegraph").getByText("Unknown").waitFor();
  await page.getByText("2 events with a cut stack").waitFor();
  await visit(page, "test=gone&metric=none&zoom=1");
  await page.getByText("no test named gone").waitFor();
});

for (const file of ["head.html", "diff.html"]) {
  scenario(`awkward names show as typed in ${file}`, file, async (page) => {
    await page.getByLabel("Search tests").fill("</script>");
    await shows(page, "tbody a", [AWKWARD]);
    await follow(page.locator("tbody a"));
    await shows(page, "h1", [AWKWARD]);
    await page.reload();
    await shows(page, ".frame .name", [AWKWARD, AWKWARD]);
    await shows(page, "#sites .location", [`${AWKWARD}:1`]);
    await shows(page, "#sites .source code", [AWKWARD]);
  });
}

scenario("a diff opens on the largest change and its line", "diff.html", async (page) => {
  await shows(page, "h1", ["2 of 4 tests changed, 3 more not compared"]);
  await shows(page, "tbody tr:nth-child(4) > :nth-child(-n+2) > *", ["parse_large", "+600", "400 → 1,000"]);
  await shows(page, "#causes .site:first-child .location", ["src/parser.rs:88"]);
  await follow(page.locator("tbody").getByRole("link", { name: "parse_large" }));
  await shows(page, ".frame.grew .name", ["parse_large", "demo::run", "demo::parse", "String::clone"]);
  // The head has no such stack, and it still shows.
  await frame(page, "demo::legacy").click();
  await shows(page, ".readout b", ["100 → 0 calls (−100)"]);
});

scenario("a very deep stack can be explored", "deep.html", async (page) => {
  await page.getByText("too narrow or deep").waitFor();
  await page.getByLabel("Find a frame").fill("bottom");
  await shows(page, "#flamegraph output", ["Matched: 1 call (100%)"]);
  await page.locator(".frame").last().click();
  await shows(page, ".ancestor .name", ["deep", ...Array(5).fill("demo::recurse")]);
});

scenario("what a large page leaves out is counted, and said", "wide.html#test=wide", async (page) => {
  await page.getByText("light stacks end in a").waitFor();
  await page.getByText("call sites are summed under (smaller call sites)").waitFor();
  await assertWidth(page, "demo::heavy", 0.75);
  await assertWidth(page, "(smaller stacks)", 0.25);
  await page.getByLabel("Find a frame").fill("light");
  await shows(page, "#flamegraph output", ["No match outside (smaller stacks)"]);
  await page.locator(".site:nth-child(2)").getByText("(smaller call sites)").first().click();
});

scenario("it follows the colour scheme and fits the screen", "head.html#test=parse_large", async (page) => {
  const luminance = async (colorScheme) => {
    await page.emulateMedia({ colorScheme });
    return page.evaluate("parseInt(getComputedStyle(document.documentElement).backgroundColor.slice(4))");
  };
  assert.ok((await luminance("light")) > 200 && (await luminance("dark")) < 50);
  assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"));
});
