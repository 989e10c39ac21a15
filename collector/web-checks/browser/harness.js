// One browser for all scenarios, and the assertions that they share.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

export const { CHROMIUM, REPORTS, AWKWARD, ALLOC_FLAME } = process.env;
const browser = await chromium.launch({
  executablePath: CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
after(() => browser.close());

// A new page is a new process, which costs more than most scenarios.
const page = await browser.newPage();
page.setDefaultTimeout(20_000);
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
    await page.setViewportSize({ width: 1366, height: 768 });
    await page.mouse.move(0, 0);
    await page.goto(`${url}#${fragment}`);
    await steps(page);
    assert.deepEqual(
      seen.filter((it) => it !== url),
      [],
    );
  });
}

/** Waits until the elements have these texts, in this order. */
export async function shows(page, selector, expected) {
  const deadline = Date.now() + 20_000;
  const texts = () => page.locator(selector).allTextContents();
  while (JSON.stringify(await texts()) !== JSON.stringify(expected) && Date.now() < deadline) {
    await page.waitForTimeout(20);
  }
  assert.deepEqual(await texts(), expected);
}

export const frame = (page, name) => page.locator(".frame").and(page.getByLabel(`${name}, `));

export async function assertWidth(page, name, share) {
  const [box, whole] = [await frame(page, name).boundingBox(), await page.locator(".frames").boundingBox()];
  assert.ok(Math.abs(box.width / whole.width - share) < 0.005, `${name} is ${box.width} of ${whole.width}`);
}

export const grouped = (value) => value.toLocaleString("en-US");

/** What the command gives as JSON, to hold the page against. */
export function command(...words) {
  return JSON.parse(execFileSync(ALLOC_FLAME, [...words, "--format", "json"], { cwd: REPORTS }));
}

/** Waits until the expression is true in the page. */
export const holds = (page, expression) => page.waitForFunction(expression);

/** Goes to another view of the open report, as a pasted link would. */
export async function visit(page, fragment) {
  await page.evaluate(
    `document.querySelector("main").id = "stale"; location.hash = ${JSON.stringify(fragment)}`,
  );
  await page.locator("main:not(#stale)").waitFor();
}
