import { lstatSync, readdirSync, readlinkSync, type Stats, statSync, unlinkSync } from "node:fs";
import { HOME, isWithin } from "../../gateway/protocol/paths.js";
import { isAbandonedDraft } from "../../gateway/protocol/tree/pending-file.js";
import { Pacer } from "../../gateway/protocol/waiting.js";
import { processIds } from "../commands/processes.js";
import { image, workdir } from "../settings.js";

/** Names are kept as Latin-1 text, which holds any bytes, so that a name that is not UTF-8 hides nothing. */
const raw = (path: string): Buffer => Buffer.from(path, "latin1");

/** Files come and go while they are counted. */
function ifStillThere<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}

/**
 * The bytes that the durable folders take on disk, with deleted files that are still open. It runs as each executor
 * starts, and so also removes what the last one had half written.
 */
export async function diskUsage(): Promise<number> {
  const pacer = new Pacer();
  const seen = new Set<string>();
  let bytes = 0;
  const add = (stats: Stats, mayRecur = stats.nlink !== 1): void => {
    const id = `${stats.dev} ${stats.ino}`;
    if (seen.has(id)) return;
    if (mayRecur) seen.add(id);
    bytes += stats.blocks * 512;
  };

  const folders = [workdir, HOME, ...image.volumes.filter((path) => !isWithin(path, workdir) && !isWithin(path, HOME))];
  for (let folder = folders.pop(); folder; folder = folders.pop()) {
    for (const name of ifStillThere(() => readdirSync(raw(folder), "latin1")) ?? []) {
      if (pacer.due) await pacer.rest();
      if (isAbandonedDraft(name)) ifStillThere(() => unlinkSync(raw(`${folder}/${name}`)));
      const stats = ifStillThere(() => lstatSync(raw(`${folder}/${name}`)));
      if (stats) add(stats);
      if (stats?.isDirectory()) folders.push(`${folder}/${name}`);
    }
  }

  const devices = [workdir, HOME].map((folder) => statSync(folder).dev);
  for (const pid of processIds()) {
    if (pacer.due) await pacer.rest();
    for (const descriptor of ifStillThere(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
      const link = `/proc/${pid}/fd/${descriptor}`;
      // Not by its count of links, which gVisor leaves as it was.
      const stats = ifStillThere(() => (readlinkSync(link).endsWith(" (deleted)") ? statSync(link) : undefined));
      if (stats && devices.includes(stats.dev)) add(stats, true);
    }
  }
  return bytes;
}
