import type { Browser, BrowserContextOptions, Locator, Page } from "playwright-core";
import { test as base, expect, onTestFinished } from "vitest";
import { hasChromium, launchChromium } from "./chromium.js";
import { PATIENTLY, requires } from "./fixtures.js";

/** It would run, or load something, wherever it was taken for markup. */
export const MARKUP = "<img src=x onerror=alert(1)><b>bold";

export const button = (within: Page | Locator, name: string) => within.getByRole("button", { name, exact: true });
export const link = (within: Page | Locator, name: string) => within.getByRole("link", { name, exact: true });
export const row = (page: Page, hasText: string | RegExp) => page.locator("tbody tr").filter({ hasText });
export const textOf = (locator: Locator) =>
  expect.poll(() => locator.allInnerTexts().then((all) => all.join("\n")), PATIENTLY);
export const firstColumn = (page: Page) =>
  expect.poll(() => page.locator("tbody td:first-child").allInnerTexts(), PATIENTLY);

/** Fills in the dialog that is open, by its labels, and presses its button. */
export async function answer(page: Page, action: string, fields: Record<string, string> = {}) {
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label, { exact: true }).fill(value);
  await button(dialog, action).click();
}

export async function signIn(page: Page, token: string) {
  await page.getByLabel("Token").fill(token);
  await button(page, "Sign in").click();
}

/** The test fails if the page throws, breaks its content policy, opens an alert or asks another origin for anything. */
async function openPage(browser: Browser, url: string, options?: BrowserContextOptions) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
  context.setDefaultTimeout(PATIENTLY.timeout);
  const page = Object.assign(await context.newPage(), { faults: [] as string[] });
  page.on("pageerror", (error) => page.faults.push(error.message));
  page.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && page.faults.push(line.text()));
  page.on("dialog", (dialog) => {
    if (dialog.type() !== "beforeunload") page.faults.push(`a dialog: ${dialog.message()}`);
    return dialog.accept();
  });
  await context.route(
    ({ origin }) => origin !== new URL(url).origin,
    (route) => {
      page.faults.push(`a request for ${route.request().url()}`);
      return route.abort();
    },
  );
  onTestFinished(async () => {
    await context.close();
    expect(page.faults).toEqual([]);
  });
  await page.goto(url);
  return page;
}

type Open = (
  gateway: { url: string },
  token?: string,
  place?: string,
  options?: BrowserContextOptions,
) => ReturnType<typeof openPage>;

export const test = base.extend<{ browser?: Browser; open: Open }>({
  browser: [
    // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's needs from this pattern
    async ({}, use) => {
      await using browser = hasChromium() ? await launchChromium() : undefined;
      await use(browser);
    },
    { scope: "file" },
  ],
  /** Opens the console at a place in it, and signs in if there is a token. */
  async open({ browser, skip }, use) {
    requires(browser !== undefined, "Chromium or Chrome on the PATH", skip);
    await use(async ({ url }, token, place = "", options = {}) => {
      const page = await openPage(browser, `${url}/#/${place}`, options);
      if (token) await signIn(page, token);
      if (token) await button(page, "Sign out").waitFor();
      return page;
    });
  },
});
