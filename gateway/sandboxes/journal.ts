import { hash, randomUUID } from "node:crypto";
import { FumehoodError, isDisconnect } from "../protocol/errors.js";
import { abortable } from "../protocol/waiting.js";
import type { JournalTable } from "../storage/journal-table.js";

export interface Attempt {
  /** Commits the intent, just before the call is sent. False if an earlier attempt did, so that it must not be sent. */
  begin(): Promise<boolean>;
  /** Frees the key, for a call that is known not to have been carried out. */
  retract(): Promise<void>;
}

export const UNJOURNALLED: Attempt = { begin: async () => true, retract: async () => {} };

export interface KeyedCall {
  sandboxId: string;
  id: string;
  request: unknown;
  /** How long its key stays known. */
  keepMs: number;
  signal?: AbortSignal;
}

const digest = (value: unknown): string => hash("sha256", JSON.stringify(value), "base64url");

/** The same for every repeat of a keyed call, and new for any other. */
export function attemptId(sandboxId: string, key: string | undefined): string {
  return key === undefined ? randomUUID() : digest([sandboxId, key]);
}

/** Makes each keyed call run at most once. */
export class Journal {
  private readonly inFlight = new Map<string, Promise<unknown>>();

  constructor(private readonly table: JournalTable) {}

  async once<T>(call: KeyedCall, run: (attempt: Attempt) => Promise<T>): Promise<T> {
    for (let earlier = this.inFlight.get(call.id); earlier; earlier = this.inFlight.get(call.id)) {
      await abortable(earlier, call.signal);
    }
    return this.exclusively(call.id, this.replayOrRun(call, run));
  }

  /** Records the outcome of an attempt whose caller has gone. False if a call is there to do that itself. */
  async complete(sandboxId: string, id: string, fetchOutput: () => Promise<unknown>): Promise<boolean> {
    if (this.inFlight.has(id)) return false;
    await this.exclusively(
      id,
      fetchOutput().then((output) => this.table.setOutcome(sandboxId, id, { output })),
    );
    return true;
  }

  expire(): Promise<void> {
    return this.table.expire();
  }

  /** Whether any of these attempts has no outcome yet, so that a repeat may still come for its result. */
  async awaitsAny(sandboxId: string, attemptIds: string[]): Promise<boolean> {
    const entries = await Promise.all(attemptIds.map((id) => this.table.get(sandboxId, id)));
    return entries.some((entry) => entry && !entry.outcome);
  }

  private exclusively<T>(id: string, work: Promise<T>): Promise<T> {
    const leave = (): boolean => this.inFlight.delete(id);
    this.inFlight.set(id, work.then(leave, leave));
    return work;
  }

  private async replayOrRun<T>(call: KeyedCall, run: (attempt: Attempt) => Promise<T>): Promise<T> {
    const { sandboxId, id } = call;
    const request = digest(call.request);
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
      begun = await this.table.addIntent(sandboxId, id, request, Date.now() + call.keepMs);
      return begun;
    };
    let output: T;
    try {
      output = await run({ begin, retract: () => this.table.retract(sandboxId, id) });
    } catch (error) {
      // A call that was lost or cut off stays a bare intent: a repeat may yet find its job.
      if (begun && FumehoodError.isInstance(error) && error.code !== "sandbox_lost" && !isDisconnect(error)) {
        await this.table.setOutcome(sandboxId, id, { error });
      }
      throw error;
    }
    await this.table.setOutcome(sandboxId, id, { output });
    return output;
  }
}
