import PQueue from "p-queue";
import { FumehoodError } from "../protocol/errors.js";
import { NOBODY } from "./principal.js";
import type { Quota, Settings } from "./settings.js";

/** A place under the cap on containers, held for a container's whole life. */
export interface Slot {
  /** Counts one of the pool's against the tenant that takes it. Any other stays as it is. */
  chargeTo(tenant: string): void;
  free(): void;
}

/** Each gateway gets an equal part of a quota that is too busy for the database to count. */
export const shareOf = (quota: number, peers?: { count: number }): number =>
  Math.min(quota, Math.max(1, Math.floor(quota / (peers?.count ?? 1))));

/** One tenant's way in. Its queue keeps the tenant under its own cap, and feeds the shared one. */
interface Lane {
  quota?: Quota;
  queue: PQueue;
  waiting: number;
  lastRound: number;
}

/**
 * Keeps the number of containers under the caps. Tenants take turns: each of a tenant's waiters is in a later round
 * than the one before, and a newcomer joins the round that is being served, ahead of the rest of a burst.
 */
export class Admission {
  private readonly shared: PQueue;
  private readonly lanes = new Map<string, Lane>();
  private readonly waiters = new Set<AbortController>();
  private round = 0;
  private closed?: Error;

  constructor(
    private readonly settings: Pick<Settings, "maxContainers" | "policy">,
    private readonly onShortage: () => void,
    private readonly peers?: { count: number },
  ) {
    this.shared = new PQueue({ concurrency: settings.maxContainers });
  }

  get waiting(): number {
    return this.waiters.size;
  }

  /** How many slots could be had without waiting. */
  get room(): number {
    return this.closed ? 0 : this.shared.concurrency - this.shared.pending;
  }

  isUnderQuota(tenant: string): boolean {
    const { queue } = this.laneOf(tenant);
    return queue.pending < queue.concurrency;
  }

  hasRoomFor(tenant: string): boolean {
    return this.room > 0 && this.isUnderQuota(tenant);
  }

  /** How many wait for any slot, and how many for one that their own tenant holds. */
  shortage(): { shared: number; byTenant: Array<[string, number]> } {
    const atQuota = [...this.lanes].filter(([, { queue }]) => queue.size > 0);
    return { shared: this.shared.size, byTenant: atQuota.map(([tenant, { queue }]) => [tenant, queue.size]) };
  }

  acquire(tenant: string, signal?: AbortSignal): Promise<Slot> {
    return new Promise((resolve, reject) => {
      if (this.closed) throw this.closed;
      signal?.throwIfAborted();
      const lane = this.laneOf(tenant);
      if (lane.quota && lane.waiting >= shareOf(lane.quota.queue, this.peers) && !this.hasRoomFor(tenant)) {
        throw new FumehoodError(
          "queue_full",
          `The tenant already has ${lane.waiting} sandboxes waiting for a container.`,
        );
      }
      // Not the caller's own signal: p-queue would free the slot if that fired while the container runs.
      const waiter = new AbortController();
      const giveUp = (): void => waiter.abort(signal?.reason);
      const stopWaiting = (): void => {
        if (this.waiters.delete(waiter)) lane.waiting--;
        signal?.removeEventListener("abort", giveUp);
      };
      signal?.addEventListener("abort", giveUp);
      this.waiters.add(waiter);
      lane.waiting++;

      const takeTurn = (): Promise<void> => {
        const round = Math.max(this.round, lane.lastRound + 1);
        lane.lastRound = round;
        const hold = (): Promise<void> => {
          this.round = Math.max(this.round, round);
          stopWaiting();
          const { slot, freed } = this.newSlot(tenant);
          resolve(slot);
          return freed;
        };
        return this.shared.add(hold, { priority: -round, signal: waiter.signal });
      };
      lane.queue.add(takeTurn, { signal: waiter.signal }).catch((error) => {
        stopWaiting();
        // Turns that were given up are not held against the tenant.
        if (lane.waiting === 0) lane.lastRound = Math.min(lane.lastRound, this.round);
        reject(error);
      });
      if (this.waiting > 0) this.onShortage();
    });
  }

  close(reason: Error): void {
    this.closed = reason;
    for (const waiter of this.waiters) waiter.abort(reason);
  }

  private newSlot(holder: string): { slot: Slot; freed: Promise<void> } {
    const { promise: freed, resolve: free } = Promise.withResolvers<void>();
    const chargeTo = (tenant: string): void => {
      if (holder !== NOBODY.tenant || tenant === holder) return;
      holder = tenant;
      void this.laneOf(tenant).queue.add(() => freed);
    };
    return { slot: { chargeTo, free }, freed };
  }

  private laneOf(tenant: string): Lane {
    let lane = this.lanes.get(tenant);
    if (!lane) {
      const quota = tenant === NOBODY.tenant ? undefined : this.settings.policy?.quotaOf(tenant);
      lane = { quota, queue: new PQueue({ concurrency: quota?.containers ?? Infinity }), waiting: 0, lastRound: 0 };
      this.lanes.set(tenant, lane);
    }
    return lane;
  }
}
