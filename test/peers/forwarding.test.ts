import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { execute, read, write } from "../support/agent.js";
import { folderWith, newDataDir, PATIENTLY, query, untilExists } from "../support/fixtures.js";
import { cli, networkTo, startGateway } from "../support/gateway.js";
import { asking, results } from "../support/hosted.js";
import { newBucketFolder, startPeers } from "../support/peers.js";
import { objectsUnder, S3_ENV } from "../support/s3.js";

const has = (text) => expect.stringContaining(text);

test("any gateway serves a sandbox that another holds, with all that a call can carry", async () => {
  const {
    gateways: [a, b],
    token,
  } = await startPeers(2);
  const held = await a.hood.sandbox("shop");
  await held.exec("echo here > /tmp/mark");
  const box = await b.hood.sandbox("shop", { env: { A: "set through b" } });
  let live = "";
  const run = await box.exec("cat /tmp/mark -; echo $A >&2; exit 3", {
    stdin: "in\n",
    onOutput: (text) => (live += text),
  });
  expect([run, live.length]).toMatchObject([{ exitCode: 3, stdout: "here\nin\n", stderr: "set through b\n" }, 22]);

  const bytes = randomBytes(20e6);
  await box.files.write("big", bytes);
  expect((await box.files.readBytes("big")).equals(bytes)).toBe(true);
  await expect(box.files.read("missing")).rejects.toMatchObject({ code: "file_not_found" });
  await box.push(folderWith({ page: "served" }));
  await box.spawn("python -m http.server --bind 127.0.0.1 8000");
  await box.exec("until curl -sf 127.0.0.1:8000; do sleep .05; done");
  await using forward = await box.forward(8000);
  expect(await (await fetch(`${forward.url}/page`)).text()).toBe("served");

  const stop = new AbortController();
  const cancelled = box.exec("echo begun; touch begun; sleep 1000", { signal: stop.signal });
  await untilExists(held, "begun");
  stop.abort();
  expect(await cancelled).toMatchObject({ ending: "cancelled", stdout: "begun\n" });

  await Promise.all([held, box].map((one) => one.exec("echo once >> ledger", { idempotencyKey: "k" })));
  const overRest = await b.rest(token, "/v1/sandboxes/shop/exec", { json: { command: "cat ledger" } });
  expect((await overRest.json()).stdout).toBe("once\n");
  expect((await b.hood.audit()).filter(({ detail }) => detail.command === "cat ledger")).toMatchObject([
    { outcome: "exited" },
  ]);
  await expect((await b.as("acme", "bob")).find(box.id)).rejects.toMatchObject({ code: "sandbox_not_found" });

  const { id } = await box.snapshot();
  expect(await (await b.hood.sandbox({ from: id })).files.read("ledger")).toBe("once\n");
  await box.destroy();
  await expect(held.exec("true")).rejects.toMatchObject({ code: "sandbox_not_found" });
});

test("a client that is cut off from a forwarded command gets the rest of it, and first calls on all at once share a container", async () => {
  const { gateways, token } = await startPeers(3);
  const codes = await Promise.all(
    gateways.map(async ({ hood }) => (await (await hood.sandbox("shop")).exec("echo x >> /tmp/all")).exitCode),
  );
  const held = await gateways[0].hood.find("shop");
  expect([codes, (await held.exec("cat /tmp/all")).stdout]).toEqual([[0, 0, 0], "x\nx\nx\n"]);

  for (const gateway of gateways) {
    const network = await networkTo(gateway.url);
    const box = await (await gateway.connect(token, { url: network.url })).find("shop");
    let live = "";
    const script = "rm -f go; echo one; until [ -e go ]; do sleep .02; done; echo two";
    const run = box.exec(script, { onOutput: (text) => (live += text) });
    await expect.poll(() => live, PATIENTLY).toBe("one\n");
    network.cut();
    await held.exec("touch go");
    expect([(await run).stdout, live]).toEqual(["one\ntwo\n", "one\ntwo\n"]);
  }
});

test("any gateway serves a thread and its runs, one at a time", async () => {
  const {
    gateways: [a, b],
  } = await startPeers(2);
  await a.client.threads.create({ threadId: "t" });
  const waits = asking(execute("echo x >> ledger; touch begun; until [ -e go ]; do sleep .05; done; cat ledger"));
  const started = await Promise.allSettled([a, b].map(({ client }) => client.runs.create("t", "agent", waits)));
  expect(started.map(({ reason }) => reason?.status ?? 200).sort()).toEqual([200, 409]);
  const { run_id } = started.find(({ value }) => value).value;

  const joined = [a, b].map(({ client }) => Array.fromAsync(client.runs.joinStream("t", run_id)));
  await (await b.hood.sandbox("thread:t")).files.write("go", "");
  for (const events of await Promise.all(joined)) {
    expect(results(events.findLast(({ event }) => event === "values").data)).toEqual(["x\n"]);
  }
  await a.client.runs.wait("t", "agent", asking(write("/memories/a", "kept")));
  expect(results(await b.client.runs.wait("t", "agent", asking(read("/memories/a"))))).toEqual([has("kept")]);
  for (const [starts, cancels] of [
    [a, b],
    [b, a],
  ]) {
    const long = await starts.client.runs.create("t", "agent", asking(execute("sleep 1000")));
    await cancels.client.runs.cancel("t", long.run_id);
    expect((await starts.client.runs.get("t", long.run_id)).status).toBe("interrupted");
  }
  await b.client.threads.delete("t");
  expect([await a.client.threads.search(), await a.hood.list()]).toEqual([[], []]);
});

test("quotas hold across gateways", async () => {
  const quota = { sandboxes: 6, containers: 2, runs: 1, connections: 4 };
  const { gateways, token, dataDir } = await startPeers(2, { quota, pool: { size: 1 } });
  const made = await Promise.allSettled(Array.from({ length: 12 }, (_, n) => gateways[n % 2].hood.sandbox(`box${n}`)));
  expect(made.map(({ reason }) => reason?.code ?? "made").sort()).toEqual([
    ...Array(6).fill("made"),
    ...Array(6).fill("quota_exceeded"),
  ]);

  const boxes = await Promise.all(
    made.flatMap(({ value }) => value ?? []).map(({ id }, n) => gateways[n % 2].hood.find(id)),
  );
  const spans = await Promise.all(
    boxes.map(async (box) => (await box.exec("date +%s%3N; sleep 1; date +%s%3N")).stdout.split("\n").map(Number)),
  );
  expect(
    Math.max(...spans.map(([at]) => spans.filter(([from, to]) => from <= at && at < to).length)),
  ).toBeLessThanOrEqual(2);
  await Promise.all(boxes.map((box) => box.destroy()));
  expect(query(dataDir, "SELECT * FROM places")).toEqual([]);

  const json = { ...asking(execute("sleep 1000")), if_not_exists: "create" };
  const runs = await Promise.all([0, 1, 2, 3].map((n) => gateways[n % 2].rest(token, `/threads/t${n}/runs`, { json })));
  expect(runs.map(({ status }) => status).sort()).toEqual([200, 429, 429, 429]);
  const more = await Promise.allSettled([0, 1, 2, 3].map((n) => gateways[n % 2].connect(token)));
  expect(more.filter(({ value }) => value)).toHaveLength(2);
  for (const { thread_id } of await gateways[0].client.threads.search())
    await gateways[0].client.threads.delete(thread_id);
});

test("a gateway with another key gets no call through, and one that lacks a setting, or runs alone, does not start", async () => {
  const {
    gateways: [a],
    add,
    config,
    env,
  } = await startPeers(1);
  await (await a.hood.sandbox("shop")).exec("true");
  const stranger = await add({ FUMEHOOD_SECRETS_KEY: "another-0123456789abcdef0123456789abcdef" });
  const box = await a.hood.find("shop");
  const call = stranger.rest(await a.token("acme"), "/v1/sandboxes/shop/exec", {
    json: { command: "touch a" },
    headers: { "fumehood-user": "ann" },
  });
  expect([(await (await call).json()).error.reason, (await box.exec("ls")).stdout]).toEqual([
    has("FUMEHOOD_SECRETS_KEY"),
    "",
  ]);

  await expect(startGateway({}, { env })).rejects.toThrow(/Another gateway.*peerAddress/);
  await expect(startGateway({ ...config, snapshotStore: undefined }, { env })).rejects.toThrow("needs snapshotStore");
  await expect(startGateway({ ...config, peerAddress: "0.0.0.0:1" }, { env })).rejects.toThrow("like 10.0.0.5:7412");
  await expect(startGateway(config, { env: { ...env, AWS_SECRET_ACCESS_KEY: "wrong" } })).rejects.toThrow(
    /bucket.*403/,
  );
});

test("snapshots are in the bucket, leave it when removed, and move to a data folder in a backup", async () => {
  const [snapshotStore, env] = [newBucketFolder(), S3_ENV];
  const gateway = await startGateway({ snapshotStore }, { env });
  const token = await gateway.token("acme");
  const box = await (await gateway.connect(token)).sandbox("shop");
  const megabytes = async () =>
    (await objectsUnder(snapshotStore.endpoint, snapshotStore.prefix)).reduce((sum, { Size }) => sum + Size, 0) /
    2 ** 20;
  const { stdout: sums } = await box.exec(
    "head -c 40M /dev/urandom > a; head -c 3M /dev/urandom | split -b 3K; cat x* | sha1sum",
  );
  const first = await box.snapshot();
  await box.exec("rm a");
  const { id } = await box.snapshot();
  expect(await megabytes()).toBeCloseTo(43, 0);
  await box.removeSnapshot(first.id);
  expect(await megabytes()).toBeCloseTo(3, 0);
  await box.exec("rm x*");

  const backup = await cli(
    ["backup", "-", "--data-dir", gateway.dataDir, "--config", `${gateway.dataDir}/config.json`],
    { env },
  );
  const dataDir = newDataDir();
  expect((await cli(["restore", "-", "--data-dir", dataDir], { input: backup.bytes })).code).toBe(0);
  for (const one of [box, await (await (await startGateway({}, { dataDir })).connect(token)).find("shop")]) {
    await one.restore(id);
    expect((await one.exec("cat x* | sha1sum")).stdout).toBe(sums);
  }
});
