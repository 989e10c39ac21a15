// Profiles of `--sample`, whose every figure is an estimate.

import assert from "node:assert/strict";

import { command, follow, grouped, scenario, shows, visit } from "./harness.js";

scenario(
  "sampled figures have the margins of the other commands",
  "sampled.html#metric=bytes",
  async (page) => {
    const { sites } = command("sites", "sampled.json", "--metric", "bytes");
    await shows(
      page,
      "#sites summary > .amount",
      sites.map((it) => `~${grouped(it.value)}± ${grouped(it.margin)}`),
    );
    await shows(page, ".title .badge", ["2 sampled"]);
    await page.getByText("margins (±) hold in 95% of runs").waitFor();
    await page
      .locator("#findings")
      .getByText(`~400,000 ± ${grouped(sites[0].margin)} bytes are never freed`)
      .waitFor();

    const { margins } = command("render", "sampled.json", "--test", "server").tests[0];
    await follow(page.locator("tbody").getByRole("link", { name: "server" }));
    await shows(page, "#metric-bytes .tile-figure", [`~402,000± ${grouped(margins.bytes)}`]);
    await shows(page, "#metric-temporary .tile-figure", ["unknown"]);
    await shows(page, ".readout b", ["~402,000 bytes (100%)"]);
    assert.equal(await page.locator(".lifetimes").count(), 0);
  },
);

scenario("no sample is not no allocation", "sampled.html", async (page) => {
  await shows(page, "h1", ["2 tests"]);
  await visit(page, "test=quiet&metric=bytes");
  // 1.96 squared, times the interval.
  await shows(page, "#metric-bytes .tile-figure", ["~0± 3,842"]);
  await shows(page, "#sites .empty", ["None was sampled."]);
  assert.equal(await page.getByText(/No (allocations|bytes)/).count(), 0);
});
