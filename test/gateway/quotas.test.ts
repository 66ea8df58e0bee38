import { expect, test } from "vitest";
import { PATIENTLY, resourcesOf } from "../support/fixtures.js";
import { startGateway } from "../support/gateway.js";

const untilQueued = (gateway, count) =>
  expect.poll(() => gateway.metric("fumehood_queue_length"), PATIENTLY).toBe(count);

test("one tenant's burst does not starve another", async () => {
  const gateway = await startGateway({ maxContainers: 1 });
  const [greedy, modest] = [await gateway.as("greedy"), await gateway.as("modest")];
  const blocker = await (await greedy.sandbox()).spawn("cat");
  const order = [];
  async function task(hood, name) {
    await using box = await hood.sandbox();
    await box.exec("true");
    order.push(name);
  }
  const burst = Array.from({ length: 8 }, () => task(greedy, "greedy"));
  await untilQueued(gateway, 8);
  const late = task(modest, "modest");
  await untilQueued(gateway, 9);
  await blocker.end();
  await Promise.all([...burst, late]);
  expect(order.indexOf("modest")).toBeLessThan(2);
});

test("by default one tenant cannot take every container", async () => {
  const gateway = await startGateway({ maxContainers: 4 });
  const greedy = await gateway.as("greedy");
  for (let n = 0; n < 3; n++) await (await greedy.sandbox()).spawn("cat");
  (await greedy.sandbox()).exec("true").catch(() => {});
  await untilQueued(gateway, 1);
  expect((await (await (await gateway.as("modest")).sandbox()).exec("echo in")).stdout).toBe("in\n");
  expect(await gateway.metric("fumehood_queue_length")).toBe(1);
});

test("a full queue answers 429 with Retry-After, and the client waits its turn", async () => {
  const gateway = await startGateway({ tenants: { acme: { containers: 1, queue: 1 } } });
  const token = await gateway.token("acme");
  const hood = await gateway.connect(token);
  const [busy, queued, refused] = await Promise.all(["a", "b", "c"].map((name) => hood.sandbox(name)));
  const blocker = await busy.spawn("cat");
  const waiting = queued.exec("echo b");
  await untilQueued(gateway, 1);

  const answer = await gateway.rest(token, "/v1/sandboxes/c/exec", { json: { command: "touch never" } });
  const { error } = await answer.json();
  expect([answer.status, answer.headers.get("retry-after"), error.code]).toEqual([429, "1", "queue_full"]);
  const patient = refused.exec("ls; echo c");
  await blocker.end();
  expect([(await waiting).stdout, (await patient).stdout]).toEqual(["b\n", "c\n"]);
});

test("at capacity, an idle container makes room, and one with a running job does not", async () => {
  const gateway = await startGateway({ maxContainers: 2 });
  const [working, idle, newcomer] = await Promise.all(
    ["a", "b", "c"].map(async (tenant) => (await gateway.as(tenant)).sandbox()),
  );
  await working.spawn("sleep 1000");
  await idle.files.write("a", "kept");
  await newcomer.exec("true");
  const has = async (box) => (await box.info()).containerId !== null;
  expect(await Promise.all([working, idle, newcomer].map(has))).toEqual([true, false, true]);
  expect((await resourcesOf(gateway.dataDir)).containers).toHaveLength(2);
  expect([await idle.files.read("a"), (await working.processes())[0].ending]).toEqual(["kept", null]);
});

test("the number of sandboxes, calls and connections is limited for each tenant", async () => {
  const gateway = await startGateway({
    quota: { sandboxes: 2, connections: 1 },
    tenants: { slow: { callsPerSecond: 2 } },
  });
  const hood = await gateway.as("acme", "ann");
  const made = await Promise.allSettled(["a", "b", "c", "d"].map((name) => hood.sandbox(name)));
  expect(made.flatMap(({ reason }) => reason?.code ?? [])).toEqual(["quota_exceeded", "quota_exceeded"]);
  await made.find(({ value }) => value).value.destroy();
  await hood.sandbox("e");
  await expect(gateway.as("acme", "bob")).rejects.toMatchObject({ code: "rate_limited" });

  const [slow, other] = [await gateway.token("slow"), await gateway.token("other")];
  const statuses = async (token) =>
    new Set(
      await Promise.all(Array.from({ length: 30 }, async () => (await gateway.rest(token, "/v1/sandboxes")).status)),
    );
  expect([await statuses(slow), await statuses(other)]).toEqual([new Set([200, 429]), new Set([200])]);
});
