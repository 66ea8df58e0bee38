import { existsSync, openSync, readSync } from "node:fs";

const buffer = Buffer.allocUnsafeSlow(4096);

/** A reader of one number in whichever of the cgroup v2 and v1 files exists. With neither it is 0. */
export function counter(paths: string[], pattern: RegExp): () => number {
  const path = paths.map((name) => `/sys/fs/cgroup/${name}`).find(existsSync);
  if (!path) return () => 0;
  const descriptor = openSync(path, "r");
  return () => {
    const length = readSync(descriptor, buffer, 0, buffer.length, 0);
    return Number(pattern.exec(buffer.toString("latin1", 0, length))?.[1] ?? 0);
  };
}

export const outOfMemoryKills = counter(["memory.events", "memory/memory.oom_control"], /^oom_kill (\d+)/m);
/** Threads count too. */
export const processCount = counter(["pids.current", "pids/pids.current"], /(\d+)/);
