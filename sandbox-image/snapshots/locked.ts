import { chmodSync, lstatSync, type Stats } from "node:fs";

const neededFor = (stats: Stats): number => (stats.isDirectory() ? 0o500 : 0o400);

/** Whether its mode keeps even its owner from reading it. */
export const isLocked = (stats: Stats): boolean => (stats.mode & neededFor(stats)) !== neededFor(stats);

/** Opens these to their owner, in this order, until the result is disposed of. What cannot be opened stays unreadable. */
export function unlock(paths: string[]): Disposable {
  const modes = new DisposableStack();
  for (const path of paths) {
    attempt(() => {
      const stats = lstatSync(path);
      if (!isLocked(stats)) return;
      chmodSync(path, stats.mode | neededFor(stats));
      modes.defer(() => attempt(() => chmodSync(path, stats.mode)));
    });
  }
  return modes;
}

function attempt(change: () => void): void {
  try {
    change();
  } catch {
    // It has gone, or its disk is read-only.
  }
}
