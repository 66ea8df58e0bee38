import type { Fumehood, SandboxOptions } from "../client/fumehood.js";
import type { Sandbox } from "../client/sandbox.js";
import { FumehoodError } from "../protocol/errors.js";
import { abortable } from "../protocol/waiting.js";
import { type RunConfig, threadName } from "./run-config.js";

export interface ThreadSandboxOptions extends SandboxOptions {
  /** Runs once for each sandbox, before its first call. If it fails, the next call tries it again. */
  setup?: (box: Sandbox, config: RunConfig) => unknown;
  /** Folders that nothing may change once `setup` is done. */
  readOnly?: string[];
  /** The sandbox to use, instead of one for each thread. */
  name?: string | ((config: RunConfig) => string);
}

/** Forgetting one costs only a look-up on its next call. */
const MAX_REMEMBERED = 10_000;

/** Picks the sandbox for a run, and sets it up. */
export class ThreadSandboxes {
  private readonly ready = new Map<string, Promise<Sandbox>>();
  private readonly refreshed = new Set<string>();

  constructor(
    private readonly source: Fumehood | Sandbox,
    private readonly options: ThreadSandboxOptions,
  ) {}

  /** Runs `work` on the run's sandbox. If that one has been destroyed, the thread gets a new one. */
  async use<T>(config: RunConfig, work: (box: Sandbox) => Promise<T>): Promise<T> {
    const name = this.nameFor(config);
    const { readOnly } = this.options;
    const isPerThread = "sandbox" in this.source;
    for (let mayRetry = isPerThread; ; mayRetry = false) {
      const ready = this.ready.get(name) ?? this.open(name, config);
      const box = await abortable(ready, config.signal);
      try {
        // Before every call, since a push lifts it.
        if (readOnly?.length) await box.setReadOnly(readOnly);
        return await work(box);
      } catch (error) {
        if (!mayRetry || !FumehoodError.isInstance(error, "sandbox_not_found")) throw error;
        if (this.ready.get(name) === ready) this.ready.delete(name);
      }
    }
  }

  private nameFor(config: RunConfig): string {
    if (!("sandbox" in this.source)) return this.source.id;
    const { name = threadName } = this.options;
    const chosen = typeof name === "string" ? name : name(config);
    if (chosen) return chosen;
    throw new FumehoodError(
      "invalid_input",
      "This backend keeps one sandbox for each thread, but the run has no thread_id.",
      {
        hint: "Pass { configurable: { thread_id } }, or use one fixed sandbox with new SandboxBackend(box).",
      },
    );
  }

  private open(name: string, config: RunConfig): Promise<Sandbox> {
    const ready = this.openAndSetUp(name, config);
    this.ready.set(name, ready);
    ready.catch(() => this.ready.delete(name));
    if (this.ready.size > MAX_REMEMBERED) this.ready.delete(this.ready.keys().next().value as string);
    return ready;
  }

  private async openAndSetUp(name: string, config: RunConfig): Promise<Sandbox> {
    const { setup, name: _, readOnly, ...options } = this.options;
    const fresh = options.fresh && !this.refreshed.has(name);
    const box = "sandbox" in this.source ? await this.source.sandbox(name, { ...options, fresh }) : this.source;
    if (fresh) this.refreshed.add(name);
    if (readOnly?.length === 0) await box.setReadOnly([]);
    if (!setup) return box;
    await box
      .prepare(() => setup(box, config))
      .catch((cause) => {
        const { reason, hint } = FumehoodError.from(cause);
        // Not the code of a file error, which would pass for an answer about the file that the call names.
        throw new FumehoodError("failed", `The sandbox's setup failed: ${reason}`, { hint, cause });
      });
    return box;
  }
}
