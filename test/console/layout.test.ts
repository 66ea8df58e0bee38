import axe from "axe-core";
import { expect } from "vitest";
import { execute } from "../support/agent.js";
import { button, test } from "../support/console.js";
import { asking, startHosted } from "../support/hosted.js";

const LONG = "long".repeat(40);

test("every view fits a phone, and passes axe's checks in light and in dark", async ({ open }) => {
  const { gateway } = await startHosted({ agent: { approvals: { commands: ["touch"] } } });
  const hood = await gateway.connect(gateway.admin);
  const box = await hood.sandbox(LONG);
  await box.files.write(LONG, "one\n");
  const snapshot = await box.snapshot(LONG);
  await box.files.write(LONG, `${LONG}\n`);
  const job = await box.spawn(`echo ${LONG}`);
  await hood.memory.write(LONG, LONG);
  const run = { ...asking(execute(`touch ${LONG}`)), if_not_exists: "create" };
  await (await gateway.rest(gateway.admin, "/threads/held/runs/wait", { json: run })).text();

  const at = `sandboxes/${box.id}`;
  const views = {
    sandboxes: "[aria-label=Sandboxes]",
    [at]: "canvas",
    [`${at}/files`]: "[aria-label=Files]",
    [`${at}/files?path=/workspace/${LONG}`]: "[data-line]",
    [`${at}/processes/${job.id}`]: ".log[aria-busy=false]",
    [`${at}/snapshots`]: "[aria-label=Snapshots]",
    [`${at}/snapshots?from=${snapshot.id}`]: ".patch",
    [`${at}/terminal`]: ".badge.good:text('connected')",
    "threads/held": ".approval",
    [`memories?path=/memories/${LONG}`]: ".log",
    audit: "[aria-label='Audit trail']",
    gateway: "canvas",
    tokens: "[aria-label=Tokens]",
  };
  const page = await open(gateway, gateway.admin, "", {
    viewport: { width: 360, height: 740 },
    reducedMotion: "reduce",
  });
  await page.evaluate(axe.source);
  const faults = [];
  for (const [place, selector] of Object.entries(views)) {
    await page.goto(`${gateway.url}/#/${place}`);
    await page.locator(selector).first().waitFor();
    const overflowing = await page
      .locator("html, main, .pane, .table, .conversation")
      .evaluateAll((all) =>
        all
          .filter(({ scrollWidth, clientWidth }) => scrollWidth > clientWidth)
          .map(({ localName, className }) => `${localName}.${className}`),
      );
    faults.push(...overflowing.map((element) => `${place}: ${element} is too wide`));
    for (const [colorScheme, runOnly] of [
      ["light", ["wcag2a", "wcag2aa"]],
      ["dark", ["color-contrast"]],
    ] as const) {
      await page.emulateMedia({ colorScheme });
      const { violations } = await page.evaluate(`axe.run({ exclude: ".xterm" }, ${JSON.stringify({ runOnly })})`);
      faults.push(
        ...violations.map(({ id, nodes }) => `${place}, ${colorScheme}: ${id} in ${nodes[0].html.slice(0, 120)}`),
      );
    }
  }
  expect(faults).toEqual([]);

  const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
  const dark = await background();
  await button(page, "Theme: system").click();
  await page.reload();
  await button(page, "Theme: light").waitFor();
  expect(await background()).not.toBe(dark);
});
