import PQueue from "p-queue";

/** A place under the cap on containers, held for a container's whole life. */
export type Slot = { free(): void };

/** Keeps the number of containers under the cap. Those who want one more wait in order. */
export class Admission {
  private readonly queue: PQueue;
  private readonly waiters = new Set<AbortController>();
  private closed?: Error;

  constructor(
    maxContainers: number,
    private readonly onShortage: () => void,
  ) {
    this.queue = new PQueue({ concurrency: maxContainers });
  }

  get waiting(): number {
    return this.waiters.size;
  }

  /** How many slots could be had without waiting. */
  get room(): number {
    return this.closed ? 0 : this.queue.concurrency - this.queue.pending;
  }

  acquire(signal?: AbortSignal): Promise<Slot> {
    return new Promise((resolve, reject) => {
      if (this.closed) throw this.closed;
      signal?.throwIfAborted();
      // Not the caller's own signal: p-queue would free the slot if that fired while the container runs.
      const waiter = new AbortController();
      const giveUp = (): void => waiter.abort(signal?.reason);
      const stopWaiting = (): void => {
        this.waiters.delete(waiter);
        signal?.removeEventListener("abort", giveUp);
      };
      signal?.addEventListener("abort", giveUp);
      this.waiters.add(waiter);
      const hold = (): Promise<void> =>
        new Promise((free) => {
          stopWaiting();
          resolve({ free });
        });
      this.queue.add(hold, { signal: waiter.signal }).catch((error) => {
        stopWaiting();
        reject(error);
      });
      if (this.waiting > 0) this.onShortage();
    });
  }

  close(reason: Error): void {
    this.closed = reason;
    for (const waiter of this.waiters) waiter.abort(reason);
  }
}
