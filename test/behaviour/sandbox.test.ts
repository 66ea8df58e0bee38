import { describe, expect } from "vitest";
import {
  inspectContainer,
  kubernetes,
  openHood,
  PATIENTLY,
  query,
  removeContainer,
  resourcesOf,
  test,
  untilExists,
} from "../support/fixtures.js";

const NOTHING = { containers: [], volumes: [] };
const WAIT_FOR_GO = "echo ran >> ledger; until [ -e go ]; do sleep 0.02; done; echo result";
const containerOf = async (box) => (await box.info()).containerId;

describe("a sandbox", () => {
  test("is gone after destroy(), which also ends its running command", async () => {
    const hood = await openHood();
    const box = await hood.sandbox("shop");
    const running = box.exec("touch started; sleep 1000");
    await untilExists(box, "started");
    await Promise.all([box.destroy(), box.destroy()]);
    expect(await running).toMatchObject({ ending: "sandbox_lost", notice: expect.stringContaining("destroyed") });
    expect(await resourcesOf(hood.dataDir)).toEqual(NOTHING);
    await expect(box.exec("true")).rejects.toMatchObject({ code: "sandbox_not_found" });
  });

  test("starts over with fresh", async ({ hood }) => {
    await (await hood.sandbox("any name: ü/../?")).files.write("old", "");
    await using box = await hood.sandbox("any name: ü/../?", { fresh: true });
    expect(await box.files.list()).toEqual([]);
  });

  test("gets a container with its new limits, once its running command is done", async ({ hood }) => {
    await using box = await hood.sandbox("resized");
    const running = box.exec("touch started; until [ -e go ]; do sleep 0.02; done; echo done");
    await untilExists(box, "started");
    await hood.sandbox("resized", { limits: { memoryMb: 200 } });
    await box.files.write("go", "");
    expect((await running).stdout).toBe("done\n");
    await box.exec("true");
    const { spec, HostConfig } = await inspectContainer(await containerOf(box));
    if (kubernetes) expect(spec.containers[0].resources.limits.memory).toBe("200Mi");
    else expect(HostConfig.Memory).toBe(200 * 2 ** 20);
  });

  test("that is idle loses its container and keeps its files", async () => {
    const hood = await openHood({ idleTimeoutMs: 200 });
    const box = await hood.sandbox();
    expect((await box.exec("sleep 1.5; touch a /tmp/b")).ending).toBe("exited");
    await expect.poll(async () => (await resourcesOf(hood.dataDir)).containers, PATIENTLY).toEqual([]);
    expect(await containerOf(box)).toBeNull();
    expect(await box.exec("ls . /tmp | xargs")).toMatchObject({
      stdout: ".: a /tmp:\n",
      notice: expect.stringContaining("idle"),
    });
  });
});

describe("a container that is removed", () => {
  test("while idle is replaced, and the caller is told once", async ({ box }) => {
    await box.exec("echo work > a; echo home > ~/b; touch /tmp/c; sleep 1000 &");
    const before = await removeContainer(box);
    expect(await box.exec("cat a ~/b; ls /tmp; pgrep sleep")).toMatchObject({
      stdout: "work\nhome\n",
      ending: "exited",
      notice: expect.stringMatching(/lost.*processes and \/tmp are gone/),
    });
    expect((await box.exec("true")).notice).toBeUndefined();
    expect(await containerOf(box)).not.toBe(before);
  });

  test("during a command ends it as sandbox_lost, without running it again", async ({ box }) => {
    const command = () => box.exec("echo ran >> ledger; sleep 1000", { idempotencyKey: "once" });
    const running = command();
    await untilExists(box, "ledger");
    await removeContainer(box);
    expect(await running).toMatchObject({
      ending: "sandbox_lost",
      exitCode: null,
      notice: expect.stringContaining("/tmp are gone"),
    });
    expect((await command()).ending).toBe("sandbox_lost");
    const next = await box.exec("cat ledger");
    expect([next.stdout, next.notice]).toEqual(["ran\n", undefined]);
  });

  test("explains a file that is then missing from /tmp", async ({ box }) => {
    await box.files.write("/tmp/a", "");
    await removeContainer(box);
    await expect(box.files.read("/tmp/a")).rejects.toThrow(/not found.*container was lost/);
  });
});

describe("the journal", () => {
  test("runs a keyed call once, at the same time or later, and replays its outcome", async ({ box }) => {
    const command = () => box.exec("echo x >> ledger; echo $RANDOM$RANDOM", { idempotencyKey: "exec" });
    const [first, ...repeats] = [...(await Promise.all([command(), command(), command()])), await command()];
    expect(repeats).toEqual([first, first, first]);

    const edit = () => box.files.edit("ledger", "x", "xx", { idempotencyKey: "edit" });
    expect([await edit(), await edit()]).toEqual([{ occurrences: 1 }, { occurrences: 1 }]);
    expect(await box.files.read("ledger")).toBe("xx\n");

    const remove = () => box.files.remove("later", { idempotencyKey: "remove" });
    await expect(remove()).rejects.toMatchObject({ code: "file_not_found" });
    await box.files.write("later", "");
    await expect(remove()).rejects.toMatchObject({ code: "file_not_found" });
  });

  test("refuses a key that is reused for another call", async ({ box }) => {
    await box.exec("echo a", { idempotencyKey: "key" });
    await expect(box.exec("echo b", { idempotencyKey: "key" })).rejects.toMatchObject({ code: "key_reused" });
  });

  test("never repeats a change whose outcome is unknown", async () => {
    const hood = await openHood();
    const box = await hood.sandbox();
    await box.files.write("a", "x");
    const edit = () => box.files.edit("a", "x", "xy", { idempotencyKey: "edit" });
    await edit();
    query(hood.dataDir, "UPDATE journal SET outcome = NULL");
    await expect(edit()).rejects.toMatchObject({ code: "sandbox_lost" });
    expect(await box.files.read("a")).toBe("xy");
  });

  test("a repeat that is cancelled leaves the first call running", async ({ box }) => {
    const first = box.exec(WAIT_FOR_GO, { idempotencyKey: "job" });
    await untilExists(box, "ledger");
    expect((await box.exec(WAIT_FOR_GO, { idempotencyKey: "job", signal: AbortSignal.timeout(50) })).ending).toBe(
      "cancelled",
    );
    await box.files.write("go", "");
    expect((await first).stdout).toBe("result\n");
  });
});
