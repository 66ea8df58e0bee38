import { buffer } from "node:stream/consumers";
import { expect } from "vitest";
import { answer, button, firstColumn, link, MARKUP, test, textOf } from "../support/console.js";
import { PATIENTLY } from "../support/fixtures.js";
import { startGateway } from "../support/gateway.js";

async function start(open, tab, prepare = "true") {
  const gateway = await startGateway();
  const box = await (await gateway.connect(gateway.admin)).sandbox("shop");
  await box.exec(prepare);
  return { gateway, box, page: await open(gateway, gateway.admin, `sandboxes/shop/${tab}`) };
}

async function downloaded(page, label) {
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, label).click()]);
  return buffer(await download.createReadStream());
}

test("files are browsed, edited, uploaded, downloaded and deleted, whatever their names", async ({ open }) => {
  const { box, page } = await start(
    open,
    "files",
    `mkdir 'a #?%&'; printf 'one\\r\\n' > 'a #?%&/${MARKUP}'; touch $'b\\xe2\\x80\\xaetxt.sh'`,
  );
  const path = `a #?%&/${MARKUP}`;
  await firstColumn(page).toEqual(["a #?%&", "b\\u202etxt.sh"]);
  await link(page, "a #?%&").click();
  await link(page, MARKUP).click();
  await button(page, "Edit").click();
  await page.locator("textarea").fill("one\ntwo\n");
  await button(page, "Save").click();
  await textOf(page.locator("[data-line]")).toBe("one\ntwo");
  expect(await box.files.read(path)).toBe("one\r\ntwo\r\n");

  await button(page, "Edit").click();
  await page.locator("textarea").fill("mine");
  await box.files.write(path, "theirs");
  await button(page, "Save").click();
  await textOf(page.getByRole("status")).toContain("has changed since it was read");
  expect([await box.files.read(path), await page.locator("textarea").inputValue()]).toEqual(["theirs", "mine"]);

  await link(page, "workspace").click();
  const file = { name: "data.bin", mimeType: "text/html", buffer: Buffer.from([0, 255, 10, 13]) };
  await page.locator("[type=file]").setInputFiles({ ...file, buffer: Buffer.from("first") });
  await link(page, "data.bin").waitFor();
  await page.locator("[type=file]").setInputFiles(file);
  await answer(page, "Replace");
  await link(page, "data.bin").click();
  await page.getByText("This file is not text").waitFor();
  expect(await downloaded(page, "Download")).toEqual(file.buffer);
  await button(page, "Delete").click();
  await answer(page, "Delete");
  await firstColumn(page).toHaveLength(2);

  await button(page, "New file").click();
  await answer(page, "Create", { Name: "x.svg" });
  await page
    .locator("textarea")
    .fill('<svg xmlns="http://www.w3.org/2000/svg" width="42" height="9" onload="alert(1)"/>');
  await page.keyboard.press("Control+s");
  await expect
    .poll(() => page.locator("img").evaluate((img) => [img.naturalWidth, img.src.slice(0, 5)]), PATIENTLY)
    .toEqual([42, "data:"]);
});

test("an edit leaves the other lines' endings as they were, even if they are mixed", async ({ open }) => {
  const { box, page } = await start(open, "files", String.raw`printf 'a\nb\r\nc\nd\re\r\nf\ng' > mixed`);
  await link(page, "mixed").click();
  await button(page, "Edit").click();
  const keys = ["Control+Home", "1", "Enter", "ArrowDown", "End", "2", "ArrowDown", "End", "Delete", "Control+End"];
  for (const key of [...keys, "Enter", "h", "Control+s"]) await page.locator("textarea").press(key);
  await expect.poll(() => box.files.read("mixed"), PATIENTLY).toBe("1\na\nb2\r\ncd\re\r\nf\ng\nh");
});

test("a file of millions of lines is scrolled and searched, and only a part is drawn", async ({ open }) => {
  const { page } = await start(open, "files", "seq -f 'line %.0f.' 3000000 > big.log");
  await link(page, "big.log").click();
  await page.getByText("3,000,000 lines").waitFor();
  const isInView = (text) =>
    expect
      .poll(async () => {
        const [line, frame] = await Promise.all(
          [page.getByText(text, { exact: true }), page.locator(".lines")].map((one) => one.boundingBox()),
        );
        return line.y >= frame.y && line.y + line.height <= frame.y + frame.height + 1;
      }, PATIENTLY)
      .toBe(true);
  await page.locator(".lines").evaluate((lines) => lines.scrollTo(0, lines.scrollHeight));
  await isInView("line 3000000.");
  expect(await page.locator("[data-line]").count()).toBeLessThan(500);

  await page.getByRole("searchbox").fill("line 1234567.");
  await page.keyboard.press("Enter");
  await link(page, "big.log:1234567").click();
  await isInView("line 1234567.");
  await textOf(page.locator(".marked")).toBe("line 1234567.");
});

test("a log is followed, paged without a gap, searched and downloaded", async ({ open }) => {
  const { box, page } = await start(open, "processes");
  const command = `seq 400000; until [ -e go ]; do sleep 0.1; done; printf '\\033[31m${MARKUP} é\\033[0m\\n'; sleep 600`;
  await page.getByLabel("Command").fill(command);
  await button(page, "Run").click();
  const log = page.getByRole("log");
  await textOf(log).toMatch(/\n400000\n$/);
  await box.files.write("go", "");
  await textOf(log).toContain(`\n400000\n${MARKUP} é\n`);
  expect((await log.innerText()).length).toBeLessThan(100_000);

  await button(page, "Start").click();
  await textOf(log).toMatch(/^1\n2\n/);
  const last = Number((await log.innerText()).trim().split("\n").at(-1));
  await button(page, "Later").click();
  await textOf(log).toMatch(new RegExp(`^${last + 1}\n`));

  for (const line of ["99999", "199999", "299999"]) {
    await page.getByRole("searchbox").fill("99999");
    await page.getByRole("searchbox").press("Enter");
    await textOf(log).toContain(`\n${line}\n`);
    await textOf(log.locator("mark")).toBe("99999");
  }
  await button(page, "Stop").click();
  await textOf(page.locator(".toolbar .badge")).toBe("exit 143");
  const [{ id }] = await box.processes();
  expect((await downloaded(page, "Download the log")).equals((await box.process(id).logs()).bytes)).toBe(true);
});

test("the terminal takes keys, follows the window's size, and outlives a reload and a restart", async ({ open }) => {
  const { gateway, box, page } = await start(open, "terminal");
  const screen = page.locator(".xterm-rows");
  const untilConnected = () => page.getByText("connected", { exact: true }).waitFor();
  await untilConnected();
  await page.keyboard.type("KEPT=$((6 * 7)); yes flood\n");
  await textOf(screen).toMatch(/flood\s+flood/);
  await page.keyboard.press("Control+c");
  await textOf(screen).toContain("/workspace$");
  await page.keyboard.type(`echo '${MARKUP}' $KEPT wide=$(($(tput cols) > 80))\n`);
  await textOf(screen).toContain(`${MARKUP} 42 wide=1`);

  await page.setViewportSize({ width: 500, height: 700 });
  await page.keyboard.type("until [ $(tput cols) -lt 80 ]; do sleep 0.1; done; echo narrow=$KEPT\n");
  await textOf(screen).toContain("narrow=42");
  await page.reload();
  await untilConnected();
  await textOf(screen).toContain("narrow=42");

  await gateway.process.stop();
  await page.getByText("reconnecting").waitFor();
  await page.keyboard.type("echo back=$KEPT\n");
  await gateway.start();
  await textOf(screen).toContain("back=42");
  await button(page, "Close terminal").click();
  await button(page, "New terminal").waitFor();
  await expect.poll(async () => (await box.processes()).map(({ ending }) => ending), PATIENTLY).toEqual(["cancelled"]);
});
