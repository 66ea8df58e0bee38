import { expect } from "vitest";
import { answer, button, firstColumn, link, MARKUP, row, test, textOf } from "../support/console.js";
import { PATIENTLY } from "../support/fixtures.js";
import { startGateway } from "../support/gateway.js";
import { makeCertificates, onLoopback, webServer } from "../support/servers.js";

const tile = (page, name) => page.getByRole("region", { name, exact: true }).locator("strong");

test("the list shows state and real use, and neither starts a container nor keeps one", async ({ open }) => {
  const gateway = await startGateway({ idleTimeoutMs: 5000 });
  const hood = await gateway.connect(gateway.admin);
  const [resting, working] = [await hood.sandbox(MARKUP), await hood.sandbox("working")];
  await working.exec("head -c 20M /dev/zero > big");
  const job = await working.spawn(`python -c "a = b'x' * (150 << 20); input()"`);

  const page = await open(gateway, gateway.admin);
  await textOf(row(page, "working")).toMatch(/busy.*%.*\b1[5-9]\d MB.*\b20 MB/s);
  await textOf(row(page, MARKUP)).toContain("stopped");
  await job.end();
  await job.wait();
  await textOf(row(page, "working")).toContain("idle");
  await textOf(row(page, "working")).toContain("stopped");
  await button(page, "Measure disks").click();
  await textOf(row(page, "working")).toMatch(/stopped.*\b20 MB/s);
  await link(page, MARKUP).click();
  await textOf(page.locator(".heading")).toContain(`${MARKUP}\nstopped`);
  expect((await resting.info()).containerId).toBeNull();
});

test("many sandboxes are paged, filtered and sorted", async ({ open }) => {
  const gateway = await startGateway();
  const hood = await gateway.connect(gateway.admin);
  for (let index = 1; index <= 120; index++) await hood.sandbox(`box-${index}`);
  const page = await open(gateway, gateway.admin);
  await firstColumn(page).toHaveLength(50);
  await button(page, "Name").click();
  await button(page, "Next page").click();
  await firstColumn(page).toEqual(Array.from({ length: 50 }, (_, index) => `box-${index + 51}`));
  await page.getByRole("searchbox").fill("BOX-12");
  await firstColumn(page).toEqual(["box-12", "box-120"]);
  await link(page, "busy").click();
  await page.getByText("No sandbox matches").waitFor();
});

test("a sandbox is made, given hosts and a secret, and destroyed, and its refusals are in the trail", async ({
  open,
  onTestFinished,
}) => {
  const tls = makeCertificates();
  onTestFinished(tls.remove);
  using web = await webServer();
  const gateway = await startGateway({ egress: onLoopback(tls) });
  const hood = await gateway.connect(gateway.admin);
  await hood.sandbox("taken");
  const page = await open(gateway, gateway.admin);
  await button(page, "New sandbox").click();
  await answer(page, "Create", { Name: "taken" });
  await textOf(page.getByRole("alert")).toContain("already");
  await answer(page, "Create", { Name: "shop", "Memory, MB": "1" });
  await textOf(page.getByRole("alert")).toContain("limits.memoryMb");
  await answer(page, "Create", { "Memory, MB": "200" });
  await textOf(page.getByRole("region", { name: "Memory", exact: true })).toContain("of 200 MB");

  const box = await hood.find("shop");
  const fetchIt = `curl -sf --noproxy '' ${web.url}`;
  await box.exec(`${fetchIt}; ${fetchIt}`);
  await button(page, "Change the allowed hosts").click();
  await answer(page, "Save", { "Allowed hosts": web.host });
  await page.getByText(web.host).waitFor();
  expect((await box.exec(fetchIt)).stdout).toBe("hello");

  await link(page, "Secrets").click();
  await button(page, "Set a secret").click();
  await answer(page, "Save", { Name: "KEY", Value: "made-up-value", Hosts: web.host });
  await textOf(row(page, "KEY")).toContain(web.host);
  await button(page, "Remove KEY").click();
  await answer(page, "Remove");
  await page.getByText("No secrets yet").waitFor();

  // These push the refusals off the first page.
  for (let index = 0; index < 100; index++) await box.files.write("note", "x");
  await box.exec(`echo '${MARKUP}'; exit 3`);
  await link(page, "Audit").click();
  await textOf(row(page, MARKUP)).toContain("exit 3");
  await button(page, "Older").click();
  await row(page, "secret.remove").waitFor();
  await link(page, "refused hosts").click();
  await textOf(page.locator(".hosts")).toBe(`${web.host}\n2`);
  expect(await row(page, "host not allowed").count()).toBe(await page.locator("tbody tr").count());

  await link(page, "shop").first().click();
  await button(page, "Destroy").click();
  await answer(page, "Destroy");
  await firstColumn(page).toEqual(["taken"]);
});

test("snapshots are taken, compared, restored, forked and removed", async ({ open }) => {
  const gateway = await startGateway();
  const hood = await gateway.connect(gateway.admin);
  const box = await hood.sandbox("shop");
  await box.exec("seq 30 > numbers; echo old > 'gone \"é\"'");
  const page = await open(gateway, gateway.admin, "sandboxes/shop/snapshots");
  await button(page, "Take a snapshot").click();
  await answer(page, "Take", { Label: "before" });
  await link(page, "before").waitFor();

  await box.exec(`sed -i 's|^20$|${MARKUP}|' numbers; rm gone*; printf '\\0\\1' > binary; seq 500 > 'long one'`);
  const after = await box.snapshot("after");
  await link(page, "before").click();
  const file = (hasText) => page.locator(".changed").filter({ hasText });
  await textOf(file("numbers").locator(".removed, .added")).toBe(`-20\n+${MARKUP}`);
  expect(await file("numbers").locator(".added").getAttribute("data-after")).toBe("20");
  await textOf(file('gone "é"').locator(".removed")).toBe("-old");
  await textOf(file("binary")).toContain("added");
  await button(page, "Show more lines").click();
  await textOf(file("long one").locator(".added").last()).toBe("+500");

  await button(page, "Restore").click();
  await answer(page, "Restore");
  await page.getByText("No file differs").waitFor();
  expect((await box.exec("cat gone*; ls | wc -l")).stdout).toBe("old\n2\n");
  await page.getByLabel("Compare to").selectOption(after.id);
  await page.getByText("4 files changed").waitFor();

  await button(page, "All snapshots").click();
  await button(row(page, "after"), "Remove").click();
  await answer(page, "Remove");
  await firstColumn(page).toEqual(["Before a restore", "before"]);
  await button(page, "Fork").click();
  await answer(page, "Fork", { Name: "copy" });
  await textOf(page.getByRole("heading", { level: 1 })).toBe("copy");
  expect(await (await hood.find("copy")).files.read("numbers")).toContain("\n20\n");
});

test("the charts show the containers, the queue and the latency of real calls", async ({ open }) => {
  const gateway = await startGateway({ maxContainers: 1, quota: { containers: 1 } });
  const hood = await gateway.connect(gateway.admin);
  const [first, second] = [await hood.sandbox("first"), await hood.sandbox("second")];
  const job = await first.spawn("cat");
  const queued = second.exec("sleep 1");
  const page = await open(gateway, gateway.admin, "gateway");
  const chart = (name) => page.getByRole("figure", { name, exact: true });
  await textOf(chart("Queue")).toContain("waiting 1");
  await textOf(chart("Pool")).toContain("in use 1");
  await textOf(chart("Latency of commands")).toContain("p95 –");

  await job.end();
  await queued;
  await textOf(chart("Latency of commands")).toMatch(/p95 [\d.]+ s/);
  await textOf(tile(page, "Commands")).toBe("1");
  await textOf(tile(page, "Waiting")).toBe("0");
  const hasAmber = (canvas) =>
    new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer).includes(
      0xff0b86d9,
    );
  await expect.poll(() => chart("Queue").locator("canvas").evaluate(hasAmber), PATIENTLY).toBe(true);
});
