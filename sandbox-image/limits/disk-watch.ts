import { statfsSync } from "node:fs";
import { MIB } from "../../gateway/protocol/bounds.js";
import { FumehoodError } from "../../gateway/protocol/errors.js";
import type { ExecutorSettings } from "../../gateway/protocol/operations/executor.js";
import { workdir } from "../settings.js";
import { diskUsage } from "./disk-usage.js";

const POLL_MS = 50;
const POLLS_PER_ACTIVITY_CHECK = 40;
/** Others' deletions can hide this sandbox's writes from the free space, so it is also counted this often. */
const RECOUNT_MS = 15_000;
/** What a sandbox that is already over its limit may add, so that the commands that clean up can run. */
const SLACK = MIB;
const BLOCK = 4096;

function freeBytes(): number {
  const { bavail, bsize } = statfsSync(workdir);
  return bavail * bsize;
}

/**
 * Enforces the disk limit, for which volumes have no portable quota. Counting files is slow but the disk's free space
 * is instant, so a fall in free space that could have used up the sandbox's room is what triggers a count.
 */
export class DiskWatch {
  private used = 0;
  /** Usage beyond the limit is punished only if it grows past this. Unknown until the first count. */
  private tolerated = Number.POSITIVE_INFINITY;
  private free = freeBytes();
  private fallSinceCount = 0;
  private countedAt = 0;
  private counting?: Promise<void>;
  private polling?: NodeJS.Timeout;

  constructor(
    private readonly settings: ExecutorSettings,
    private readonly killWriters: (notice: string) => Promise<void>,
  ) {
    setImmediate(() => void this.count());
  }

  watchWhile(active: () => boolean): void {
    let polls = 0;
    this.polling ??= setInterval(() => {
      void (Date.now() - this.countedAt > RECOUNT_MS ? this.count() : this.check());
      if (++polls % POLLS_PER_ACTIVITY_CHECK > 0 || active()) return;
      clearInterval(this.polling);
      this.polling = undefined;
    }, POLL_MS);
  }

  /** Kills the writers if the limit was passed. Returns a promise only when that takes a count to find out. */
  check(): Promise<void> | undefined {
    const free = freeBytes();
    this.fallSinceCount += Math.max(0, this.free - free);
    this.free = free;
    return this.fallSinceCount > Math.max(this.room, SLACK) ? this.count() : undefined;
  }

  /** Refuses a write of the executor's own that would not fit. */
  async reserve(needed: number): Promise<void> {
    if (needed > 0 && this.fallSinceCount + needed > this.room) {
      await this.count();
      if (needed > this.room) {
        const { reason, hint } = this.shortage();
        throw new FumehoodError("disk_full", `The write does not fit: ${reason}.`, { hint });
      }
    }
    this.fallSinceCount += needed;
  }

  reserveFiles(files: Array<{ size: number }>): Promise<void> {
    return this.reserve(files.reduce((sum, { size }) => sum + Math.ceil(size / BLOCK) * BLOCK, 0));
  }

  private get roomInLimit(): number {
    return this.settings.limits.diskMb * MIB - this.used;
  }

  private get room(): number {
    return Math.min(this.roomInLimit, this.free - this.settings.minFreeDiskMb * MIB);
  }

  private shortage(): { reason: string; hint: string } {
    return this.room === this.roomInLimit
      ? {
          reason: `the sandbox's files are limited to ${this.settings.limits.diskMb} MB`,
          hint: "Remove files or raise limits.diskMb.",
        }
      : {
          reason: `the engine's disk must keep ${this.settings.minFreeDiskMb} MB free`,
          hint: "Free space on it or lower minFreeDiskMb.",
        };
  }

  private count(): Promise<void> {
    this.counting ??= this.enforce().finally(() => {
      this.counting = undefined;
    });
    return this.counting;
  }

  private async enforce(): Promise<void> {
    await this.measure();
    if (this.room < 0 && this.used > this.tolerated + SLACK) {
      const { reason, hint } = this.shortage();
      await this.killWriters(`All processes were killed for writing too much: ${reason}. ${hint}`);
      await this.measure();
      this.tolerated = this.used;
    }
    this.tolerated = this.room < 0 ? Math.min(this.tolerated, this.used) : this.used;
  }

  private async measure(): Promise<void> {
    this.free = freeBytes();
    this.fallSinceCount = 0;
    this.used = await diskUsage();
    this.countedAt = Date.now();
  }
}
