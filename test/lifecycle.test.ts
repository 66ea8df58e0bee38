import { once } from "node:events";
import { describe, expect } from "vitest";
import { opening, startScript } from "./support/child.js";
import { engineProxy } from "./support/engine-proxy.js";
import { docker, newDataDir, openHood, PATIENTLY, query, resourcesOf, test, untilExists } from "./support/fixtures.js";

const NOTHING = { containers: [], volumes: [] };
const containerOf = async (box) => (await box.info()).containerId;

describe("a sandbox", () => {
  test("with a name keeps its files and options across close(); one without is destroyed", async () => {
    const first = await openHood({ pool: { size: 2 } });
    const { dataDir } = first;
    await (await first.sandbox("shop", { env: { A: "kept" } })).exec("echo work > a; echo home > ~/b");
    await (await first.sandbox()).exec("true");
    await first.close();
    expect(await resourcesOf(dataDir)).toMatchObject({ containers: [], volumes: { length: 2 } });
    await expect(first.sandbox()).rejects.toMatchObject({ code: "closed" });

    const box = await (await openHood({ dataDir })).sandbox("shop");
    expect(await containerOf(box)).toBeNull();
    const run = await box.exec("cat a ~/b; echo $A");
    expect([run.stdout, run.notice]).toEqual(["work\nhome\nkept\n", undefined]);
  });

  test("of one name in two instances is two sandboxes, and neither sweeps the other's", async () => {
    const one = await (await openHood()).sandbox("shop");
    await one.exec("echo one > who; touch /tmp/alive");
    const otherHood = await openHood();
    expect(await (await otherHood.sandbox("shop")).files.list()).toEqual([]);
    await otherHood.close();
    expect((await one.exec("cat who; ls /tmp")).stdout).toBe("one\nalive\n");
  });
});

test("close() ends a stream that nobody reads", async () => {
  const hood = await openHood();
  const box = await hood.sandbox();
  await box.files.write("a", Buffer.alloc(500_000));
  const failed = once(box.files.readStream("a"), "error");
  await box.exec("sleep 0.2");
  await hood.close();
  expect(await failed).toMatchObject([{ code: "sandbox_lost" }]);
});

test("a volume that has vanished is reported, never replaced by an empty one", async () => {
  const first = await openHood();
  await (await first.sandbox("shop")).files.write("a", "");
  await first.close();
  const { volumes } = await resourcesOf(first.dataDir);
  await docker.getVolume(volumes.find((name) => name.endsWith("workspace"))).remove();

  const hood = await openHood({ dataDir: first.dataDir });
  const box = await hood.sandbox("shop");
  for (let again = 0; again < 2; again++) await expect(box.exec("ls")).rejects.toMatchObject({ code: "files_lost" });
  await using fresh = await hood.sandbox("shop", { fresh: true });
  expect((await fresh.exec("true")).exitCode).toBe(0);
  for (const name of volumes) await expect(docker.getVolume(name).inspect()).rejects.toThrow("no such volume");
});

describe("an idle sandbox", () => {
  test("is destroyed only by a retention that the user set", async () => {
    const first = await openHood();
    const { dataDir } = first;
    for (const name of ["old", "recent"]) await (await first.sandbox(name)).files.write("a", "");
    await first.close();
    query(dataDir, "UPDATE sandboxes SET lease_expires_at = 1 WHERE name = 'old'");
    await (await openHood({ dataDir })).close();
    expect((await resourcesOf(dataDir)).volumes).toHaveLength(4);
    await openHood({ dataDir, retentionMs: 3_600_000 });
    expect(query(dataDir, "SELECT name FROM sandboxes")).toEqual([{ name: "recent" }]);
    expect((await resourcesOf(dataDir)).volumes).toHaveLength(2);
  });
});

describe("the pool", () => {
  const pooled = (hood) =>
    query(hood.dataDir, "SELECT container_id AS id FROM sandboxes WHERE tenant = '' AND container_spec NOT NULL").map(
      ({ id }) => id,
    );

  test("hands out a started container, refills, and never reuses one", async () => {
    const hood = await openHood({ pool: { size: 2 } });
    await expect.poll(() => pooled(hood), PATIENTLY).toHaveLength(2);
    const waiting = pooled(hood);
    const box = await hood.sandbox("shop", { env: { MINE: "yes" } });
    const used = await containerOf(box);
    expect(waiting).toContain(used);
    expect((await box.exec("echo $MINE | tee a /tmp/a")).stdout).toBe("yes\n");
    await box.destroy();
    await expect.poll(() => pooled(hood), PATIENTLY).toHaveLength(2);
    expect(pooled(hood)).not.toContain(used);
    expect((await (await hood.sandbox()).exec("echo $MINE; ls -A /tmp /workspace | xargs")).stdout).toBe(
      "\n/tmp: /workspace:\n",
    );
  });

  test("stocks other limits from their second use, and replaces a container that dies", async () => {
    const hood = await openHood({ pool: { size: 1 } });
    const limits = { memoryMb: 300 };
    await hood.sandbox({ limits });
    await hood.sandbox({ limits });
    await expect.poll(() => pooled(hood), PATIENTLY).toHaveLength(2);
    const killed = pooled(hood);
    await Promise.all(killed.map((id) => docker.getContainer(id).remove({ force: true })));
    await expect.poll(() => pooled(hood).filter((id) => !killed.includes(id)), PATIENTLY).toHaveLength(2);
    const box = await hood.sandbox({ limits });
    expect((await docker.getContainer(await containerOf(box)).inspect()).HostConfig.Memory).toBe(300 * 2 ** 20);
    expect((await box.exec("true")).notice).toBeUndefined();
  });
});

describe("admission", () => {
  test("never passes the cap; the rest queue, and failures free their slot", async () => {
    const proxy = await engineProxy();
    const hood = await openHood({ dockerHost: proxy.url, maxContainers: 2, pool: { size: 2 } });
    await expect.poll(() => proxy.creates, PATIENTLY).toBe(2);
    const boxes = await Promise.all(Array.from({ length: 10 }, () => hood.sandbox({ limits: { diskMb: 99 } })));
    proxy.failCreates = 3;

    let most = 0;
    let done = false;
    // Each would time out, if waiting counted.
    const runs = Promise.allSettled(boxes.map((box) => box.exec("sleep 0.2", { timeoutMs: 2000 }))).finally(() => {
      done = true;
    });
    while (!done) most = Math.max(most, (await resourcesOf(hood.dataDir)).containers.length);
    const outcomes = (await runs).map((run) => run.value?.ending ?? run.reason.code).sort();
    expect(outcomes).toEqual([...Array(3).fill("engine_failed"), ...Array(7).fill("exited")]);
    expect(most).toBe(2);
  });

  test("two first calls for one name get one container", async () => {
    const proxy = await engineProxy();
    const hood = await openHood({ dockerHost: proxy.url });
    const boxes = await Promise.all([hood.sandbox("shop"), hood.sandbox("shop")]);
    await Promise.all(boxes.map((box) => box.exec("echo x >> ledger")));
    expect([proxy.creates, await boxes[0].files.read("ledger")]).toEqual([1, "x\nx\n"]);
  });

  test("a wait for a slot ends with a cancel, a destroy or a close, and never evicts a running command", async () => {
    const hood = await openHood({ maxContainers: 1 });
    const [busy, cancelled, destroyed, closed] = await Promise.all([1, 2, 3, 4].map(() => hood.sandbox()));
    const running = busy.exec("touch started; sleep 1000");
    await untilExists(busy, "started");
    const waits = [destroyed, closed].map((box) => box.exec("true").catch(({ code }) => code));
    expect((await cancelled.exec("true", { signal: AbortSignal.timeout(1500) })).ending).toBe("cancelled");
    await destroyed.destroy();
    expect((await busy.exec("pgrep -x sleep")).exitCode).toBe(0);
    await hood.close();
    expect(await Promise.all(waits)).toEqual(["sandbox_not_found", "closed"]);
    expect((await running).ending).toBe("sandbox_lost");
    expect(await resourcesOf(hood.dataDir)).toEqual(NOTHING);
  });
});

test("after 200 mixed and aborted calls and close(), no descriptor is left and Node exits by itself", async () => {
  const dataDir = newDataDir();
  const { code, stdout, stderr } = await startScript(`${opening({ dataDir })}
    import { readdirSync } from "node:fs";
    const descriptors = () => readdirSync("/dev/fd").length;
    await (await hood.sandbox()).exec("true");
    await hood.close();
    console.log(descriptors());

    const second = await Fumehood.open({ dataDir: ${JSON.stringify(dataDir)} });
    const boxes = await Promise.all([1, 2, 3].map(() => second.sandbox()));
    const pip = (await boxes[0].exec("python -c 'import pip._internal as p; print(p.__path__[0])'")).stdout.trim();
    const calls = [
      (box, signal) => box.exec("sleep 0.2; yes | head -c 100000", { signal, onOutput() {} }),
      (box, signal) => box.exec("cat", { signal, stdin: "x".repeat(3e6) }),
      (box, signal) => box.files.write("big", Buffer.alloc(5e6), { signal, idempotencyKey: String(Math.random()) }),
      (box, signal) => box.files.readStream("/.fumehood/bin/rg", { signal }).toArray(),
      (box, signal) => box.files.grep("import", { path: pip, signal }),
    ];
    const inBox = async () => (await boxes[0].files.list("/proc/self/fd")).length;
    await Promise.all(calls.map((call) => call(boxes[0])));
    const inBoxBefore = await inBox();
    await Promise.allSettled(Array.from({ length: 200 }, (_, n) =>
      calls[n % 5](boxes[n % 3], n % 2 ? AbortSignal.timeout(n * 3) : undefined)));
    // Up to two spare shells, with three descriptors each.
    while ((await inBox()) > inBoxBefore + 6);
    await second.close();
    for (let tries = 0; tries < 100 && process.getActiveResourcesInfo().length > 2; tries++) await new Promise((r) => setTimeout(r, 10));
    console.log(descriptors());`).ended;
  const [before, after] = stdout.trim().split("\n").map(Number);
  expect([code, stderr]).toEqual([0, ""]);
  expect(after).toBeLessThanOrEqual(before);
  expect(await resourcesOf(dataDir)).toEqual(NOTHING);
});
