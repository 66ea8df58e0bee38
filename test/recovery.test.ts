import { describe, expect, onTestFinished } from "vitest";
import { DockerEngine } from "../gateway/engine/docker/docker-engine.js";
import { volumesOf } from "../gateway/sandboxes/launch.js";
import { opening, startScript } from "./support/child.js";
import { engineProxy } from "./support/engine-proxy.js";
import {
  docker,
  engine,
  instanceIdOf,
  newDataDir,
  openHood,
  PATIENTLY,
  query,
  removeContainer,
  resourcesOf,
  test,
} from "./support/fixtures.js";

const WAIT_FOR_GO = "echo ran >> ledger; until [ -e go ]; do sleep 0.02; done; echo result";

/** Another process, whose sandbox "shop" is in the middle of a command with the key "job". */
async function ownerMidCommand(options) {
  const owner = startScript(`${opening({ pool: { size: 0 }, ...options })}
    const box = await hood.sandbox("shop");
    const running = box.exec(${JSON.stringify(WAIT_FOR_GO)}, { idempotencyKey: "job" });
    await box.exec("touch /tmp/same-container; until [ -e ledger ]; do sleep 0.02; done");
    console.log("ready");
    console.log((await running).ending);
    console.log(await box.exec("echo stale >> ledger").catch((error) => error.code));
    await hood.close();`);
  await owner.printed("ready");
  return owner;
}

describe("after kill -9 of the owner", () => {
  test("named sandboxes are adopted, all else is removed, and foreign containers are untouched", async ({
    box: foreign,
  }) => {
    await foreign.exec("touch /tmp/alive");
    const dataDir = newDataDir();
    const owner = startScript(`${opening({ dataDir })}
      for (const name of ["a", "b", undefined]) await (await hood.sandbox(name)).exec("touch work /tmp/scratch; sleep 1000 & until pgrep -x sleep; do :; done");
      console.log("ready");`);
    await owner.printed("ready");
    await owner.kill();

    const hood = await openHood({ dataDir });
    const boxes = [await hood.sandbox("a"), await hood.sandbox("b")];
    const adopted = await Promise.all(boxes.map(async (box) => (await box.info()).containerId));
    // The engine may still have been creating a pooled container when the owner died.
    const running = await docker.listContainers({ filters: { id: (await resourcesOf(dataDir)).containers } });
    expect(running.map(({ Id }) => Id).sort()).toEqual(adopted.sort());
    for (const box of boxes) {
      const run = await box.exec("ls work /tmp/scratch && pgrep -cx sleep");
      expect([run.stdout, run.notice]).toEqual(["/tmp/scratch\nwork\n1\n", undefined]);
      await box.destroy();
    }
    await hood.close();
    await (await openHood({ dataDir })).close();
    expect(await resourcesOf(dataDir)).toEqual({ containers: [], volumes: [] });
    expect((await foreign.exec("ls /tmp")).stdout).toBe("alive\n");
  });

  test("a container that the engine finished creating too late is removed with its volumes", async () => {
    const first = await openHood();
    const { dataDir } = first;
    const { image, limits } = await (await first.sandbox()).info();
    await first.close();
    const volumes = Object.values(volumesOf("late")).map((id, index) => ({ id, path: `/${index}` }));
    const late = { sandboxId: "late", image, limits, command: ["true"], volumes, readOnly: [], newVolumes: true };
    await new DockerEngine(engine, instanceIdOf(dataDir), { defaultImage: image }).create(late);
    expect((await resourcesOf(dataDir)).volumes).toHaveLength(2);
    await openHood({ dataDir });
    expect(await resourcesOf(dataDir)).toEqual({ containers: [], volumes: [] });
  });

  test("a container that was still starting is replaced, and nobody is told of a loss", async () => {
    const [dataDir, proxy] = [newDataDir(), await engineProxy()];
    proxy.holdStarts = true;
    const owner = startScript(`${opening({ dataDir, dockerHost: proxy.url, pool: { size: 0 } })}
      await (await hood.sandbox("shop")).exec("touch never");`);
    await expect.poll(() => proxy.heldStarts, PATIENTLY).toBe(1);
    await owner.kill();

    const box = await (await openHood({ dataDir })).sandbox("shop");
    const run = await box.exec("touch first; ls");
    expect([run.stdout, run.notice]).toEqual(["first\n", undefined]);
    expect((await resourcesOf(dataDir)).containers).toEqual([(await box.info()).containerId]);
  });

  test("a repeated call joins the command that is still running, which runs once", async () => {
    const dataDir = newDataDir();
    await (await ownerMidCommand({ dataDir })).kill();
    const box = await (await openHood({ dataDir })).sandbox("shop");
    const joined = box.exec(WAIT_FOR_GO, { idempotencyKey: "job" });
    await box.files.write("go", "");
    expect(await joined).toMatchObject({ ending: "exited", stdout: "result\n" });
    expect(await box.files.read("ledger")).toBe("ran\n");
  });

  test("containers remove themselves if nobody returns, and the command is then lost, not repeated", async () => {
    const dataDir = newDataDir();
    await (await ownerMidCommand({ dataDir, orphanTimeoutMs: 3000, pool: { size: 1 } })).kill();
    const running = async () =>
      docker.listContainers({
        filters: { label: [`fumehood.instance=${instanceIdOf(dataDir)}`] },
      });
    await expect.poll(running, PATIENTLY).toEqual([]);

    const box = await (await openHood({ dataDir })).sandbox("shop");
    const repeated = await box.exec(WAIT_FOR_GO, { idempotencyKey: "job" });
    expect(repeated).toMatchObject({ ending: "sandbox_lost", notice: expect.stringContaining("/tmp are gone") });
    expect(await box.files.read("ledger")).toBe("ran\n");
  });

  test("an outdated container finishes its job, and is then replaced", async () => {
    const dataDir = newDataDir();
    await (await ownerMidCommand({ dataDir })).kill();
    query(dataDir, "UPDATE sandboxes SET container_spec = 'an older image'");
    const box = await (await openHood({ dataDir })).sandbox("shop");
    const joined = box.exec(WAIT_FOR_GO, { idempotencyKey: "job" });
    expect((await box.exec("ls /tmp")).stdout).toBe("same-container\n");
    await box.files.write("go", "");
    expect((await joined).stdout).toBe("result\n");
    expect(await box.exec("ls /tmp")).toMatchObject({
      stdout: "",
      notice: expect.stringContaining("image or limits changed"),
    });
  });

  test("in the middle of a transfer, the next owner attaches and finds the file whole", async () => {
    const dataDir = newDataDir();
    for (let round = 0; round < 6; round++) {
      const owner = startScript(`${opening({ dataDir, pool: { size: 0 } })}
        const box = await hood.sandbox("shop");
        await box.prepare(() => box.exec("head -c 30M /dev/zero > big"));
        console.log((await box.exec("echo x >> /tmp/rounds; wc -l < /tmp/rounds; tr -cd '\\\\0' < big | wc -c; wc -c < big")).stdout);
        const again = (work) => work().then(() => again(work));
        again(() => box.files.write("big", Buffer.alloc(30 * 2 ** 20)));
        again(() => box.files.readBytes("big"));
        setTimeout(() => process.kill(process.pid, "SIGKILL"), ${30 + 17 * round});`);
      const { stdout, stderr } = await owner.ended;
      expect([stdout, stderr]).toEqual([`${round + 1}\n${30 * 2 ** 20}\n${30 * 2 ** 20}\n\n`, ""]);
    }
  });
});

describe("a lease", () => {
  test("keeps a second process out until the first lets go", async () => {
    const first = await openHood();
    await (await first.sandbox("shop")).exec("touch a /tmp/b");
    const unnamed = await first.sandbox();
    await unnamed.exec("touch mine");
    const box = await (await openHood({ dataDir: first.dataDir })).sandbox("shop");
    for (const call of [() => box.exec("ls"), () => box.destroy()]) {
      await expect(call()).rejects.toMatchObject({ code: "sandbox_busy", message: expect.stringContaining("gateway") });
    }
    expect((await unnamed.exec("ls")).stdout).toBe("mine\n");
    await first.close();
    expect(await box.exec("ls")).toMatchObject({ stdout: "a\n", notice: expect.stringContaining("closed") });
  });

  test("of a frozen process is taken over when it expires, and that process cannot act when it wakes", async () => {
    const dataDir = newDataDir();
    const owner = await ownerMidCommand({ dataDir });
    owner.child.kill("SIGSTOP");
    onTestFinished(() => void owner.child.kill("SIGCONT"));
    const box = await (await openHood({ dataDir })).sandbox("shop");
    await expect.poll(() => box.exec("touch go").catch(({ code }) => code), PATIENTLY).toMatchObject({ exitCode: 0 });
    expect((await box.exec(WAIT_FOR_GO, { idempotencyKey: "job" })).stdout).toBe("result\n");

    owner.child.kill("SIGCONT");
    expect(await owner.ended).toMatchObject({ code: 0, stdout: "ready\nsandbox_lost\nsandbox_busy\n", stderr: "" });
    expect((await box.exec("cat ledger; ls /tmp")).stdout).toBe("ran\nsame-container\n");
  });
});

test("a container that dies during writes leaves no part of a file", async ({ box }) => {
  await box.files.write("old", "whole");
  async function* endless() {
    yield Buffer.alloc(1e6);
    await new Promise(() => {});
  }
  const writes = Promise.allSettled(["old", "new"].map((path) => box.files.write(path, endless())));
  await box.exec("until [ $(find . -size +900k | wc -l) = 2 ]; do sleep .02; done");
  await removeContainer(box);
  expect((await writes).map(({ reason }) => reason.code)).toEqual(["sandbox_lost", "sandbox_lost"]);
  await expect.poll(async () => (await box.exec("ls -A; cat old")).stdout, PATIENTLY).toBe("old\nwhole");
});
