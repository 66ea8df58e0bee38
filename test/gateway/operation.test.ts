import { statfsSync } from "node:fs";
import { expect, test } from "vitest";
import { engineProxy } from "../support/engine-proxy.js";
import { PATIENTLY, query, removeContainer, resourcesOf, untilExists } from "../support/fixtures.js";
import { startGateway } from "../support/gateway.js";

test("the log is JSON, and the metrics count calls; neither holds a command", async () => {
  const gateway = await startGateway();
  const box = await (await gateway.as("acme", 'ann"\n{')).sandbox();
  await box.exec("echo made-up-secret");
  await box.files.read("missing").catch(() => {});
  expect(await gateway.metric("fumehood_containers")).toBe(1);
  await removeContainer(box);

  await expect.poll(() => gateway.log().map(({ msg }) => msg), PATIENTLY).toContain("container lost");
  expect(gateway.log()).toContainEqual(
    expect.objectContaining({ level: "info", operation: "exec", tenant: "acme", user: 'ann"\n{', outcome: "exited" }),
  );
  expect(gateway.process.output.stdout).not.toContain("made-up-secret");
  const counted = ['calls_total{operation="files.read",outcome="file_not_found"}', "containers_lost_total"];
  expect(await Promise.all(counted.map((name) => gateway.metric(`fumehood_${name}`)))).toEqual([1, 1]);
});

test("it is healthy but not ready while the engine does not answer", async () => {
  const proxy = await engineProxy();
  const gateway = await startGateway({ dockerHost: proxy.url });
  const statuses = () =>
    Promise.all(["/healthz", "/readyz"].map(async (path) => (await gateway.rest("", path)).status));
  expect(await statuses()).toEqual([200, 200]);
  proxy.hang = true;
  expect(await statuses()).toEqual([200, 503]);
  proxy.hang = false;
  expect(await statuses()).toEqual([200, 200]);
});

test("one trail says who ran or changed what, by any interface, and how it ended", async () => {
  const gateway = await startGateway({ sweepEveryMs: 200 });
  const [token, service] = [await gateway.token("acme", "ann"), await gateway.token("acme")];
  const hood = await gateway.connect(token);
  const box = await hood.sandbox("shop", { env: { A: "made-up-secret" } });
  await box.files.write("a", "made-up-secret");
  await box.files.read("a");
  await box.files.edit("a", "absent", "made-up-secret").catch(() => {});
  await box.exec("sleep 9", { timeoutMs: 50, env: { B: "made-up-secret" } });
  await gateway.rest(service, "/v1/sandboxes/shop/exec", {
    json: { command: "exit 4" },
    headers: { "fumehood-user": "ann" },
  });
  await box.spawn("exit 5");
  await expect.poll(async () => (await hood.audit())[0].outcome, PATIENTLY).toBe("exited");
  await box.destroy();
  await hood.sandbox({ image: "other" }).catch(() => {});

  const trail = (await hood.audit()).reverse();
  const by = (secret) => ({ tenant: "acme", user: "ann", token: secret.split("_")[1] });
  expect(trail).toMatchObject([
    { ...by(token), operation: "sandbox.open", sandboxName: "shop", outcome: "ok" },
    { operation: "files.write", detail: { path: "a" }, outcome: "ok" },
    { operation: "files.edit", outcome: "no_match" },
    { operation: "exec", detail: { command: "sleep 9" }, outcome: "timeout" },
    { ...by(service), operation: "exec", outcome: "exited", exitCode: 4 },
    { operation: "process.spawn", outcome: "exited", exitCode: 5 },
    { operation: "sandbox.destroy", sandboxId: box.id, outcome: "ok" },
    { operation: "sandbox.open", outcome: "forbidden" },
  ]);
  expect(JSON.stringify(trail)).not.toContain("made-up-secret");
  expect(await hood.audit({ before: trail[2].id, limit: 1 })).toEqual([trail[1]]);
  const seenBy = async (who) => (await (await who).audit()).length;
  const readers = [gateway.connect(service), gateway.as("other"), gateway.connect(gateway.admin)];
  expect(await Promise.all(readers.map(seenBy))).toEqual([8, 0, expect.toSatisfy((count) => count > 8)]);
});

test("audit and journal entries expire", async () => {
  const gateway = await startGateway({ sweepEveryMs: 100, auditRetentionMs: 4000, journalRetentionMs: 500 });
  const box = await (await gateway.as("acme")).sandbox();
  await box.exec("true");
  await box.exec("true", { idempotencyKey: "k", timeoutMs: 3500 });
  const counts = () => ["audit", "journal"].map((table) => query(gateway.dataDir, `SELECT * FROM ${table}`).length);
  expect(counts()).toEqual([expect.toSatisfy((count) => count > 0), 2]);
  // The first call's key is the client's own, which is kept for as long as the client may try again.
  await expect.poll(counts, PATIENTLY).toEqual([0, 1]);
});

test("usage measures files, and prune destroys only what is old and not at work", async () => {
  const gateway = await startGateway();
  const hood = await gateway.as("acme");
  const [old, working] = [await hood.sandbox("old"), await hood.sandbox("working")];
  await old.exec("head -c 3M /dev/urandom > a; head -c 2M /dev/urandom > ~/b");
  await working.spawn("touch a; sleep 1000");
  await untilExists(working, "a");
  const admin = await gateway.connect(gateway.admin);
  const { sandboxes, databaseBytes } = await admin.usage();
  expect([sandboxes.map(({ bytes }) => Math.round(bytes / 2 ** 20)), databaseBytes > 0]).toEqual([[5, 0], true]);

  const names = (list) => list.map(({ name }) => name);
  expect(await admin.prune({ olderThanMs: 60_000 })).toEqual([]);
  expect(names(await admin.prune({ olderThanMs: 0, dryRun: true }))).toEqual(["old"]);
  expect(names(await hood.list())).toEqual(["old", "working"]);
  expect(names(await admin.prune({ olderThanMs: 0 }))).toEqual(["old"]);
  expect([names(await hood.list()), (await resourcesOf(gateway.dataDir)).volumes.length]).toEqual([["working"], 2]);
  expect((await hood.audit())[0]).toMatchObject({ operation: "sandbox.prune", sandboxName: "old" });
});

test("on a nearly full disk new sandboxes are refused, and old ones work", async () => {
  const gateway = await startGateway();
  const hood = await gateway.as("acme");
  await (await hood.sandbox("shop")).files.write("a", "kept");
  const { bavail, bsize } = statfsSync(gateway.dataDir);
  await gateway.restart("SIGTERM", { minFreeDiskMb: Math.floor((0.7 * bavail * bsize) / 2 ** 20) });
  for (const [name, options] of [["new"], ["shop", { fresh: true }]]) {
    await expect(hood.sandbox(name, options)).rejects.toMatchObject({
      code: "disk_full",
      hint: expect.stringContaining("fumehood prune"),
    });
  }
  expect(await (await hood.sandbox("shop")).files.read("a")).toBe("kept");
});
