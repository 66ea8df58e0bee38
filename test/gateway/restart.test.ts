import { describe, expect, test } from "vitest";
import { MIGRATIONS } from "../../gateway/storage/migrations.js";
import { PATIENTLY, query, resourcesOf, touchThroughDocker, untilExists } from "../support/fixtures.js";
import { cli, startGateway } from "../support/gateway.js";

const UNTIL_GO = "until [ -e go ]; do sleep .05; done";

describe.for(["SIGTERM", "SIGKILL"] as const)("after %s", (signal) => {
  test("the next gateway adopts the containers, and all that ran delivers its result, having run once", async () => {
    const gateway = await startGateway();
    const hood = await gateway.as("acme", "ann");
    const [box, unnamed] = [await hood.sandbox("shop"), await hood.sandbox()];
    await unnamed.exec("echo kept > /tmp/a");
    let live = "";
    const onOutput = (text) => {
      live += text;
    };
    const long = box.exec(`echo long >> ledger; echo one; ${UNTIL_GO}; echo two; exit 3`, { onOutput });
    const process = await box.spawn("echo before; cat");
    const waiting = process.wait();
    await untilExists(box, "ledger");
    const endsMeanwhile = box.exec("echo short >> ledger; touch short; sleep .5; echo ended");
    await untilExists(box, "short");
    const { containerId } = await box.info();

    expect(await gateway.process.stop(signal)).toBe(signal === "SIGTERM" ? 0 : null);
    expect((await resourcesOf(gateway.dataDir)).containers).toContain(containerId);
    const madeWhileDown = box.exec("touch go");
    await gateway.start();

    expect((await madeWhileDown).notice).toBeUndefined();
    expect([await long, live]).toMatchObject([{ stdout: "one\ntwo\n", exitCode: 3 }, "one\ntwo\n"]);
    expect((await endsMeanwhile).stdout).toBe("ended\n");
    await process.end("after\n");
    expect([(await waiting).exitCode, (await process.logs()).text]).toEqual([0, "before\nafter\n"]);
    expect([await box.files.read("ledger"), (await box.info()).containerId]).toEqual(["long\nshort\n", containerId]);
    expect(await unnamed.files.read("/tmp/a")).toBe("kept\n");
    const trail = (await hood.audit()).filter(({ detail }) => detail.command?.startsWith("echo long"));
    expect(trail).toMatchObject([{ outcome: "exited", exitCode: 3 }]);
  });

  test("a stream of calls goes on, with none lost or doubled", async () => {
    const gateway = await startGateway();
    const box = await (await gateway.as("acme")).sandbox();
    let restarted = false;
    const work = async (worker) => {
      const results = [];
      for (let n = 0; !restarted; n++)
        results.push([`${worker}.${n}`, await box.exec(`echo ${worker}.${n} >> ledger`)]);
      return results;
    };
    const workers = Promise.all([1, 2, 3].map(work));
    for (let round = 0; round < 2; round++) {
      await box.exec("sleep .2");
      await gateway.restart(signal);
    }
    restarted = true;
    const results = (await workers).flat();
    const lines = (await box.files.read("ledger")).trim().split("\n");
    // A kill between the intent and the send leaves a call that says it was lost, and never ran.
    const lost = results.filter(([, { ending }]) => ending === "sandbox_lost");
    expect(lost.length).toBeLessThanOrEqual(signal === "SIGTERM" ? 0 : 6);
    const ran = results.filter(([, { exitCode }]) => exitCode === 0).map(([line]) => line);
    expect([lines.sort(), ran.length + lost.length]).toEqual([ran.sort(), results.length]);
  });
});

test("a container that is slow to answer the next gateway keeps its command", async () => {
  const gateway = await startGateway();
  const box = await (await gateway.as("acme")).sandbox();
  const running = box.exec(`touch begun; ${UNTIL_GO}; kill -STOP $PPID; sleep 9; kill -CONT $PPID; echo done`);
  await untilExists(box, "begun");
  const { containerId } = await box.info();
  await gateway.process.stop("SIGKILL");
  await touchThroughDocker(containerId, "go");
  await gateway.start();
  expect(await running).toMatchObject({ ending: "exited", stdout: "done\n" });
});

test("a drain refuses new calls, and waits for one that could not be picked up again", async () => {
  const gateway = await startGateway();
  const token = await gateway.token("acme");
  const box = await (await gateway.connect(token)).sandbox("shop");
  const running = gateway.rest(token, "/v1/sandboxes/shop/exec", {
    json: { command: `touch a; ${UNTIL_GO}; echo done` },
  });
  await untilExists(box, "a");
  const { containerId } = await box.info();
  const stopped = gateway.process.stop();
  await expect.poll(async () => (await gateway.rest(undefined, "/readyz")).status, PATIENTLY).toBe(503);
  const refused = await gateway.rest(token, "/v1/sandboxes");
  expect([refused.status, refused.headers.get("retry-after")]).toEqual([503, "1"]);
  await touchThroughDocker(containerId, "go");
  expect([(await (await running).json()).stdout, await stopped]).toEqual(["done\n", 0]);
});

test("after an upgrade, an outdated container finishes its command and is then replaced", async () => {
  const gateway = await startGateway();
  const box = await (await gateway.as("acme")).sandbox("shop");
  const running = box.exec(`touch a; ${UNTIL_GO}; echo done`);
  await untilExists(box, "a");
  const { containerId } = await box.info();
  await gateway.restart("SIGTERM", { limits: { memoryMb: 512 } });
  await box.files.write("go", "");
  expect((await running).stdout).toBe("done\n");
  expect((await box.exec("ls")).stdout).toBe("a\ngo\n");
  expect((await box.info()).containerId).not.toBe(containerId);
});

test("a second gateway on the folder is refused, and so is a database from a newer version", async () => {
  const gateway = await startGateway();
  const serveAgain = () => cli(["serve", "--port", "0", "--data-dir", gateway.dataDir]);
  expect(await serveAgain()).toMatchObject({ code: 125, stderr: expect.stringContaining("Another gateway") });

  await gateway.process.stop();
  query(gateway.dataDir, "UPDATE instance SET version = version + 1");
  expect(await serveAgain()).toMatchObject({ code: 125, stderr: expect.stringContaining("Upgrade Fumehood") });
  expect(query(gateway.dataDir, "SELECT version FROM instance")).toEqual([{ version: MIGRATIONS.length + 1 }]);
});
