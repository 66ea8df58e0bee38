import { setTimeout as sleep } from "node:timers/promises";
import type { Resources } from "../../gateway/protocol/operations/stats.js";
import { counter, processCount } from "./cgroup.js";
import { diskUsage } from "./disk-usage.js";

/** Over less time than this, the cost of answering would be most of the figure. */
const SHORTEST_SPAN_MS = 500;
/** The share of the time that counting files may take. A slow count is left to finish for the next answer. */
const COUNT_SHARE = 0.01;
const COUNT_PATIENCE_MS = 100;

const memoryBytes = counter(["memory.current", "memory/memory.usage_in_bytes"], /(\d+)/);
const cacheBytes = counter(["memory.stat", "memory/memory.stat"], /^inactive_file (\d+)/m);
const cpuMicros = counter(["cpu.stat"], /^usage_usec (\d+)/m);
const cpuNanos = counter(["cpuacct/cpuacct.usage"], /(\d+)/);

/** The clock starts with the executor, and so with the container. */
let last = { atMs: 0, usedMs: 0, cpus: 0 };
const disk = { bytes: null as number | null, dueAtMs: 0 };

function cpusInUse(): number | null {
  const [atMs, usedMs] = [performance.now(), cpuMicros() / 1e3 || cpuNanos() / 1e6];
  if (usedMs === 0) return null;
  if (atMs - last.atMs >= SHORTEST_SPAN_MS) last = { atMs, usedMs, cpus: (usedMs - last.usedMs) / (atMs - last.atMs) };
  return last.cpus;
}

/** Apart from the count that enforces the limit, so that looking changes nothing. */
async function countDisk(): Promise<void> {
  const startedAt = performance.now();
  disk.dueAtMs = Infinity;
  disk.bytes = await diskUsage().catch(() => null);
  disk.dueAtMs = startedAt + (performance.now() - startedAt) / COUNT_SHARE;
}

/** A box always uses some of what the cgroup counts, so a zero means that the runtime keeps no such figure. */
export async function resourceUse(runningJobs: number): Promise<Resources> {
  if (performance.now() >= disk.dueAtMs) await Promise.race([countDisk(), sleep(COUNT_PATIENCE_MS)]);
  return {
    runningJobs,
    memoryBytes: Math.max(0, memoryBytes() - cacheBytes()) || null,
    cpus: cpusInUse(),
    processes: processCount() || null,
    diskBytes: disk.bytes,
  };
}
