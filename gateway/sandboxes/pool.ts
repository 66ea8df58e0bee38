import type { Spec } from "../storage/sandbox-table.js";
import { containerKey } from "./launch.js";
import type { LiveSandbox } from "./live-sandbox.js";
import type { Services } from "./services.js";

/** Starting a replacement competes for the processor, so it waits until the taker's first call is likely over. */
const REFILL_DELAY_MS = 50;
const RETRY_AFTER_FAILURE_MS = 5000;
const MAX_SHELVES = 4;

/** The ready sandboxes of one spec. */
interface Shelf {
  spec: Spec;
  /** What its image's name stood for when they were made. */
  imageId?: string;
  sandboxes: LiveSandbox[];
  requests: number;
  requestedAt: number;
}

/**
 * Started sandboxes that belong to nobody yet. They are rows like any other, so a crash leaks none. It always stocks
 * the default spec, and another from its second request until it has not been asked for in `idleTimeoutMs`.
 */
export class Pool {
  private readonly shelves = new Map<string, Shelf>();
  private readonly work = new Set<Promise<void>>();
  private notBefore = 0;
  private refill?: NodeJS.Timeout;
  private stocking = false;
  private closed = false;

  constructor(
    private readonly services: Services,
    private readonly create: (spec: Spec) => Promise<LiveSandbox>,
  ) {
    const spec = { limits: services.settings.limits, env: {} };
    const alwaysWanted = { requests: Number.POSITIVE_INFINITY, requestedAt: Number.POSITIVE_INFINITY };
    this.shelves.set(containerKey(spec, services.settings), { spec, sandboxes: [], ...alwaysWanted });
  }

  /** One that is ready or on its way. It never comes back: a used container is given to nobody else. */
  take(spec: Spec, imageId: string): LiveSandbox | undefined {
    const key = containerKey(spec, this.services.settings);
    const shelf: Shelf = this.shelves.get(key) ?? {
      spec: { ...spec, env: {}, allow: undefined },
      sandboxes: [],
      requests: 0,
      requestedAt: 0,
    };
    if (this.shelves.size < MAX_SHELVES) this.shelves.set(key, shelf);
    if (shelf.imageId !== imageId) for (const outdated of shelf.sandboxes.splice(0)) this.discard(outdated);
    shelf.imageId = imageId;
    shelf.requests++;
    shelf.requestedAt = Math.max(shelf.requestedAt, Date.now());
    this.refill ??= setTimeout(() => {
      this.refill = undefined;
      this.maintain();
    }, REFILL_DELAY_MS).unref();
    return shelf.sandboxes.shift();
  }

  discard(sandbox: LiveSandbox): void {
    this.inBackground(sandbox.destroy());
  }

  maintain(): void {
    if (this.closed || this.refill) return;
    for (const [key, shelf] of this.shelves) {
      const expired = Date.now() - shelf.requestedAt > this.services.settings.idleTimeoutMs;
      if (expired) this.shelves.delete(key);
      const spent = shelf.sandboxes.filter((sandbox) => expired || (!sandbox.container && sandbox.callers === 0));
      shelf.sandboxes = shelf.sandboxes.filter((sandbox) => !spent.includes(sandbox));
      for (const sandbox of spent) this.discard(sandbox);
    }
    if (!this.stocking) this.inBackground(this.stock());
  }

  /** Stops stocking. The sandboxes on the shelves are unnamed, so they go with all the others. */
  async close(): Promise<void> {
    this.closed = true;
    clearTimeout(this.refill);
    await Promise.all(this.work);
  }

  private async stock(): Promise<void> {
    const { settings, admission, engine } = this.services;
    this.stocking = true;
    let { room } = admission;
    try {
      for (const shelf of this.shelves.values()) {
        while (shelf.requests > 1 && shelf.sandboxes.length < settings.pool.size) {
          if (this.closed || room <= 0 || Date.now() < this.notBefore) return;
          shelf.imageId ??= await engine.obtainImage(shelf.spec.image ?? settings.image, settings.onProgress);
          const sandbox = await this.create(shelf.spec);
          shelf.sandboxes.push(sandbox);
          this.inBackground(warm(sandbox));
          room--;
        }
      }
    } finally {
      this.stocking = false;
    }
  }

  /** A failure here harms nobody: whoever next needs a container meets the same error, and is told. */
  private inBackground(task: Promise<void>): void {
    const tracked: Promise<void> = task
      .catch((error) => {
        this.services.observer.backgroundFailure(error);
        this.notBefore = Date.now() + RETRY_AFTER_FAILURE_MS;
      })
      .finally(() => this.work.delete(tracked));
    this.work.add(tracked);
  }
}

/** An executor's first command is its slowest, so that one is spent here. */
function warm(sandbox: LiveSandbox): Promise<void> {
  return sandbox.use(undefined, async (container) => {
    if (sandbox.callers > 1) return;
    const job = { id: "warm-up", command: "echo", timeoutMs: 10_000, stdin: false, live: false, acknowledge: [] };
    await container.call("job.start", job);
    container.acknowledge(job.id);
  });
}
