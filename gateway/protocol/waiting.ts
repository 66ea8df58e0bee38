/** Lets any number of tasks sleep until something changes. Each checks its own condition when it wakes. */
export class Wakeup {
  private sleepers: Array<() => void> = [];

  next(): Promise<void> {
    return new Promise((resolve) => this.sleepers.push(resolve));
  }

  notify(): void {
    for (const wake of this.sleepers.splice(0)) wake();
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
