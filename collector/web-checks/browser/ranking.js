// The page lists the same rows as `alloc-flame sites`, in the same order.

import assert from "node:assert/strict";

import { command, grouped, scenario, shows, visit } from "./harness.js";

/** Runs in the page. Each row is its figure, its margin, its call site or type, and its regions. */
function drawnRows(summaries) {
  const parts = (summary) => summary.querySelectorAll(".amount, .location, .call, :scope > .type, .badge");
  return summaries.map((summary) => [...parts(summary)].map((part) => part.textContent));
}

/** The same for a row of `sites --format json`. */
function expectedRow(site, by, hasMargin) {
  const margin = site.margin !== null && hasMargin ? `± ${grouped(site.margin)}` : "";
  const amount = `${site.estimated ? "~" : ""}${grouped(site.value)}${margin}`;
  if (by === "type") return [amount, site.type ?? "(unknown type)"];
  const [first, ...others] = site.regions;
  const partly = others.length > 0 || first?.value < site.value ? "partly in " : "";
  const regions = first && `${partly}region ${first.name}${others.length > 0 ? ` +${others.length}` : ""}`;
  return [amount, site.file ? `${site.file}:${site.line}` : site.function, site.call, regions].filter(
    Boolean,
  );
}

/** Opens one view of the page, compares it with `sites`, and returns the rows of `sites`. */
async function assertSameRows(page, profile, route, flags = []) {
  const { metric, scope = "all", by = "line", test, search } = route;
  const tests = test ?? (search && `*${search}*`);
  const options = ["--metric", metric, "--scope", scope, ...(by === "type" ? ["--by", by] : [])];
  const { sites } = command("sites", profile, ...options, ...flags, ...(tests ? ["--test", tests] : []));
  await visit(page, new URLSearchParams({ scope, ...route }).toString());
  const rows = await page.locator("#sites .site > summary").evaluateAll(drawnRows);
  const expected = sites.map((site) => expectedRow(site, by, !search));
  assert.ok(expected.length > 0);
  assert.deepEqual(rows, expected, JSON.stringify(route));
  return sites;
}

/** Every view with one of `metrics`: in both scopes, by line and by type, for each choice of tests. */
function views(metrics, choices) {
  const groupings = ["all", "library"].flatMap((scope) => ["line", "type"].map((by) => ({ scope, by })));
  return metrics.flatMap((metric) =>
    groupings.flatMap((grouping) => choices.map((tests) => ({ metric, ...grouping, ...tests }))),
  );
}

scenario("the page ranks as `sites` does, by the metrics of --inspect", "inspected.html", async (page) => {
  for (const route of views(["calls", "unused", "unreachable", "lag", "drag", "void"], [{}])) {
    await assertSameRows(page, "inspected.json", route);
  }
});

scenario("the page ranks as `sites` does, with regions and generic code", "mixed.html", async (page) => {
  for (const route of views(["calls", "bytes", "peak", "leaked"], [{}, { test: "get_one" }])) {
    await assertSameRows(page, "mixed.json", route);
  }
  // One line of a generic function, in two regions and outside both, is one row.
  const [first] = await assertSameRows(page, "mixed.json", { metric: "calls", test: "get_one" });
  assert.deepEqual([first.line, first.value], [7, 10 + 20 + 40]);
  await shows(page, "[open] [aria-label=Regions] li > *", ["20", "put", "10", "get"]);
});

scenario("a search leaves the rows of `sites --test`", "mixed.html", async (page) => {
  for (const route of views(["calls", "bytes", "peak"], [{ search: "get_" }, { search: "put_" }])) {
    await assertSameRows(page, "mixed.json", route);
  }
});

scenario("the page ranks regions as `sites --regions-only` does", "regions.html", async (page) => {
  for (const route of views(["calls", "peak"], [{}, { test: "get_one" }]).filter(({ by }) => by === "line")) {
    await assertSameRows(page, "mixed.json", route, ["--regions-only"]);
  }
});

scenario("the page ranks sampled growth as `sites` does", "sampled-growth.html", async (page) => {
  for (const route of views(["growth", "live", "bytes"], [{}, { test: "first" }])) {
    await assertSameRows(page, "sampled-growth.json", route);
  }
  // The cache seems to gain most, but only the leak's gain is more than its margin.
  const sites = await assertSameRows(page, "sampled-growth.json", { metric: "growth" });
  const expected = [
    ["demo::leak", 20_000],
    ["demo::cache", 40_000],
    ["tests::setup", 0],
    ["demo::queue", -6000],
  ];
  assert.deepEqual(
    sites.map((site) => [site.function, site.value]),
    expected,
  );
});
