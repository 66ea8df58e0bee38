import { createHash } from "node:crypto";
import { describe, expect } from "vitest";
import { engineProxy } from "./support/engine-proxy.js";
import { openHood, test, untilExists } from "./support/fixtures.js";
import { spareEngine } from "./support/spare-engine.js";

describe("an engine that accepts and never answers", () => {
  test("fails open() with an error that names it", async () => {
    const proxy = Object.assign(await engineProxy(), { hang: true });
    await expect(openHood({ dockerHost: proxy.url })).rejects.toMatchObject({
      code: "engine_unavailable",
      message: expect.stringContaining(proxy.url),
    });
  });

  test("fails every waiting call together; then they recover, with their keys unspent", async () => {
    const proxy = await engineProxy();
    const box = await (await openHood({ dockerHost: proxy.url })).sandbox();
    const calls = () => Array.from({ length: 20 }, (_, n) => box.exec(`echo ${n}`, { idempotencyKey: `key ${n}` }));
    proxy.hang = true;
    for (const { reason } of await Promise.allSettled(calls())) expect(reason.message).toContain(proxy.url);
    proxy.hang = false;
    expect((await Promise.all(calls())).map(({ stdout }) => Number(stdout))).toEqual([...Array(20).keys()]);
  });
});

describe("the connection to a container", () => {
  test("is kept alive through a silent command", async () => {
    const proxy = await engineProxy();
    const box = await (await openHood({ dockerHost: proxy.url })).sandbox();
    await box.exec("true");
    proxy.limitSilence(3000);
    expect((await box.exec("sleep 4.5; echo done")).stdout).toBe("done\n");
    expect(proxy.idleDrops).toBe(0);
  });

  test("may be cut mid-command: the command runs once, and all its output arrives once", async () => {
    const proxy = await engineProxy();
    const box = await (await openHood({ dockerHost: proxy.url })).sandbox();
    const hash = createHash("sha256");
    let pieces = 0;
    const onOutput = (_text, _stream, bytes) => {
      hash.update(bytes);
      if (++pieces % 60 === 1) proxy.cutAttaches();
    };
    const run = await box.exec("echo ran >> ledger; seq 2000000 | tee numbers; exit 4", { onOutput });
    expect([run.exitCode, run.notice]).toEqual([4, undefined]);
    expect((await box.exec("cat ledger; sha256sum < numbers")).stdout).toBe(`ran\n${hash.digest("hex")}  -\n`);
  });
});

test("an engine that is restarted gives errors that name it, and then the files", async ({ skip }) => {
  const { url, stop, start } = await spareEngine(skip);
  const box = await (await openHood({ dockerHost: url })).sandbox("shop");
  const running = box.exec("echo work > a; sleep 1000");
  await untilExists(box, "a");
  await stop();
  expect((await running).ending).toBe("sandbox_lost");
  await expect(box.exec("cat a")).rejects.toMatchObject({
    code: "engine_unavailable",
    message: expect.stringContaining(url),
  });
  await start();
  expect((await box.exec("cat a")).stdout).toBe("work\n");
});
