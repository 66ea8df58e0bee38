import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import type Docker from "dockerode";
import { DockerClient } from "../../gateway/engine/docker/client.js";
import { install } from "../../scripts/apt.js";
import { startPrivateEngine, stopPrivateEngine } from "../../scripts/private-engine.js";

/** A second, real engine that has nothing but these images of the first. It takes root on Debian or Ubuntu. */
export async function startSpareEngine(
  first: Docker,
  { images, ownNetwork }: { images: string[]; ownNetwork: boolean },
) {
  install("dockerd", "docker.io");
  const root = mkdtempSync("/var/tmp/fumehood-");
  const folders = { data: join(root, "data"), run: join(root, "run") };
  const start = () => startPrivateEngine(folders, { ownNetwork });
  const stop = () => stopPrivateEngine(folders);
  await using cleanUp = new AsyncDisposableStack();
  cleanUp.defer(async () => {
    await stop();
    // A daemon that was killed leaves its mounts to the next, which does not undo them.
    const mounts = readFileSync("/proc/mounts", "utf8")
      .split("\n")
      .map((line) => line.split(" ")[1]);
    for (const mount of mounts.filter((path) => path?.startsWith(`${root}/`)).reverse())
      execFileSync("umount", ["--lazy", mount]);
    rmSync(root, { recursive: true, force: true });
  });
  const url = await start();
  const { api } = new DockerClient({ url });
  for (const image of images) await finished((await api.loadImage(await first.getImage(image).get())).resume());
  const pid = () => readFileSync(join(folders.run, "pid"), "utf8");
  const kept = cleanUp.move();
  return { url, api, start, stop, pid, [Symbol.asyncDispose]: () => kept.disposeAsync() };
}
