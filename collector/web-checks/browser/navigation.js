// Links, sorting, and the Back button.

import assert from "node:assert/strict";

import { follow, frame, holds, redrawn, resize, scenario, shows, visit } from "./harness.js";

const FILLER = "a_module::with_a_long_name::filler_110";

scenario("Back returns to the place in a long list, with the focus", "uneven.html", async (page) => {
  await page.locator("#tests .show-more").click();
  await page.locator("#sites summary").first().click();
  const link = page.locator("#tests").getByRole("link", { name: FILLER });
  await link.scrollIntoViewIfNeeded();
  const scroll = await page.evaluate("scrollY");
  assert.ok(scroll > 2000);
  for (const goBack of [() => redrawn(page, () => page.goBack()), () => follow(page.locator("#back"))]) {
    await follow(link);
    await shows(page, "h1:focus", [FILLER]);
    await goBack();
    await shows(page, "tbody a:focus", [FILLER]);
    assert.equal(await page.evaluate("scrollY"), scroll);
    assert.equal(await page.locator("#sites [open]").count(), 1);
  }
});

scenario("Back from a zoom stays at the graph", "head.html#test=parse_large", async (page) => {
  await resize(page, 900, 450);
  await page.locator("#sites summary").last().click();
  await page.evaluate("scrollTo(0, 100)");
  await frame(page, "demo::parse").click();
  await shows(page, ".readout b", ["900 calls (90%)"]);
  await redrawn(page, () => page.goBack());
  await frame(page, "demo::index").waitFor();
  assert.equal(await page.evaluate("scrollY"), 100);
  await shows(page, ".frame:focus .name", ["demo::parse"]);
  await redrawn(page, () => page.goForward());
  await holds(page, "document.querySelectorAll('.ancestor').length === 2");
});

scenario("a link to something that is not there says so", "head.html", async (page) => {
  const cause = "it is not in this report, or has nothing in this metric and scope.";
  for (const [fragment, message] of [
    ["test=parse_large&zoom=abc", `The linked frame is not drawn: ${cause}`],
    ["test=parse_large&site=src/gone.rs:1", `The call site src/gone.rs:1 is not listed: ${cause}`],
    ["site=src/gone.rs:1", `The call site src/gone.rs:1 is not listed: ${cause}`],
    ["metric=drag", "This report has no metric named drag."],
    ["scope=library", "This report cannot switch to the library's calls."],
    ["test=parse_large&site=src/index.rs:20"],
  ]) {
    await visit(page, fragment);
    await shows(page, "#missing:visible li", message ? [message] : []);
  }
  await shows(page, ".linked .location", ["src/index.rs:20"]);
});

scenario("the table's title follows its order", "head.html", async (page) => {
  await shows(page, "#tests h2", ["Heaviest tests"]);
  await follow(page.locator("#sort-calls"));
  await shows(page, "#tests h2", ["Lightest tests"]);
  await follow(page.locator("#sort-test"));
  await shows(page, "#tests h2", ["Tests by name"]);
});
