import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { volumesOf } from "../../gateway/sandboxes/launch.js";
import { getJson, kubectl } from "../support/cluster.js";
import {
  folderWith,
  kubernetes,
  newDataDir,
  openHood,
  removeContainer,
  resourcesOf,
  sh,
  test,
  writeFiles,
} from "../support/fixtures.js";
import { cli, startGateway } from "../support/gateway.js";

const claimOf = (box) => volumesOf(box.id).workspaceVolume;
const readClaim = (box) => getJson(kubernetes.namespace, "pvc", claimOf(box));

test.for([
  ["deleted", (box) => kubectl(["delete", "pvc", "-n", kubernetes.namespace, claimOf(box)])],
  [
    "emptied",
    async (box) => {
      const volume = await getJson("default", "pv", (await readClaim(box)).spec.volumeName);
      sh(volume.spec.local.path, "rm -r volume-*");
    },
  ],
])("a claim that was %s is reported, or filled again if there is a snapshot", async ([, lose], { hood }) => {
  await using box = await hood.sandbox();
  await using saved = await hood.sandbox();
  await Promise.all([box, saved].map((each) => each.exec("echo work > a; echo home > ~/b")));
  await saved.snapshot();
  await Promise.all([box, saved].map((each) => removeContainer(each).then(() => lose(each))));

  await expect(box.exec("true")).rejects.toMatchObject({ code: "files_lost" });
  expect(await saved.exec("cat a ~/b")).toMatchObject({
    stdout: "work\nhome\n",
    notice: expect.stringContaining("snapshot"),
  });
});

test("a claim has room for the disk limit and the floor, and grows with the limit", async () => {
  const hood = await openHood({ minFreeDiskMb: 100 });
  const box = await hood.sandbox("grows", { limits: { diskMb: 1000 } });
  await box.exec("true");
  expect((await readClaim(box)).spec.resources.requests.storage).toBe("1200Mi");
  expect((await hood.usage()).sandboxes).toMatchObject([{ bytes: 1200 * 2 ** 20 }]);
  await (await hood.sandbox("grows", { limits: { diskMb: 2000 } })).exec("true");
  expect((await readClaim(box)).spec.resources.requests.storage).toBe("2300Mi");
});

test("a running gateway's backup restores whole, files that their owner cannot read included", async () => {
  const DESCRIBE = "find src ~/notes -printf '%p %y %m %n %U %l\\n' | sort; sha256sum src/big ~/notes; date -r src/big";
  const gateway = await startGateway({ kubernetes });
  const token = await gateway.token("acme");
  const box = await (await gateway.connect(token)).sandbox("shop");
  const made =
    await box.exec(`set -e; mkdir -p src/empty closed; cd src; head -c 20M /dev/urandom > big; touch -d 2020-01-01 big
    install -m 777 /dev/null 'é b'; ln 'é b' hard; ln -s /nowhere dangling; echo home > ~/notes
    cd ..; echo hidden > closed/a; chmod 0 closed/a closed`);
  expect(made.exitCode).toBe(0);

  const folder = folderWith();
  writeFiles(folder, { "config.json": JSON.stringify({ kubernetes }) });
  const [flags, file, dataDir] = [["--config", join(folder, "config.json")], join(folder, "backup"), newDataDir()];
  expect((await cli(["backup", file, "--data-dir", gateway.dataDir, ...flags])).stderr).toContain("and 1 sandbox\n");
  expect((await box.exec("stat -c %a closed; chmod 700 closed; stat -c %a closed/a")).stdout).toBe("0\n0\n");
  expect((await resourcesOf(gateway.dataDir)).containers).toHaveLength(1);

  const restore = (input) => cli(["restore", "-", "--data-dir", dataDir, ...flags], { input });
  expect((await restore(readFileSync(file).subarray(0, 10_000_000))).stderr).toContain("not a whole Fumehood backup");
  expect(await restore(readFileSync(file))).toMatchObject({ code: 0 });
  const copy = await (await (await startGateway({ kubernetes }, { dataDir })).connect(token)).find("shop");
  expect((await copy.exec(DESCRIBE)).stdout).toBe((await box.exec(DESCRIBE)).stdout);
  expect(await copy.files.read("closed/a")).toBe("hidden\n");
});
