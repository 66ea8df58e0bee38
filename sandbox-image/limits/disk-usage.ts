import { lstatSync, readdirSync, type Stats, statSync } from "node:fs";
import { DURABLE_FOLDERS, WORKSPACE } from "../../gateway/protocol/paths.js";
import { Pacer } from "../../gateway/protocol/waiting.js";
import { processIds } from "../commands/processes.js";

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

/** The bytes that the durable folders take on disk, with deleted files that are still open. */
export async function diskUsage(): Promise<number> {
  const pacer = new Pacer();
  const seen = new Set<number>();
  let bytes = 0;
  const add = (stats: Stats): void => {
    if (seen.has(stats.ino)) return;
    if (stats.nlink !== 1) seen.add(stats.ino);
    bytes += stats.blocks * 512;
  };

  const folders = [...DURABLE_FOLDERS];
  for (let folder = folders.pop(); folder; folder = folders.pop()) {
    for (const name of ifStillThere(() => readdirSync(raw(folder), "latin1")) ?? []) {
      if (pacer.due) await pacer.rest();
      const stats = ifStillThere(() => lstatSync(raw(`${folder}/${name}`)));
      if (stats) add(stats);
      if (stats?.isDirectory()) folders.push(`${folder}/${name}`);
    }
  }

  const device = statSync(WORKSPACE).dev;
  for (const pid of processIds()) {
    if (pacer.due) await pacer.rest();
    for (const descriptor of ifStillThere(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
      const stats = ifStillThere(() => statSync(`/proc/${pid}/fd/${descriptor}`));
      if (stats?.nlink === 0 && stats.dev === device) add(stats);
    }
  }
  return bytes;
}
