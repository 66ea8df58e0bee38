import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { docker, folderWith, newDataDir } from "../support/fixtures.js";
import { cli, startGateway } from "../support/gateway.js";
import { spareEngine } from "../support/spare-engine.js";

const MAKE_FILES = `mkdir -p src/empty; head -c 20M /dev/urandom > src/big; echo x > 'é b'; chmod 751 'é b'; ln 'é b' hard
  ln -s /nowhere dangling; echo home > ~/notes; touch -d 2020-01-01 src/big`;
const DESCRIBE = `find . ~/notes -mindepth 1 -printf '%p %y %m %n %U %l\n' | sort; sha256sum src/big ~/notes; date -r src/big`;

async function backedUp() {
  const gateway = await startGateway();
  const token = await gateway.token("acme", "ann");
  const hood = await gateway.connect(token);
  const box = await hood.sandbox("shop", { env: { A: "kept" } });
  await hood.sandbox("unused");
  await box.exec(MAKE_FILES);
  await box.exec("echo once >> ledger", { idempotencyKey: "k" });
  const file = join(folderWith(), "backup.tar.gz");
  await box.spawn("sleep 1000");
  const made = await cli(["backup", file, "--data-dir", gateway.dataDir]);
  expect([made.stderr, statSync(file).mode & 0o777]).toEqual([
    expect.stringContaining("saved the database and 2 sandboxes"),
    0o600,
  ]);
  return { token, box, file };
}

test("a running gateway's backup restores onto an empty engine, whole", async ({ skip }) => {
  const { token, box, file } = await backedUp();
  const [env, dataDir] = [{ DOCKER_HOST: (await spareEngine(skip)).url }, newDataDir()];
  const restored = await cli(["restore", "-", "--data-dir", dataDir, "--json"], { env, input: readFileSync(file) });
  expect([restored.code, JSON.parse(restored.stdout)]).toEqual([0, { sandboxes: 2 }]);

  const hood = await (await startGateway({}, { dataDir, env })).connect(token);
  const copy = await hood.find("shop");
  expect((await hood.audit()).map(({ detail }) => detail.command)).toContain(MAKE_FILES);
  expect(await copy.exec(DESCRIBE)).toMatchObject({
    stdout: (await box.exec(DESCRIBE)).stdout,
    notice: expect.stringContaining("backup"),
  });
  await copy.exec("echo once >> ledger", { idempotencyKey: "k" });
  expect((await copy.exec("echo $A >> ledger; cat ledger")).stdout).toBe("once\nkept\n");
  expect(await copy.processes()).toMatchObject([{ ending: "sandbox_lost" }]);
  expect((await (await hood.find("unused")).exec("touch a")).exitCode).toBe(0);
});

test("a damaged backup restores nothing, and a whole one neither overwrites data nor shares it", async () => {
  const { token, box, file } = await backedUp();
  const [dataDir, whole] = [newDataDir(), readFileSync(file)];
  const volumes = async () => (await docker.listVolumes({ filters: { name: [box.id] } })).Volumes.length;
  const flipped = Buffer.from(whole).fill(0, 10_000_000, 10_000_010);
  for (const damaged of [whole.subarray(0, -10), whole.subarray(0, 15_000_000), flipped, Buffer.from("text")]) {
    writeFileSync(`${file}.bad`, damaged);
    const { code, stderr } = await cli(["restore", `${file}.bad`, "--data-dir", dataDir]);
    expect([code, stderr]).toEqual([125, expect.stringContaining("not a whole Fumehood backup")]);
    expect([existsSync(join(dataDir, "gateway.db")), await volumes()]).toEqual([false, 2]);
  }

  expect((await cli(["restore", file, "--data-dir", dataDir])).code).toBe(0);
  expect((await cli(["restore", file, "--data-dir", dataDir])).stderr).toContain("already has");
  await (await (await (await startGateway({}, { dataDir })).connect(token)).find("shop")).destroy();
  expect(await box.files.read("ledger")).toBe("once\n");
});
