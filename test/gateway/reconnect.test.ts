import { createHash, randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { PATIENTLY, query, untilExists } from "../support/fixtures.js";
import { networkTo, startGateway } from "../support/gateway.js";

/** `box` is behind the network, and `direct` is the same sandbox without it. */
async function behindNetwork(options = {}, config = {}) {
  const gateway = await startGateway(config);
  const [network, token] = [await networkTo(gateway.url), await gateway.token("acme")];
  const hood = await gateway.connect(token, { url: network.url, ...options });
  const box = await hood.sandbox();
  return { gateway, network, hood, box, direct: await (await gateway.connect(token)).find(box.id) };
}

describe("a connection that is cut", () => {
  test("again and again mid-command: it runs once, and all its output arrives once", async () => {
    const { network, box } = await behindNetwork();
    const hash = createHash("sha256");
    let pieces = 0;
    const onOutput = (_text, _stream, bytes) => {
      hash.update(bytes);
      if (++pieces % 60 === 1) network.cut();
    };
    const run = await box.exec("echo ran >> ledger; seq 4000000 | tee numbers; exit 4", { onOutput });
    expect([run.exitCode, run.notice, network.connections > 2]).toEqual([4, undefined, true]);
    expect((await box.exec("cat ledger; sha256sum < numbers")).stdout).toBe(`ran\n${hash.digest("hex")}  -\n`);
  });

  test("while stdin streams in: the command reads every byte once", async () => {
    const { network, box } = await behindNetwork();
    const hash = createHash("sha256");
    async function* stdin() {
      for (let index = 0; index < 300; index++) {
        const piece = randomBytes(100_000);
        hash.update(piece);
        if (index % 90 === 45) network.cut();
        yield piece;
      }
    }
    const run = await box.exec("sha256sum", { stdin: stdin() });
    expect([run.stdout, network.connections > 2]).toEqual([`${hash.digest("hex")}  -\n`, true]);
  });

  test("after a change was made and before its answer: the change is not made twice", async () => {
    const { network, box, direct } = await behindNetwork();
    await box.files.write("a", "x");
    network.swallow("answers");
    const calls = Promise.all([box.files.edit("a", "x", "xx"), box.exec("echo ran >> ledger; echo hi")]);
    await expect.poll(async () => (await direct.exec("cat a ledger")).stdout, PATIENTLY).toBe("xxran\n");
    network.cut();
    expect(await calls).toMatchObject([{ occurrences: 1 }, { stdout: "hi\n" }]);
    expect((await box.exec("cat a ledger")).stdout).toBe("xxran\n");
  });

  test("does not interrupt following a process", async () => {
    const { network, box } = await behindNetwork();
    let text = "";
    for await (const page of (await box.spawn("for n in 1 2 3 4; do echo $n; sleep .2; done")).follow()) {
      text += page.text;
      network.cut();
    }
    expect(text).toBe("1\n2\n3\n4\n");
  });

  test("passes on a cancel that was made meanwhile", async () => {
    const { network, box, direct } = await behindNetwork();
    const cancel = new AbortController();
    const running = box.exec("touch started; sleep 4321", { signal: cancel.signal });
    await untilExists(direct, "started");
    network.down = true;
    network.cut();
    cancel.abort();
    await expect(running).rejects.toThrow("may still be running");
    network.down = false;
    await expect.poll(async () => (await direct.exec("pgrep -x sleep")).exitCode, PATIENTLY).toBe(1);
  });

  test("for too long fails calls with what is known, and later ones work", async () => {
    const { network, box, direct } = await behindNetwork({ reconnectTimeoutMs: 300 });
    const running = box.exec("touch started; sleep 1000");
    await untilExists(direct, "started");
    network.down = true;
    network.cut();
    await expect(running).rejects.toMatchObject({
      code: "gateway_unavailable",
      hint: expect.stringContaining("may have taken effect"),
    });
    network.down = false;
    await expect.poll(() => box.files.read("started").catch(() => "failed"), PATIENTLY).toBe("");
  });
});

test("a half-open connection is given up by both ends, and the command's result still arrives", async () => {
  const { gateway, network, box, direct } = await behindNetwork({ heartbeatMs: 200 }, { heartbeatMs: 200 });
  const running = box.exec("echo ran >> ledger; sleep 1; echo done");
  await untilExists(direct, "ledger");
  network.down = true;
  network.swallow();
  await expect.poll(() => gateway.metric("fumehood_connections"), PATIENTLY).toBe(1);
  network.down = false;
  expect([(await running).stdout, await box.files.read("ledger")]).toEqual(["done\n", "ran\n"]);
});

test("a silent command is kept alive behind a proxy with a short idle limit", async () => {
  const { network, box } = await behindNetwork({}, { heartbeatMs: 700 });
  network.idleLimitMs = 3000;
  network.cut();
  expect([(await box.exec("sleep 4.5; echo done")).stdout, network.connections]).toEqual(["done\n", 2]);
});

test("unnamed sandboxes go when their client closes, or a day after it was last seen", async () => {
  const { gateway, network, hood, box } = await behindNetwork({}, { sweepEveryMs: 200 });
  const other = await gateway.as("acme");
  const ids = async () => (await other.list()).map(({ id }) => id);
  const closing = await gateway.as("acme");
  const [named] = [await closing.sandbox("named"), await closing.sandbox()];
  await closing.close();
  expect(await ids()).toEqual([box.id, named.id]);

  network.down = true;
  network.cut();
  await expect.poll(() => gateway.metric("fumehood_connections"), PATIENTLY).toBe(2);
  expect(await ids()).toEqual([box.id, named.id]);
  query(gateway.dataDir, "UPDATE sandboxes SET lease_expires_at = lease_expires_at - 25 * 3600000");
  await expect.poll(ids, PATIENTLY).toEqual([named.id]);
  network.down = false;
  await hood.close();
});
