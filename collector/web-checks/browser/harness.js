// One browser for all scenarios, and the assertions that they share.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { isDeepStrictEqual } from "node:util";

import { chromium, firefox } from "playwright-core";

export const { BROWSER, REPORTS, AWKWARD, ALLOC_FLAME } = process.env;
const TIMEOUT_MS = 20_000;
const IS_FIREFOX = BROWSER.includes("firefox");
const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
];
// This channel drives an ordinary Firefox, and not Playwright's own build of it. From version 1.65,
// Playwright sends a command that Debian's Firefox lacks.
const browser = await (IS_FIREFOX
  ? firefox.launch({ executablePath: BROWSER, channel: "moz-firefox" })
  : chromium.launch({ executablePath: BROWSER, args: QUIET }));
after(() => browser.close());

// All scenarios share one page, since a new one starts a process, which costs more than most scenarios.
const page = await browser.newPage();
page.setDefaultTimeout(TIMEOUT_MS);
const seen = [];
page.on("console", (message) => seen.push(message.text()));
page.on("pageerror", (error) => seen.push(error.message));
page.on("request", (request) => seen.push(request.url().split("#")[0]));

/** Runs `steps` on a report opened from disk. Any console message or other request fails the test. */
export function scenario(title, address, steps) {
  test(title, async () => {
    const [file, fragment = ""] = address.split("#");
    // The query makes it a new document, whatever was open before.
    const url = `${pathToFileURL(`${REPORTS}/${file}`).href}?${encodeURIComponent(title).replaceAll("'", "")}`;
    seen.length = 0;
    await resize(page, 1366);
    await page.mouse.move(0, 0);
    await page.goto(`${url}#${fragment}`);
    await steps(page);
    assert.deepEqual(
      seen.filter((it) => it !== url),
      [],
    );
  });
}

/** Calls `read` until `fits` accepts its result or time runs out, and returns the last result. */
async function poll(page, read, fits) {
  const deadline = Date.now() + TIMEOUT_MS;
  for (;;) {
    const reading = await read();
    if (fits(reading) || Date.now() > deadline) return reading;
    await page.waitForTimeout(20);
  }
}

/** Waits until the elements have these texts, in this order. */
export async function shows(page, selector, expected) {
  const texts = () => page.locator(selector).allTextContents();
  assert.deepEqual(await poll(page, texts, (found) => isDeepStrictEqual(found, expected)), expected);
}

export const frame = (page, name) => page.locator(".frame").and(page.getByLabel(`${name}, `));

/** Waits until the frame has this share of the graph's width. */
export async function assertWidth(page, name, share) {
  const shares = () =>
    frame(page, name).evaluateAll((frames) =>
      frames.map((it) => it.getBoundingClientRect().width / it.parentElement.getBoundingClientRect().width),
    );
  const fits = (found) => found.length === 1 && Math.abs(found[0] - share) < 0.005;
  const found = await poll(page, shares, fits);
  assert.ok(fits(found), `${name} has ${JSON.stringify(found)} of the width, not ${share}`);
}

/** Resizes the window, and waits for the redraw, which replaces the graph's elements. */
export async function resize(page, width, height = 768) {
  await page.setViewportSize({ width, height });
  await holds(page, `innerWidth === ${width} && innerHeight === ${height}`);
  // A frame delivers its resize event before it runs these callbacks.
  await page.evaluate("new Promise(requestAnimationFrame)");
}

export const grouped = (value) => value.toLocaleString("en-US");

/** Runs alloc-flame and returns its JSON output, for comparison with the page. */
export function command(...words) {
  return JSON.parse(execFileSync(ALLOC_FLAME, [...words, "--format", "json"], { cwd: REPORTS }));
}

/** Waits until the expression is true in the page. */
export const holds = (page, expression) => page.waitForFunction(expression);

/**
 * Changes the address, and waits for the redraw. That comes in a later task, and would replace
 * the element that the next step is typing into or measuring.
 */
export async function redrawn(page, navigate) {
  await page.evaluate(`document.querySelector("main").id = "stale"`);
  await navigate();
  await page.locator("main:not(#stale)").waitFor();
}

/** Clicks a link to another view. */
export const follow = (link) => redrawn(link.page(), () => link.click());

/** Goes to another view of the open report, as a pasted link would. */
export const visit = (page, fragment) =>
  redrawn(page, () => page.evaluate(`location.hash = ${JSON.stringify(fragment)}`));
