import { rmSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { canInstall } from "../../scripts/apt.js";
import { folderWith, removeInstance, requires, sh } from "../support/fixtures.js";
import { startGateway } from "../support/gateway.js";

test("with its data disk full a gateway refuses what it cannot record, loses nothing, and recovers", async ({
  skip,
}) => {
  requires(canInstall, "root, to mount a small disk", skip);
  const disk = folderWith();
  sh(".", `mount -t tmpfs -o size=20M tmpfs ${disk}`);
  onTestFinished(() => removeInstance(`${disk}/data`).finally(() => sh(".", `umount ${disk}`)));
  const gateway = await startGateway({ minFreeDiskMb: 0 }, { dataDir: `${disk}/data` });
  const hood = await gateway.as("acme");
  const box = await hood.sandbox("shop");
  await box.exec("echo saved > a");
  const { id } = await box.snapshot();
  await box.exec("head -c 1M /dev/urandom > a; touch ledger");

  sh(".", `cat /dev/zero > ${disk}/filler || true`);
  const [done, refusals] = [[], new Set()];
  for (let n = 0; n < 100; n++) {
    await box.exec(`echo ${n} >> ledger`).then(
      () => done.push(String(n)),
      ({ code }) => refusals.add(code),
    );
  }
  expect(refusals).toEqual(new Set(["storage_failed"]));
  await expect(box.snapshot()).rejects.toMatchObject({ code: expect.stringMatching(/^(storage_failed|disk_full)$/) });

  rmSync(`${disk}/filler`);
  const ledger = (await box.exec("cat ledger")).stdout.split("\n").slice(0, -1);
  // One may have run, and its result not fitted.
  expect([ledger.slice(0, done.length), ledger.length - done.length <= 1]).toEqual([done, true]);
  await gateway.restart("SIGKILL");
  await box.restore(id);
  expect(await box.files.read("a")).toBe("saved\n");
});
