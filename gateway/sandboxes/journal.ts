import { hash, randomUUID } from "node:crypto";
import { FumehoodError } from "../protocol/errors.js";
import { abortable } from "../protocol/waiting.js";
import type { JournalTable } from "../storage/journal-table.js";

export interface Attempt {
  /** The same for every repeat of a call. */
  id: string;
  /** Commits the intent, just before the call is sent. False if an earlier attempt did, so that it must not be sent. */
  begin(): Promise<boolean>;
}

export function unjournalled(): Attempt {
  return { id: randomUUID(), begin: async () => true };
}

const digest = (value: unknown): string => hash("sha256", JSON.stringify(value), "base64url");

/** Makes each keyed call run at most once. */
export class Journal {
  private readonly inFlight = new Map<string, Promise<unknown>>();

  constructor(private readonly table: JournalTable) {}

  async once<T>(
    call: { sandboxId: string; key: string; request: unknown; signal?: AbortSignal },
    run: (attempt: Attempt) => Promise<T>,
  ): Promise<T> {
    const id = digest([call.sandboxId, call.key]);
    for (let earlier = this.inFlight.get(id); earlier; earlier = this.inFlight.get(id)) {
      await abortable(earlier, call.signal);
    }
    const result = this.replayOrRun(call.sandboxId, id, digest(call.request), run);
    const leave = (): boolean => this.inFlight.delete(id);
    this.inFlight.set(id, result.then(leave, leave));
    return result;
  }

  /** Whether any of these attempts has no outcome yet, so that a repeat may still come for its result. */
  async awaitsAny(sandboxId: string, attemptIds: string[]): Promise<boolean> {
    const entries = await Promise.all(attemptIds.map((id) => this.table.get(sandboxId, id)));
    return entries.some((entry) => entry && !entry.outcome);
  }

  private async replayOrRun<T>(
    sandboxId: string,
    id: string,
    request: string,
    run: (attempt: Attempt) => Promise<T>,
  ): Promise<T> {
    const known = await this.table.get(sandboxId, id);
    if (known && known.request !== request) {
      throw new FumehoodError("key_reused", "The idempotency key was already used for a different call.");
    }
    if (known?.outcome) {
      if ("error" in known.outcome) throw FumehoodError.revive(known.outcome.error);
      return known.outcome.output as T;
    }

    // A call that fails before it begins, say for want of an engine, leaves its key free for another try.
    let begun = false;
    const begin = async (): Promise<boolean> => {
      begun = await this.table.addIntent(sandboxId, id, request);
      return begun;
    };
    let output: T;
    try {
      output = await run({ id, begin });
    } catch (error) {
      // A lost call stays a bare intent: whoever takes the sandbox over may yet find its job.
      if (begun && FumehoodError.isInstance(error) && error.code !== "sandbox_lost") {
        await this.table.setOutcome(sandboxId, id, { error });
      }
      throw error;
    }
    await this.table.setOutcome(sandboxId, id, { output });
    return output;
  }
}
