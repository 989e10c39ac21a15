// Mappings, unexplained memory, one-time work, flaky tests and the ranking by call, and links that keep their place.

import assert from "node:assert/strict";

import { command, follow, frame, grouped, holds, scenario, shows, visit } from "./harness.js";

const route = (page) => Object.fromEntries(new URLSearchParams(new URL(page.url()).hash.slice(1)));

scenario("--scope all chooses the scope that a page opens on", "all.html", async (page) => {
  await shows(page, "nav[aria-label=scope] [aria-current]", ["All calls"]);
});

scenario("mapped memory leads to its line", "suite.html", async (page) => {
  await follow(page.getByRole("link", { name: "1 with mapped memory" }));
  await follow(page.locator("tbody").getByRole("link", { name: "maps" }));
  await follow(page.locator("#other-memory").getByRole("link", { name: "200.0 MB" }));
  await shows(page, ".linked .uses li > *", ["200,000,000", "src/map.rs:7"]);
  await shows(page, "#metric-peak .tile-name .muted", ["200.0 MB"]);
  assert.doesNotMatch(await page.locator("main").textContent(), /[KMG]iB/);
});

scenario("unexplained memory and a flaky test are told at once", "suite.html", async (page) => {
  await page.locator("#findings").getByText("wobbles passed in one run and failed in another.").waitFor();
  await page.getByRole("link", { name: "1 flaky" }).waitFor();
  await follow(
    page.locator("#findings li", { hasText: "hides has 64.0 MB of resident memory" }).locator("a"),
  );
  await shows(page, "#other-memory", [
    "Mapped memory at the peak: none · Resident memory that no block explains: 64.0 MB",
  ]);
});

scenario("one-time work counts once, whichever tests are listed", "suite.html", async (page) => {
  await follow(page.getByRole("link", { name: "One-time work" }));
  await shows(page, "#sites summary :is(.amount, .location, .badge)", [
    "40",
    "src/table.rs:2",
    "one-time work",
  ]);
  await page.getByLabel("Search tests").fill("parse_");
  await shows(page, "#tests output", ["2 of 6"]);
  await shows(page, "#sites summary > .amount", ["40"]);
});

scenario("one-time work has only the part of a line that runs once", "once.html#by=once", async (page) => {
  await shows(page, "#sites summary > .amount", ["40", "3"]);
});

scenario("a search keeps the one-time work of every listed test", "statics.html#by=once", async (page) => {
  await page.getByLabel("Search tests").fill("uses_");
  await shows(page, "#tests output", ["2 of 3"]);
  await shows(page, "#sites summary > .amount", ["7"]);
});

scenario("a deep recursion is cut short from the bottom up", "once.html#view=bottom-up", async (page) => {
  await page.locator(".frame").last().click();
  await page.locator(".undrawn summary").click();
  await page.locator(".undrawn li button").click();
  await frame(page, "(outer frames)").waitFor();
});

scenario("the ranking by call is that of `sites`", "suite.html", async (page) => {
  for (const [metric, scope] of [
    ["calls", "library"],
    ["bytes", "all"],
    ["peak", "all"],
  ]) {
    const { sites } = command("sites", "suite.json", "--by", "call", "--metric", metric, "--scope", scope);
    await visit(page, `metric=${metric}&scope=${scope}`);
    await follow(page.getByRole("link", { name: "By call" }));
    const rows = sites.flatMap(({ value, file, line }) => [grouped(value), `${file}:${line}`]);
    await shows(page, "#sites summary :is(.amount, .location)", rows);
  }
  await visit(page, "by=call");
  await shows(page, "#sites .site:first-child :is(.amount, .location)", ["4,100", "src/parse.rs:30"]);
});

scenario(
  "a large report names the command for the lists by call that it lacks",
  "wide.html#by=call",
  async (page) => {
    await shows(page, "#sites .site:first-child .amount", ["100,000"]);
    await follow(page.locator("#metric-bytes"));
    await page.locator("#sites").getByText("alloc-flame sites --by call --metric bytes").waitFor();
  },
);

scenario("a sentence about one test has only that test's figures", "suite.html", async (page) => {
  const sentence = "are never written, in parse_a. Per block: room for 100,000 bytes, none written.";
  await page.locator("#findings").getByText(sentence).waitFor();
});

scenario(
  "a site that does not grow is named by what it holds",
  "plateau.html#metric=growth",
  async (page) => {
    await shows(page, ".tracks .type", ["Page 96%, Key 3%"]);
    await shows(page, "#sites summary .type", ["Page +1"]);
  },
);

scenario(
  "a switch lets go of a site or a zoom that its view lacks",
  "suite.html#test=parse_a",
  async (page) => {
    await page.locator("#sites summary").getByText("src/node.rs:5").click();
    await frame(page, "demo::node").click();
    await follow(page.getByRole("link", { name: "All calls" }));
    assert.deepEqual(Object.keys(route(page)), ["test", "site", "zoom", "scope"]);
    await follow(page.locator("#metric-bytes"));
    await shows(page, "#missing:visible li", []);
    assert.deepEqual(route(page), { test: "parse_a", scope: "all", metric: "bytes" });
    await follow(page.locator("#back"));
    assert.deepEqual(route(page), { scope: "all", metric: "bytes" });
  },
);

scenario(
  "a site that the search hides is said to be",
  "suite.html#search=maps&site=src/node.rs:5",
  async (page) => {
    await shows(page, "#missing li", [
      "The call site src/node.rs:5 is not listed: the search or a badge hides its tests.",
    ]);
  },
);

scenario(
  "a holder's link opens its own allocation, and keeps the scan",
  "suite.html#test=holds&at=peak",
  async (page) => {
    await page.locator("#holders").getByText("at its peak").waitFor();
    await follow(page.locator("#holders").getByRole("link", { name: "src/index.rs:20" }));
    await shows(page, ".linked > summary :is(.amount, .type)", ["100", "Box<Node>"]);
    await page.locator("#holders").getByText("at its peak").waitFor();
  },
);

scenario("a link of the first screen works twice", "growing.html", async (page) => {
  const link = page.locator("#findings a").first();
  await follow(link);
  await page.evaluate("scrollTo(0, 0)");
  await link.click();
  await holds(
    page,
    "document.querySelector('.linked').getBoundingClientRect().top < innerHeight && scrollY > 0",
  );
});

scenario("--top does not pass for the whole suite", "top.html", async (page) => {
  await shows(page, "h1", ["3 of 6 tests"]);
});

scenario("a diff counts its tests in one way, and shows a failed one first", "crowded.html", async (page) => {
  await shows(page, "h1", ["60 of 60 tests changed, 1 more not compared"]);
  await shows(page, ".title .badge", ["60 changed", "1 failed", "1 added"]);
  await shows(page, "#causes summary > .context", ["60 tests"]);
  await shows(page, "tbody tr:nth-child(2) th > *", ["newcomer", "failed", "added"]);
});

scenario("a heap error shows the line that wrote, and leads to its test", "suite.html", async (page) => {
  await page.locator("#errors summary").click();
  await shows(page, "#errors .spot > :not(a)", ["written at src/index.rs:20", "all.push(key);"]);
  await follow(page.locator("#errors").getByRole("link", { name: "holds" }));
  await shows(page, "h1", ["holds"]);
});

scenario("an unknown figure has its reason", "inspected.html#test=plain&metric=unused", async (page) => {
  await shows(page, "#flamegraph .empty", ["Unknown: record it with --inspect."]);
  await visit(page, "test=unscoped");
  await shows(page, "#flamegraph .empty", ["Unknown: the library scope is unknown."]);
});

scenario("an open type is in the address", "suite.html#by=type", async (page) => {
  await page.locator("#sites summary").getByText("Box<Entry>").click();
  await page.reload();
  await shows(page, "[open] .uses .location", ["src/table.rs:2"]);
});

scenario("a method is found by its type", "suite.html#test=parse_b", async (page) => {
  await page.getByLabel("Find a frame").fill("Document::parse");
  await shows(page, "#flamegraph output", ["Matched: 1,050 calls (96.2%)"]);
});
