// In a real browser. Each time runs from the click or key to the frame that shows the result.
import { strict as assert } from "node:assert";
import { hasChromium, launchChromium } from "../support/chromium.js";
import { start } from "./gateway.js";
import { median, report, show, table, wanted } from "./harness.js";

const ROUNDS = 5;
const LINES = 2_000_000;
/** Fifty bytes a line. */
const PRINT = `seq -f 'INFO request %07.0f was served from local cache.' ${LINES}`;

/** Runs in the page before its own code. It is text because tsx would add helpers to a function. */
const PROBE = `
  let startedAt = 0;
  for (const type of ["click", "input", "keydown"])
    addEventListener(type, ({ timeStamp }) => { startedAt ??= timeStamp; }, true);
  window.restart = () => { startedAt = undefined; };
  window.longestTask = 0;
  new PerformanceObserver((list) => {
    for (const { duration } of list.getEntries()) longestTask = Math.max(longestTask, duration);
  }).observe({ type: "longtask" });
  window.until = async (selector, text) => {
    while (!document.querySelector(selector)?.textContent.includes(text)) await new Promise(requestAnimationFrame);
    await new Promise((painted) => setTimeout(painted));
    return performance.now() - startedAt;
  };`;

async function openConsole(browser, { url, token }) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  await page.addInitScript(PROBE);
  await page.goto(url);
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  await page.getByLabel("Sign out").waitFor();

  const until = (selector, text) => page.evaluate(`until(...${JSON.stringify([selector, text])})`);
  return {
    ...{ page, until },
    async timed(act, selector, text) {
      await page.evaluate("restart()");
      return (await Promise.all([until(selector, text), act()]))[0];
    },
    async heapMb() {
      const session = await page.context().newCDPSession(page);
      await session.send("HeapProfiler.collectGarbage");
      const { usedSize, backingStorageSize } = await session.send("Runtime.getHeapUsage");
      return (usedSize + backingStorageSize) / 1e6;
    },
  };
}

async function row(name, targetMs, round) {
  const times = [];
  for (let index = 0; index < ROUNDS; index++) times.push(await round(index));
  report(name, [`${show(median(times))} ms`, `${targetMs} ms`], median(times) <= targetMs);
}

async function health(what, { page, heapMb }) {
  const [longest, mb] = [await page.evaluate("longestTask"), await heapMb()];
  report(`${what}: the longest freeze`, [longest ? `${show(longest)} ms` : "under 50 ms", "200 ms"], longest <= 200);
  report(`${what}: the page's heap`, [`${mb.toFixed(1)} MB`, "50 MB"], mb <= 50);
}

async function manySandboxes(what, browser) {
  await using gateway = await start();
  for (let index = 0; index < 1000; index++) {
    const box = await gateway.hood.sandbox(`box-${index}`);
    if (index < 20) await box.exec("true");
  }
  const opened = await openConsole(browser, gateway);
  const { page, timed, until } = opened;
  await row(`${what}: load the page`, 1000, () => page.reload().then(() => until(".table footer", "of 1,000")));
  await page.evaluate("longestTask = 0");
  await row(`${what}: sort`, 100, (round) =>
    timed(() => page.getByRole("button", { name: "Name" }).click(), "tbody tr", round % 2 ? "box-999" : "box-0"),
  );
  await row(`${what}: filter`, 100, (round) =>
    timed(() => page.getByRole("searchbox").fill(`box-${round + 5}`), "tbody tr", `box-${round + 5}`),
  );
  await page.waitForTimeout(5000);
  await health(what, opened);
  await page.close();
}

async function longLog(what, browser) {
  await using gateway = await start();
  const box = await gateway.hood.sandbox("logs");
  const opened = await openConsole(browser, gateway);
  const { page, timed, until } = opened;
  const line = (number) => `request ${String(number).padStart(7, "0")}`;
  const link = (name) => page.getByRole("link", { name });

  const job = await box.spawn(`read; ${PRINT} | tee big.log`);
  await page.goto(`${gateway.url}/#/sandboxes/logs/processes/${job.id}`);
  await until(".viewer", "0 B");
  await page.evaluate("longestTask = 0");
  await job.end("\n");
  await until(".log", line(LINES));
  assert.equal((await box.files.stat("big.log")).size, 100e6);

  await row(`${what}: open a process's, at its end`, 1000, async () => {
    await link("processes").click();
    return timed(() => link("seq").click(), ".log", line(LINES));
  });
  await row(`${what}: jump in it`, 500, (round) => {
    const number = 300_000 * (round + 1);
    return timed(() => page.getByRole("slider").fill(String(50 * number)), ".log", line(number + 10));
  });
  await row(`${what}: search all of it`, 10_000, async (round) => {
    await page.getByRole("searchbox").fill(line(LINES - round));
    return timed(() => page.keyboard.press("Enter"), "mark", line(LINES - round));
  });
  await row(`${what}: open it as a file`, 2000, async () => {
    await link("files").click();
    return timed(() => link("big.log").click(), ".lines", line(1));
  });
  await row(`${what}: jump in the file`, 1000, async (round) => {
    const number = LINES - 300_000 * round;
    await page.getByLabel("Go to line").fill(String(number));
    return timed(() => page.keyboard.press("Enter"), ".marked", line(number));
  });
  await health(what, opened);
  await page.close();
}

export async function webConsole() {
  table("The console", ["measured", "target"]);
  for (const [what, measure] of [
    ["1,000 sandboxes", manySandboxes],
    ["a 100 MB log", longLog],
  ]) {
    if (!wanted(what)) continue;
    if (!hasChromium()) return console.warn("SKIPPED: the console's rows need Chromium or Chrome on the PATH.");
    await using browser = await launchChromium();
    await measure(what, browser);
  }
}
