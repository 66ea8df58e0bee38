import { readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { MIB } from "../gateway/protocol/bounds.js";
import { opening, startScript } from "./support/child.js";
import {
  docker,
  instanceIdOf,
  locationOf,
  newDataDir,
  openHood,
  PATIENTLY,
  query,
  removeContainer,
  resourcesOf,
} from "./support/fixtures.js";
import { cli, startGateway } from "./support/gateway.js";
import { describeTree } from "./support/trees.js";

const has = (text) => expect.stringContaining(text);
const random = (name, size) => `head -c ${size} /dev/urandom > ${name}`;
const MANY = (seed) => `mkdir -p d; cd d; head -c 20M /dev/urandom | split -b 10K -a 4; echo ${seed} > seed`;

function packsOf(dataDir) {
  const folder = join(dataDir, "snapshots", instanceIdOf(dataDir));
  return readdirSync(folder).map((name) => join(folder, name));
}
const storedBytes = (dataDir) => packsOf(dataDir).reduce((sum, pack) => sum + statSync(pack).size, 0);

describe("storage", () => {
  test("grows only by what changed, across containers and forks, and is freed", async () => {
    const hood = await openHood();
    const stored = () => storedBytes(hood.dataDir);
    const box = await hood.sandbox("shop");
    await box.exec(`${random("big", "30M")}; cp big twin; ${MANY(1)}`);
    const first = await box.snapshot();
    const whole = stored();
    expect(whole / MIB).toBeCloseTo(50, 0);

    await removeContainer(box);
    await box.exec("mv big moved");
    const fork = await box.fork();
    await fork.exec("echo changed > d/xaaaa");
    await fork.snapshot();
    expect(stored() - whole).toBeLessThan(100_000);
    await fork.destroy();

    await box.exec("rm moved twin");
    const [second, tree] = [await box.snapshot(), await describeTree(box)];
    await box.removeSnapshot(first.id);
    expect(stored() / MIB).toBeCloseTo(20, 0);
    expect((await hood.usage()).snapshotBytes / MIB).toBeCloseTo(20, 0);
    await box.exec("rm -r d");
    await box.restore(second.id);
    expect(await describeTree(box)).toBe(tree);
    await box.destroy();
    await hood.close();
    expect([packsOf(hood.dataDir), query(hood.dataDir, "SELECT id FROM snapshots")]).toEqual([[], []]);
  });

  test("is each user's own, within the tenant's quota, and a service can hand out a template", async () => {
    const gateway = await startGateway({ quota: { snapshotsMb: 10 } });
    const [ann, bob, other, service] = await Promise.all(
      [["acme", "ann"], ["acme", "bob"], ["other", "ann"], ["acme"]].map((who) => gateway.as(...who)),
    );
    const filled = async (hood) => {
      const box = await hood.sandbox("shop");
      await box.exec("yes | head -c 4M > same");
      return box;
    };
    const [anns, bobs, others, template] = await Promise.all([ann, bob, other, service].map(filled));
    const { id } = await anns.snapshot();
    for (const hood of [bob, other, service]) {
      await expect(hood.sandbox({ from: id })).rejects.toMatchObject({ code: "snapshot_not_found" });
    }
    await Promise.all([bobs.snapshot(), others.snapshot()]);
    expect(storedBytes(gateway.dataDir) / MIB).toBeCloseTo(12, 0);
    await expect(template.snapshot()).rejects.toMatchObject({ code: "quota_exceeded", hint: has("snapshotsMb") });

    await Promise.all([anns.destroy(), bobs.destroy()]);
    const from = (await template.snapshot()).id;
    await expect(ann.sandbox({ from })).rejects.toMatchObject({ code: "snapshot_not_found" });
    await service.forUser("ann").sandbox("given", { from });
    await template.removeSnapshot(from);
    expect((await (await ann.find("given")).exec("wc -c < same")).stdout).toBe(`${4 * MIB}\n`);
  });

  test.for([
    ["altered", (pack) => writeFileSync(pack, readFileSync(pack).fill(7, 2 * MIB))],
    ["cut short", (pack) => truncateSync(pack, 2 * MIB)],
    ["missing", (pack) => rmSync(pack)],
  ])("that is %s fails a restore, which changes nothing, and later snapshots work", async ([, damage]) => {
    const hood = await openHood();
    const box = await hood.sandbox();
    await box.exec(`echo old > a; ${random("z", "3M")}`);
    const { id } = await box.snapshot();
    damage(packsOf(hood.dataDir)[0]);
    await box.exec("echo new > a; rm z; touch added");
    const tree = await describeTree(box);
    await expect(box.restore(id)).rejects.toMatchObject({ code: "snapshot_damaged" });
    expect(await describeTree(box)).toBe(tree);
    expect(await describeTree(await box.fork())).toBe(tree);
  });
});

describe("a volume that has vanished", () => {
  async function vanish(hood, box, which) {
    if ((await box.info()).containerId) await removeContainer(box);
    const { volumes } = await resourcesOf(hood.dataDir);
    await docker.getVolume(volumes.find((name) => name.endsWith(which))).remove();
  }

  test("is rebuilt from the snapshot of the idle release, and the caller is told", async () => {
    const hood = await openHood({ idleTimeoutMs: 300 });
    const box = await hood.sandbox("shop");
    for (const round of ["first", "second"]) {
      await box.exec(`echo ${round} | tee a > ~/b`);
      await expect
        .poll(() => query(hood.dataDir, "SELECT id FROM sandboxes WHERE resting_at IS NOT NULL"), PATIENTLY)
        .toHaveLength(1);
    }
    expect(await box.snapshots()).toMatchObject([{ cause: "idle" }]);
    await box.snapshot();
    await box.setReadOnly(["/workspace"]);
    expect((await box.info()).containerId).toBe(null);
    await vanish(hood, box, "workspace");
    expect(await box.exec("cat a ~/b; touch c")).toMatchObject({
      stdout: "second\nsecond\n",
      stderr: has("Read-only"),
      notice: expect.stringMatching(/^\/workspace had vanished.*rebuilt.*Nothing had changed/),
    });
  });

  test("costs only its own changes since the last snapshot or restore, and a file operation says so too", async () => {
    const hood = await openHood();
    const box = await hood.sandbox("shop");
    await box.exec("echo saved | tee a > ~/b");
    const { id } = await box.snapshot();
    await box.exec("echo undone > ~/b");
    await box.restore(id);
    await box.exec("echo later | tee a > ~/b");
    await vanish(hood, box, "home");
    await expect(box.files.read("a")).rejects.toMatchObject({ code: "files_lost", reason: has(id) });
    expect(await box.exec("cat a ~/b")).toMatchObject({ stdout: "later\nsaved\n" });
  });
});

describe("kill -9", () => {
  /** Runs `work` in a process of its own, which kills itself just as it makes the nth query that matches. */
  async function killedAt(dataDir, statement, work, nth = 1) {
    const { code, stderr } = await startScript(`${opening({ ...locationOf(dataDir), pool: { size: 0 } })}
      const box = await hood.find("shop"), { database } = hood.home, { query } = database;
      let left = ${nth};
      database.query = (sql, values) => {
        if (${statement}.test(sql) && --left === 0) process.kill(process.pid, "SIGKILL");
        return query.call(database, sql, values);
      };
      ${work};
      await hood.close();`).ended;
    expect([code, stderr]).toEqual([null, ""]);
  }

  async function twoStates() {
    const hood = await openHood();
    const box = await hood.sandbox("shop");
    await box.exec(`${random("big", "30M")}; ${MANY(1)}`);
    const first = { id: (await box.snapshot()).id, tree: await describeTree(box) };
    await box.exec("rm big; cd d; for f in *[a-c]; do echo changed > $f; done; echo home > ~/h");
    const tree = await describeTree(box);
    await hood.close();
    return { dataDir: hood.dataDir, first, tree };
  }

  async function reopened(dataDir, check) {
    const hood = await openHood({ dataDir });
    await check(await hood.find("shop"));
    await hood.close();
  }

  test("during a snapshot or a collection leaves every snapshot whole, and no garbage for good", async () => {
    const { dataDir, first, tree } = await twoStates();
    await killedAt(dataDir, /^INSERT INTO blobs/, "await box.snapshot()");
    await killedAt(dataDir, /^UPDATE snapshots SET root/, "await box.snapshot()");
    await reopened(dataDir, async (box) => {
      expect(await box.snapshots()).toMatchObject([{ id: first.id }]);
      await box.snapshot("second");
      await box.restore(first.id, { keepPresent: false });
      expect(await describeTree(box)).toBe(first.tree);
    });

    // As if hours had passed since those two began.
    const age = `await query.call(database, "UPDATE snapshots SET created_at = 1 WHERE state = 'pending'");
      await query.call(database, "UPDATE packs SET opened_at = 1 WHERE opened_at IS NOT NULL")`;
    await killedAt(dataDir, /^INSERT INTO blobs/, `${age}; await box.removeSnapshot("${first.id}")`, 5);
    query(dataDir, "UPDATE packs SET opened_at = 1 WHERE opened_at IS NOT NULL");
    await reopened(dataDir, async (box) => {
      await box.restore("second", { keepPresent: false });
      expect(await describeTree(box)).toBe(tree);
    });
    expect(storedBytes(dataDir) / MIB).toBeLessThan(21);
    expect(query(dataDir, "SELECT label FROM snapshots")).toEqual([{ label: "second" }]);
  });

  test("during a restore has the next call finish it first", async () => {
    const { dataDir, first, tree } = await twoStates();
    const halfWay = `const { read } = (await import("./dist/storage/pack-store.js")).PackFolder.prototype;
      (await import("./dist/storage/pack-store.js")).PackFolder.prototype.read = async function* (...given) {
        let sent = 0;
        for await (const piece of read.apply(this, given)) {
          if ((sent += piece.length) > 20e6) process.kill(process.pid, "SIGKILL");
          yield piece;
        }
      }`;
    await killedAt(dataDir, /^never/, `${halfWay}; await box.restore("${first.id}")`);
    await reopened(dataDir, async (box) => {
      expect(await describeTree(box)).toBe(first.tree);
      await box.restore(`before ${first.id}`);
      expect(await describeTree(box)).toBe(tree);
    });
  });
});

test("snapshots work from the command line and REST, and are in a backup", async () => {
  const gateway = await startGateway();
  const token = await gateway.token("acme", "ann");
  const fumehood = async (line) => {
    const { code, stdout, stderr } = await cli(line.split(" "), {
      env: { FUMEHOOD_URL: gateway.url, FUMEHOOD_TOKEN: token },
    });
    expect(code, stderr).toBe(0);
    return stdout;
  };
  const box = await (await gateway.connect(token)).sandbox("shop");
  await box.files.write("a", "one\n");
  const id = (await fumehood("snapshot create shop good")).trim();
  await box.files.write("a", "two\r\n");
  expect(await fumehood("diff shop")).toContain("\n-one\n+two\r\n");
  await Promise.all([fumehood("fork shop forked"), fumehood(`create copy --from ${id}`)]);
  await fumehood("snapshot restore shop good");
  expect(await fumehood("snapshot ls shop")).toMatch(/manual.* good\n.*restore/);

  const rest = async (path, json?) => (await gateway.rest(token, `/v1/sandboxes/forked${path}`, { json })).json();
  const made = await rest("/snapshots", { label: "by REST" });
  await rest("/exec", { command: "rm a" });
  expect((await rest(`/snapshots/diff?from=${made.id}`)).files).toEqual([{ path: "a", change: "removed" }]);

  const dataDir = newDataDir();
  const backup = await cli(["backup", "-", "--data-dir", gateway.dataDir]);
  expect((await cli(["restore", "-", "--data-dir", dataDir], { input: backup.bytes })).code).toBe(0);
  const hood = await (await startGateway({}, { dataDir })).connect(token);
  await (await hood.find("forked")).restore(made.id);
  const texts = ["shop", "copy", "forked"].map(async (name) => (await hood.find(name)).files.read("a"));
  expect(await Promise.all(texts)).toEqual(["one\n", "one\n", "two\r\n"]);
});
