import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import { onTestFinished } from "vitest";
import { DockerClient } from "../../gateway/engine/docker/client.js";
import { defaultImageTag } from "../../gateway/engine/docker/image.js";
import { canInstall, install } from "../../scripts/apt.js";
import { startPrivateEngine, stopPrivateEngine } from "../../scripts/private-engine.js";
import { docker, requires, sh } from "./fixtures.js";

/** A second, real engine that has nothing but the images that it is given. */
export async function spareEngine(skip, { images = [defaultImageTag()], ownNetwork = false } = {}) {
  requires(canInstall, "root on Debian or Ubuntu, to start an engine of its own", skip);
  install("dockerd", "docker.io");
  const root = mkdtempSync("/var/tmp/fumehood-");
  const folders = { data: join(root, "data"), run: join(root, "run") };
  const start = () => startPrivateEngine(folders, { ownNetwork });
  const stop = () => stopPrivateEngine(folders);
  onTestFinished(async () => {
    await stop();
    // A daemon that was killed leaves its mounts to the next, which does not undo them.
    const mounts = readFileSync("/proc/mounts", "utf8")
      .split("\n")
      .map((line) => line.split(" ")[1]);
    for (const mount of mounts.filter((path) => path?.startsWith(`${root}/`)).reverse()) sh(".", `umount ${mount}`);
    rmSync(root, { recursive: true, force: true });
  });
  const url = await start();
  const { api } = new DockerClient({ url });
  for (const image of images) await finished((await api.loadImage(await docker.getImage(image).get())).resume());
  return { url, api, start, stop, pid: () => readFileSync(join(folders.run, "pid"), "utf8") };
}
