import { MIB } from "../protocol/bounds.js";
import type { LiveSandbox } from "./live-sandbox.js";
import { NOBODY } from "./principal.js";
import type { Registry } from "./registry.js";
import { sweep } from "./sweep.js";

const TICK_MS = 500;
/** A sandbox with no container is kept in memory for this long after its last call. */
const REMEMBERED_MS = 60_000;
/** A sandbox in the middle of a run of calls is not idle. */
const MIN_IDLE_MS = 300;
/** A fall in free space within one tick that means a flood of writes. */
const FLOOD_BYTES = 8 * MIB;

const isPooled = (sandbox: LiveSandbox): boolean => sandbox.row.tenant === NOBODY.tenant;
const isIdle = (sandbox: LiveSandbox): boolean =>
  sandbox.container !== undefined && sandbox.callers === 0 && !sandbox.stopping;

/** Whatever fails here is tried again on a later tick, and callers meet the cause in their own calls. */
const ignore = (): void => {};

/** All that happens with no call to cause it: heartbeats, lease renewal, idle release, sweeps, expiry and the disk's floor. */
export class Housekeeping {
  private ticker?: NodeJS.Timeout;
  private sweeper?: NodeJS.Timeout;
  private sweeping?: Promise<void>;
  private lastFreeBytes = 0;

  constructor(private readonly registry: Registry) {}

  async start(): Promise<void> {
    this.ticker = setInterval(() => void this.tick(), TICK_MS).unref();
    await sweep(this.registry);
    this.sweeper = setInterval(() => this.tidySoon(), this.registry.services.settings.sweepEveryMs).unref();
    this.sweeping = this.inBackground(this.expire());
    this.registry.pool.maintain();
  }

  async stopSweeping(): Promise<void> {
    clearInterval(this.sweeper);
    await this.sweeping;
  }

  /** Ticks drive every deadline, so they go on until the last container has gone. */
  stop(): void {
    clearInterval(this.ticker);
  }

  /** Frees a slot for each waiter. A tenant that is at its quota can only have one of its own. */
  makeRoom(elsewhere: Array<[string, number]> = []): void {
    const { admission } = this.registry.services;
    if (admission.waiting === 0 && elsewhere.length === 0) return;
    const all = [...this.registry.live.values()];
    const { shared, byTenant } = admission.shortage();
    for (const [tenant, needed] of [...byTenant, ...elsewhere]) {
      this.releaseIdle(
        all.filter(({ row }) => row.tenant === tenant),
        needed,
      );
    }
    this.releaseIdle(all, shared);
  }

  /** From the pool first, and then whichever has been idle longest. */
  private releaseIdle(sandboxes: LiveSandbox[], needed: number): void {
    const idle = sandboxes
      .filter((sandbox) => isIdle(sandbox) && (isPooled(sandbox) || Date.now() - sandbox.idleSince > MIN_IDLE_MS))
      .sort((a, b) => Number(isPooled(b)) - Number(isPooled(a)) || a.idleSince - b.idleSince);
    const more = Math.max(0, needed - sandboxes.filter((sandbox) => sandbox.stopping).length);
    for (const sandbox of idle.slice(0, more)) sandbox.release("to make room for others").catch(ignore);
  }

  private tidySoon(): void {
    const tidy = async (): Promise<void> => {
      await Promise.all([...this.registry.live.values()].map((sandbox) => isPooled(sandbox) || sandbox.collect()));
      await sweep(this.registry).finally(() => this.expire());
    };
    this.sweeping ??= this.inBackground(tidy());
  }

  private inBackground(work: Promise<void>): Promise<void> {
    return work
      .catch((error) => this.registry.services.observer.backgroundFailure(error))
      .finally(() => {
        this.sweeping = undefined;
      });
  }

  private async expire(): Promise<void> {
    const { journal, audit, snapshots, settings } = this.registry.services;
    await journal.expire();
    await audit.expire(Date.now() - settings.auditRetentionMs);
    await snapshots.collector.collect();
  }

  private async tick(): Promise<void> {
    const { live, pool, services } = this.registry;
    // First, so that a process that slept sends no ping to a container that is now another's.
    await services.leases.keepUp()?.catch(ignore);
    for (const [id, sandbox] of live) {
      sandbox.container?.tick(TICK_MS);
      const idleMs = Date.now() - sandbox.idleSince;
      if (sandbox.atRest && idleMs > REMEMBERED_MS) live.delete(id);
      if (isIdle(sandbox) && !isPooled(sandbox) && idleMs > services.settings.idleTimeoutMs) {
        sandbox.release("while it was idle").catch(ignore);
      }
    }
    this.makeRoom();
    if (live.size > 0) services.places?.shortage().then((waiting) => this.makeRoom(waiting), ignore);
    pool.maintain();
    if (live.size > 0) this.guardDisk().catch(ignore);
  }

  /**
   * Executors keep the floor of free space themselves, but a box can disable its executor. If half the floor is gone
   * and writes still flood in, nothing out here can tell whose they are, so every container goes.
   */
  private async guardDisk(): Promise<void> {
    const { engine, settings } = this.registry.services;
    const free = await engine.freeBytes();
    if (free === undefined) return;
    const flooded = free < (settings.minFreeDiskMb * MIB) / 2 && free < this.lastFreeBytes - FLOOD_BYTES;
    this.lastFreeBytes = free;
    if (!flooded) return;
    for (const sandbox of this.registry.live.values())
      sandbox.container?.lose("the engine's disk was about to be full");
  }
}
