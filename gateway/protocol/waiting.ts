/** Lets any number of tasks sleep until something changes. Each checks its own condition when it wakes. */
export class Wakeup {
  private readonly sleepers = new Set<() => void>();

  next(atMostMs?: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        this.sleepers.delete(wake);
        clearTimeout(timer);
        resolve();
      };
      const timer = atMostMs === undefined ? undefined : setTimeout(wake, atMostMs);
      this.sleepers.add(wake);
    });
  }

  notify(): void {
    for (const wake of this.sleepers) wake();
  }
}

/** Stops waiting for `work` when the signal fires. The work itself goes on. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    else signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Like `abortable`, but the signal ends the wait quietly. A sink that is stuck must not hold up a cancelled command. */
export async function unlessAborted(work: unknown, signal: AbortSignal | undefined): Promise<void> {
  await abortable(Promise.resolve(work), signal).catch((error) => {
    if (!signal?.aborted) throw error;
  });
}

/** For long loops of synchronous file calls: `if (pacer.due) await pacer.rest()` lets other work run every 20 ms. */
export class Pacer {
  private since = Date.now();

  get due(): boolean {
    return Date.now() - this.since > 20;
  }

  async rest(): Promise<void> {
    await new Promise(setImmediate);
    this.since = Date.now();
  }
}

/** Runs the work for each key one piece at a time, in the order in which it came. */
export class Turns {
  private readonly last = new Map<string, Promise<unknown>>();

  take<T>(key: string, work: () => Promise<T>): Promise<T> {
    const result = (this.last.get(key) ?? Promise.resolve()).then(work);
    const leave = (): unknown => this.last.get(key) === settled && this.last.delete(key);
    const settled: Promise<unknown> = result.then(leave, leave);
    this.last.set(key, settled);
    return result;
  }
}
