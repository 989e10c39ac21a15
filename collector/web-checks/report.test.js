// Drives the reports in headless Chromium. `cargo test --test cli html` writes them, from the
// profiles in tests/cli/html/profiles.rs, and runs this file.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const { CHROMIUM, REPORTS, AWKWARD } = process.env;
const browser = await chromium.launch({
  executablePath: CHROMIUM,
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

/** Runs `steps` on a report opened from disk. Any console message or request fails the test. */
function scenario(title, address, steps) {
  test(title, async () => {
    const [file, fragment = ""] = address.split("#");
    const url = pathToFileURL(`${REPORTS}/${file}`).href;
    const page = await browser.newPage({ viewport: { width: 1366, height: 768 } });
    const problems = [];
    page.on("console", (message) => problems.push(message.text()));
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("request", (request) => request.url().split("#")[0] === url || problems.push(request.url()));
    try {
      await page.goto(`${url}#${fragment}`);
      await steps(page);
    } finally {
      await page.close();
      assert.deepEqual(problems, []);
    }
  });
}

/** Waits until the elements have these texts, in this order. */
async function shows(page, selector, expected) {
  const deadline = Date.now() + 20_000;
  const texts = () => page.locator(selector).allTextContents();
  while (JSON.stringify(await texts()) !== JSON.stringify(expected) && Date.now() < deadline) {
    await page.waitForTimeout(20);
  }
  assert.deepEqual(await texts(), expected);
}

const frame = (page, name) => page.locator(".frame").and(page.getByLabel(`${name}, `));

async function assertWidth(page, name, share) {
  const [box, whole] = [await frame(page, name).boundingBox(), await page.locator(".frames").boundingBox()];
  assert.ok(Math.abs(box.width / whole.width - share) < 0.005, `${name} is ${box.width} of ${whole.width}`);
}

scenario("search, follow a link, zoom, switch metric, and share the address", "head.html", async (page) => {
  await shows(page, "tbody tr:nth-child(-n+2) a", ["parse_large", "parse_small"]);
  await shows(page, "#sites .site:first-child .amount", ["940"]);
  await page.getByLabel("Search tests").fill("LARGE parse");
  await shows(page, "tbody tr > *", ["parse_large", "1,000", "4,000", "3,000", "64"]);
  await page.getByRole("link", { name: "parse_large" }).click();

  await assertWidth(page, "demo::parse", 0.9);
  await frame(page, "demo::index").click();
  await assertWidth(page, "demo::index", 1);
  assert.equal(await frame(page, "demo::parse").count(), 0);
  await page.locator("#metric-bytes").click();
  await shows(page, "#flamegraph h2", ["Flamegraph of bytes"]);
  await page.getByLabel("Find a frame").fill("push");
  await shows(page, "#flamegraph output", ["Matched: 3,000 bytes (75%)"]);

  await page.reload();
  await shows(page, ".readout b", ["3,000 bytes (75%)"]);
  await assertWidth(page, "demo::index", 1);
  await page.getByRole("button", { name: "Reset zoom" }).click();
  await assertWidth(page, "demo::index", 0.75);
  await page.goBack();
  await shows(page, ".readout b", ["3,000 bytes (75%)"]);
  await page.getByRole("link", { name: "Bottom up" }).click();
  await shows(page, '.frame[style*="--row:1;"] .name', ["Vec::push", "String::clone"]);
});

scenario("tests sort by any column", "head.html#search=parse", async (page) => {
  await page.locator("#sort-calls").click();
  await shows(page, "tbody a", ["parse_small", "parse_large"]);
  await page.locator("#sort-test").click();
  await shows(page, "tbody a", ["parse_large", "parse_small"]);
  await page.locator("#sort-bytes").click();
  await shows(page, "tbody a", ["parse_small", "parse_large"]);
});

scenario("a call site leads to its tests, source, sizes, lifetimes and chain", "head.html", async (page) => {
  await page.getByText("src/index.rs:20").click();
  await page.locator(".uses").getByRole("link", { name: "parse_large" }).click();
  await shows(page, ".linked .source code", ["for key in keys {", "    all.push(key);", "}"]);
  await shows(page, ".linked .blamed .number", ["20"]);
  await shows(page, ".linked dd:not(:first-of-type)", [
    "32 to 2,048 bytes",
    "freed at once5 blocks10–99 operations87 blocksnever freed2 blocks",
    "one block grew 6 times, to 2,048 bytes",
  ]);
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
  await page.getByRole("link", { name: "1 incomplete" }).click();
  await shows(page, "tbody td", ["3", "unknown", "unknown", "unknown"]);
  await page.getByRole("link", { name: "lossy" }).click();
  await page.locator("#metric-peak").click();
  await page.locator("#flamegraph").getByText("Unknown").waitFor();
  await page.getByText("2 events with a cut stack").waitFor();
  await page.goto(page.url().replace(/#.*/, "#test=gone&metric=none&zoom=1"));
  await page.getByText("no test named gone").waitFor();
});

for (const file of ["head.html", "diff.html"]) {
  scenario(`awkward names show as typed in ${file}`, file, async (page) => {
    await page.getByLabel("Search tests").fill("</script>");
    await shows(page, "tbody a", [AWKWARD]);
    await page.locator("tbody a").click();
    await shows(page, "h1", [AWKWARD]);
    await page.reload();
    await shows(page, ".frame .name", [AWKWARD, AWKWARD]);
    await shows(page, "#sites .location", [`${AWKWARD}:1`]);
    await shows(page, "#sites .source code", [AWKWARD]);
  });
}

scenario("a diff opens on the largest change and its line", "diff.html", async (page) => {
  await shows(page, "h1", ["2 of 4 compared tests changed"]);
  await shows(page, "tbody tr:first-child > :nth-child(-n+2) > *", ["parse_large", "+600", "400 → 1,000"]);
  await shows(page, "#causes .site:first-child .location", ["src/parser.rs:88"]);
  await page.locator("tbody").getByRole("link", { name: "parse_large" }).click();
  await shows(page, ".frame.grew .name", ["parse_large", "demo::run", "demo::parse", "String::clone"]);
  // The head has no such stack, and it still shows.
  await frame(page, "demo::legacy").click();
  await shows(page, ".readout b", ["100 → 0 calls (−100)"]);
});

scenario("a very deep stack can be explored", "deep.html", async (page) => {
  await page.getByText("frames are hidden").waitFor();
  await page.getByLabel("Find a frame").fill("bottom");
  await shows(page, "#flamegraph output", ["Matched: 1 call (100%)"]);
  await page.locator(".frame").last().click();
  await shows(page, ".ancestor .name", ["deep", ...Array(5).fill("demo::recurse")]);
});

scenario("what a large page leaves out is counted, and said", "wide.html#test=wide", async (page) => {
  await page.getByText("light stacks end early").waitFor();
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
