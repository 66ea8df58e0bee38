import { statfsSync } from "node:fs";
import { describe, expect } from "vitest";
import { docker, kubernetes, onGvisor, openHood, PATIENTLY, requires, test } from "../support/fixtures.js";

const HOG = "python -c 'x = [bytearray(b\"x\") * 10**7 for _ in range(100)]'";

/** gVisor's kernel shares the box's memory and processor, so these floods may take the container with them. */
const onLinux = test.skipIf(onGvisor);

if (onGvisor)
  test.for([
    ["memory", HOG, { memoryMb: 128 }],
    ["/tmp's inodes", "seq -f /tmp/%g 1000000 | xargs touch", { memoryMb: 128 }],
    ["processes", "python -c 'import os\nwhile True:\n try: os.fork()\n except OSError: pass'", { processes: 128 }],
    ["a fork bomb", ":(){ :|:& };: ; sleep 100", { processes: 128 }],
  ])(
    "under gVisor, a flood of %s fails, and costs no files and no neighbour",
    async ([, command, limits], { hood, box: neighbour }) => {
      await using box = await hood.sandbox({ limits });
      await Promise.all([box.files.write("kept", "yes"), neighbour.exec("touch /tmp/alive")]);
      expect((await box.exec(command, { timeoutMs: 10_000 })).exitCode).not.toBe(0);
      await expect.poll(async () => (await box.exec("cat kept")).stdout, PATIENTLY).toBe("yes");
      expect((await neighbour.exec("ls /tmp")).stdout).toBe("alive\n");
    },
  );

describe("memory", () => {
  onLinux("past the limit ends the command and not the sandbox", async ({ hood }) => {
    await using box = await hood.sandbox({ limits: { memoryMb: 128 } });
    await box.exec("touch /tmp/kept");
    expect(await box.exec(HOG)).toMatchObject({
      ending: "out_of_memory",
      notice: "The command used more than the sandbox's 128 MB and was killed. Raise limits.memoryMb.",
    });
    const next = await box.exec("ls /tmp; exit 137");
    expect([next.ending, next.exitCode, next.stdout, next.notice]).toEqual(["exited", 137, "kept\n", undefined]);
  });

  onLinux("is mentioned even when a pipeline hides the kill", async ({ hood }) => {
    await using box = await hood.sandbox({ limits: { memoryMb: 128 } });
    expect(await box.exec(`${HOG} | cat`)).toMatchObject({
      ending: "exited",
      notice: expect.stringContaining("128 MB"),
    });
  });

  onLinux("cannot be used up through /tmp and /dev/shm", async ({ hood }) => {
    await using box = await hood.sandbox({ limits: { memoryMb: 128 } });
    const fill = async (how) => box.exec(`for d in /tmp /dev/shm; do ${how}; done; echo alive`);
    const alive = { ending: "exited", stdout: "alive\n" };
    await box.files.write("kept", "yes");
    expect(await fill("cat /dev/zero > $d/big")).toMatchObject(alive);
    const byInodes = await fill("seq -f $d/%g 100000 | xargs touch 2>/dev/null");
    if (!kubernetes) return expect(byInodes).toMatchObject(alive);

    // A pod's folders in memory have no cap on the number of files, so that flood may cost the container.
    expect(byInodes.ending).toMatch(/sandbox_lost|out_of_memory/);
    await expect.poll(async () => (await box.exec("cat kept")).stdout, PATIENTLY).toBe("yes");
  });
});

describe("disk", () => {
  test.for([
    ["a file", "cat /dev/zero > big"],
    ["a deleted file", "exec 3> big; rm big; cat /dev/zero >&3"],
    ["the home folder", "cat /dev/zero > ~/big"],
    ["one instant allocation", "fallocate -l 300M big"],
  ])("past the limit, through %s, ends the command; then rm works", async ([, command], { hood, box: other }) => {
    await using box = await hood.sandbox({ limits: { diskMb: 50 } });
    expect(await box.exec(command, { timeoutMs: 10_000 })).toMatchObject({
      ending: "disk_full",
      exitCode: null,
      notice: expect.stringMatching(/50 MB.*limits\.diskMb/),
    });
    expect((await other.exec("head -c 60M /dev/zero > mine")).exitCode).toBe(0);
    expect((await box.exec("sleep 0.2; rm -f big ~/big")).exitCode).toBe(0);
    expect((await box.exec("head -c 10M /dev/zero > small")).exitCode).toBe(0);
    await box.files.write("notes", "there is room again");
  });

  test("past the limit in the background stops the writer, and the next command is told", async ({ hood }) => {
    await using box = await hood.sandbox({ limits: { diskMb: 50 } });
    await box.exec("(until [ -e go ]; do sleep 0.02; done; exec cat /dev/zero > big) & echo $! > pid");
    const pid = (await box.files.read("pid")).trim();
    await box.files.write("go", "");
    await expect.poll(() => box.files.stat(`/proc/${pid}`).catch(({ code }) => code), PATIENTLY).toBe("file_not_found");
    expect(await box.exec("rm big")).toMatchObject({ exitCode: 0, notice: expect.stringContaining("50 MB") });
  });

  test("refuses a write that would not fit, and keeps the old content", async ({ hood }) => {
    await using box = await hood.sandbox({ limits: { diskMb: 5 } });
    await box.files.write("a", "old");
    await expect(box.files.write("a", Buffer.alloc(6_000_000))).rejects.toThrow(/5 MB.*limits\.diskMb/);
    await expect(box.files.writeMany([["b", Buffer.alloc(6_000_000)]])).rejects.toMatchObject({ code: "disk_full" });
    expect((await box.exec("ls -A; cat a")).stdout).toBe("a\nold");
  });

  test("keeps a floor of free space", async ({ box: probe }) => {
    const freeMb = Number((await probe.exec("df -m --output=avail . | tail -1")).stdout);
    const box = await (await openHood({ minFreeDiskMb: freeMb - 100 })).sandbox();
    const run = await box.exec("head -c 2G /dev/zero > big");
    expect(run).toMatchObject({ ending: "disk_full", notice: expect.stringContaining("minFreeDiskMb") });
  });

  // A cluster's disks cannot be seen from the gateway.
  test.skipIf(kubernetes)("keeps the floor from outside when the executor has been disabled", async ({ skip }) => {
    const root = (await docker.info()).DockerRootDir;
    const disk = await Promise.resolve(root)
      .then(statfsSync)
      .catch(() => undefined);
    requires(disk !== undefined, "an engine whose disk is visible from here", skip);
    const box = await (
      await openHood({ minFreeDiskMb: Math.floor((3 * disk.bavail * disk.bsize) / 2 ** 20) })
    ).sandbox();
    const run = await box.exec("kill -STOP $PPID; for i in $(seq 40); do fallocate -l 30M $i; sleep 0.2; done");
    expect(run).toMatchObject({ ending: "sandbox_lost", notice: expect.stringContaining("disk") });
  });
});

test("large files pass through a small sandbox, and into its snapshots", async ({ hood }) => {
  await using box = await hood.sandbox({ limits: { memoryMb: 96 } });
  await box.exec("head -c 200M /dev/zero > big; touch /tmp/same-container");
  let size = 0;
  for await (const piece of box.files.readStream("big")) size += piece.length;
  const { bytes, skipped } = await box.snapshot();
  expect([size, Math.floor(bytes / 2 ** 20), skipped]).toEqual([200 * 2 ** 20, 200, []]);
  expect((await box.exec("cat big", { onOutput() {} })).ending).toBe("exited");
  expect((await box.exec("ls /tmp")).stdout).toBe("same-container\n");
});

describe("processes", () => {
  test("orphans by the hundred leave no zombies", async ({ box }) => {
    expect((await box.exec("for i in $(seq 300); do (sleep 0.1 &); done")).exitCode).toBe(0);
    await expect
      .poll(async () => (await box.exec("ps -eo stat,comm | grep -cE '^Z|sleep'")).stdout, PATIENTLY)
      .toBe("0\n");
  });

  onLinux("a fork loop in the foreground ends with its timeout", async ({ box }) => {
    await box.files.write("kept", "yes");
    const run = await box.exec("python -c 'import os\nwhile True:\n try: os.fork()\n except OSError: pass'", {
      timeoutMs: 3000,
    });
    expect(run.ending).toBe("timeout");
    expect((await box.exec("cat kept; pgrep -cx python")).stdout).toBe("yes0\n");
  });

  onLinux("a fork loop in the background makes way for the next command", async ({ hood }) => {
    await using box = await hood.sandbox({ limits: { processes: 128 } });
    await box.files.write("kept", "yes");
    await box.exec("python -c 'import os, time\nwhile True:\n try: os.fork()\n except OSError: time.sleep(0.05)' &");
    await expect
      .poll(async () => (await box.files.list("/proc")).filter(({ path }) => /\d$/.test(path)).length, PATIENTLY)
      .toBeGreaterThan(110);
    expect(await box.exec("cat kept | cat")).toMatchObject({
      stdout: "yes",
      notice: expect.stringContaining("limits.processes"),
    });
  });

  onLinux("the classic fork bomb does not outlast the next commands", async ({ box }) => {
    await box.files.write("kept", "yes");
    expect((await box.exec(":(){ :|:& };: ; sleep 1", { timeoutMs: 5000 })).ending).toMatch(/exited|timeout/);
    expect((await box.exec("cat kept | cat")).stdout).toBe("yes");
  });

  test("more commands than the limit allows take turns", async ({ hood }) => {
    await using box = await hood.sandbox({ limits: { processes: 32 } });
    const runs = await Promise.all(Array.from({ length: 100 }, () => box.exec("exit 42")));
    expect(new Set(runs.map(({ exitCode }) => exitCode))).toEqual(new Set([42]));
  });

  test.for([
    ["pkill node; pkill -f node; exit 5", { ending: "exited", exitCode: 5 }],
    ["trap 'kill 0' EXIT", { ending: "exited", exitCode: 143 }],
    [
      "while sleep 0.2 && kill -CONT $$; do :; done & kill -STOP $$; exit 6",
      { ending: "exited", exitCode: onGvisor ? 129 : 6 },
    ],
    ["pkill -9 bash", { ending: "exited", exitCode: 137 }],
    ["for p in $(pgrep bash); do [ $p = $$ ] || kill -STOP $p; done 2>/dev/null; true", { ending: "exited" }],
    ["kill -9 -1; sleep 100", { ending: "sandbox_lost", exitCode: null }],
    ["kill -STOP $PPID", { ending: "sandbox_lost", exitCode: null }],
  ])("%s settles truthfully, and the next call works", async ([command, result], { box }) => {
    await box.exec("echo yes > kept");
    expect(await box.exec(command)).toMatchObject(result);
    for (let again = 0; again < 3; again++)
      expect(await box.exec("cat kept")).toMatchObject({ exitCode: 0, stdout: "yes\n" });
  });
});

test("nproc and pytest -n auto see the sandbox's processors", async ({ hood }) => {
  await using box = await hood.sandbox({ limits: { cpus: 1 } });
  await box.files.write("test_a.py", "def test_a(): pass\n");
  const { stdout } = await box.exec("nproc; python -c 'import os; print(os.cpu_count())'; pytest -n auto");
  expect(stdout).toMatch(/^1\n1\n.*1 worker \[1 item\].*1 passed/s);
});
