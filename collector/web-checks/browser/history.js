// Memory over wall-clock time.

import assert from "node:assert/strict";

import { command, follow, scenario, shows } from "./harness.js";

scenario("a slow leak comes before a large cache", "growing.html", async (page) => {
  await shows(page, "#findings li:nth-child(-n+2) p", [
    "One line gains 10,000 bytes of Session a second between 4.0s and 8.0s: steady growth; 80.0 kB live; most over 6.0s old.",
    "One line holds 8,000,000 bytes of Page at 8.0s: a plateau; 8.0 MB live; most over 6.0s old.",
  ]);
  await shows(page, ".tracks .location", ["src/index.rs:20", "src/cache.rs:12", "src/queue.rs:2"]);
  await shows(page, ".tracks .amount", ["+10.0 kB/s", "0 B/s", "-30.0 kB/s"]);
  await page
    .locator("#history")
    .getByText("20.0 MB resident: 8.1 MB live, 9.0 MB kept by the allocator")
    .waitFor();
  await follow(page.locator(".tracks a").first());
  await shows(page, ".linked > summary > .amount", ["80,000"]);
});

scenario("the chart is to scale, and can be read at each moment", "growing.html", async (page) => {
  await shows(page, ".y-axis > *", ["20 MB", "15 MB", "10 MB", "5 MB", "0 B"]);
  // The most that was live is 8,230,000 bytes, at 2 s.
  const height = await page.locator(".history-plot .rest").evaluate((area) => area.getBBox().height);
  assert.ok(Math.abs(height - (100 * 8.23) / 20) < 0.01);
  await shows(page, ".reading", ["At 8.0s: 8.1 MB live, 20.0 MB resident"]);
  const plot = await page.locator(".history-plot").boundingBox();
  await page.mouse.move(plot.x + plot.width / 4, plot.y + 50);
  await shows(page, ".reading", ["At 2.0s: 8.2 MB live, 20.0 MB resident"]);
  await page.getByLabel("Moment").press("ArrowRight");
  await shows(page, ".reading", ["At 3.0s: 8.2 MB live, resident unknown"]);
  assert.equal((await page.locator(".resident").getAttribute("d")).split("M").length - 1, 2);
});

scenario("growth is net, as in `sites`", "growing.html#metric=growth", async (page) => {
  const rates = command("sites", "growing.json", "--metric", "growth").sites.map((site) => site.value);
  assert.deepEqual(rates, [10_000, 0, -30_000]);
  await shows(page, "#sites summary > .amount", ["10,000", "0", "-30,000"]);
  await shows(page, "#metric-growth .tile-figure", ["-20,000"]);
  await page.getByText("Only the stacks that grow are drawn").waitFor();
  await page.locator("#sites").getByText("shrinking").waitFor();
});
