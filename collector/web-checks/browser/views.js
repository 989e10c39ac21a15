// The views that only some profiles have. Their figures are compared with those of the other commands.

import assert from "node:assert/strict";

import { assertWidth, command, follow, frame, grouped, scenario, shows, visit } from "./harness.js";

scenario("the first screen says what deserves attention, with its line", "inspected.html", async (page) => {
  await shows(page, "#findings p", [
    "1 heap error: overrun.",
    "unscoped failed; its figures cover what ran.",
    "Nothing leads to 80 bytes of Rc<Node> any more, in serve.",
    "9,000 bytes of Arc<Request> are never freed, in serve. Their largest holder: static CACHE.",
    "One line makes 500 of the library's 600 measured calls (Vec<Token> 80%, Vec<u8> 20%), in 2 tests.",
    "~64,000 bytes of Vec<u8> are never written, in serve. Per block: room for 65,536 bytes, at most 1,536 used, unless it holds zeros.",
  ]);
  await shows(page, "#findings li:nth-child(4) .spot > *", ["src/index.rs:20", "all.push(key);"]);
  assert.ok(
    await page.evaluate("document.getElementById('findings').getBoundingClientRect().bottom < innerHeight"),
  );
  await follow(page.locator("#findings").getByRole("link", { name: "src/copy.rs:3" }));
  await shows(page, "#scope-library[aria-current]", ["Library"]);
  await shows(page, ".linked > summary > .amount", ["400"]);
});

scenario("a plain profile has none of those views", "head.html#test=parse_large", async (page) => {
  await page.locator("#sites").waitFor();
  const views =
    "#holders, #errors, #budgets, #history, #scope-library, #by-type, #metric-unused, #metric-live";
  assert.equal(await page.locator(views).count(), 0);
});

scenario("the library's scope", "inspected.html#scope=all", async (page) => {
  await shows(page, "tbody td:nth-child(2)", ["1,000", "100", "7"]);
  await follow(page.getByRole("link", { name: "Library", exact: true }));
  await shows(page, "tbody td:nth-child(2)", ["500", "100", "unknown"]);
  await shows(page, "#sort-peak", ["share of peak"]);
  await follow(page.locator("tbody").getByRole("link", { name: "serve" }));
  await assertWidth(page, "demo::copy", 0.8);
  // Of the 505 calls on that line, 5 come through the library.
  await shows(page, ".site:has-text('t.rs:9') .amount", ["5"]);
  await follow(page.getByRole("link", { name: "All calls" }));
  await shows(page, ".site:has-text('t.rs:9') .amount", ["505"]);
  await assertWidth(page, "demo::copy", 0.4);
});

scenario(
  "a type leads to its lines, and a line to its types",
  "inspected.html#test=serve&scope=all",
  async (page) => {
    await follow(page.getByRole("link", { name: "By type" }));
    await shows(page, ".site:nth-child(-n+3) .type", ["String", "Vec<Token>", "Vec<u8>"]);
    await page.locator("#sites summary").getByText("Vec<u8>").click();
    await shows(page, "[open] .uses .location", ["src/copy.rs:3", "src/io.rs:5", "src/io.rs:6"]);
    await follow(page.locator("[open] .uses a").first());
    await shows(page, ".linked .uses li > *", ["300", "Vec<Token>", "100", "Vec<u8>"]);
  },
);

scenario(
  "unused and idle bytes come with advice, as estimates or unknown",
  "inspected.html",
  async (page) => {
    await follow(page.locator("#metric-drag"));
    await shows(page, "tbody td:last-child", ["~15,000", "unknown", "unknown"]);
    await page.getByText("drag is in part an estimate: small blocks are sampled").waitFor();
    await follow(page.locator("tbody").getByRole("link", { name: "serve" }));
    const tiles = ["~64,000", "80", "~1,000", "~15,000", "~500"];
    await shows(page, ".tiles > :nth-child(n+8) .tile-figure", tiles);
    await shows(page, "#sites .hint", ["held after its last use for about 75% of its life: drop it sooner"]);
    await frame(page, "demo::read").hover();
    await shows(page, ".readout b", ["~15,000 bytes of drag (100%)"]);
    await visit(page, "test=plain&metric=unused");
    await shows(page, "#metric-unused .tile-figure", ["unknown"]);
    await shows(page, "#sites .empty", ["Unknown."]);
  },
);

scenario("holders are those of `why`", "inspected.html#test=serve", async (page) => {
  for (const at of ["peak", "end"]) {
    await follow(page.locator("#holders").getByRole("link", { name: at, exact: true }));
    const { holders } = command("why", "inspected.json", "--at", at);
    await shows(
      page,
      ".holder .amount",
      holders.map(({ bytes }) => grouped(bytes)),
    );
    const steps = holders.flatMap(({ path }) =>
      path.map(({ type, file, line }) => `${type} ${file}:${line}`),
    );
    await shows(page, ".path li", steps);
  }
  await shows(page, ".root-name", ["static CACHE", "static CACHE", "unreachable, a cycle"]);
  await page.locator("#holders").getByText("make one of them a `Weak`").waitFor();
  await follow(page.locator("#holders").getByRole("link", { name: "src/index.rs:20" }));
  await shows(page, ".linked .blamed .number", ["20"]);
});

scenario("a heap error opens to its stacks", "inspected.html", async (page) => {
  await page.locator("#errors").getByText("1 byte written past its end").click();
  await shows(page, "#errors pre", ["demo::parse  src/index.rs:20"]);
});

scenario("a line speaks only for its own blocks", "uneven.html#test=remarks", async (page) => {
  await shows(page, "#sites .remarks", [
    "9 of 10 never freed · 30 bytes per repeat outlive region request (3 repeats)",
    "grew to 512 bytes in 7 steps over several lines",
  ]);
  await visit(page, "test=remarks&site=src/a.rs:2");
  await shows(page, ".linked .lifetimes", ["freed at once1 blockresized elsewhere9 blocks"]);
  await assertWidth(page, "region request", 10 / 22);
});
