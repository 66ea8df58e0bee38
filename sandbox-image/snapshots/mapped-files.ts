import { readdirSync, readFileSync } from "node:fs";

/** The inodes that some process has in its memory, shared and writable, as SQLite and LMDB do. */
export function mappedForWriting(): Set<number> {
  const inodes = new Set<number>();
  for (const pid of readdirSync("/proc")) {
    if (!(Number(pid) > 1) || Number(pid) === process.pid) continue;
    try {
      const maps = readFileSync(`/proc/${pid}/maps`, "utf8");
      for (const [, inode] of maps.matchAll(/ .w.s \S+ \S+ (\d+)/g)) inodes.add(Number(inode));
    } catch {
      // It has exited.
    }
  }
  return inodes;
}
