import { setTimeout as sleep } from "node:timers/promises";
import { MIB } from "../protocol/bounds.js";

const BYTES_PER_MS = (8 * MIB) / 1000;
/** Output up to this much at once is never held back. */
const BURST_MS = 250;
/** For this long after a call, its sandbox counts as in use. */
const IN_USE_MS = 250;

/**
 * A command that prints without end would take the gateway's and the engine's processor time from everyone else. So
 * while other sandboxes are being called, each one's live output is held to a rate that no reader of text needs more of.
 */
export class OutputPace {
  private latest?: { sandbox: object; at: number };
  private latestOfAnother = -Infinity;
  private readonly paidUntil = new WeakMap<object, number>();

  noteCall(sandbox: object): void {
    if (this.latest && this.latest.sandbox !== sandbox) this.latestOfAnother = this.latest.at;
    this.latest = { sandbox, at: performance.now() };
  }

  /** Resolves when the sandbox may send more. */
  after(sandbox: object, bytes: number): Promise<void> | undefined {
    const now = performance.now();
    const otherCalledAt = this.latest?.sandbox === sandbox ? this.latestOfAnother : (this.latest?.at ?? -Infinity);
    if (now - otherCalledAt > IN_USE_MS) return undefined;
    const paidUntil = Math.max(this.paidUntil.get(sandbox) ?? -Infinity, now - BURST_MS) + bytes / BYTES_PER_MS;
    this.paidUntil.set(sandbox, paidUntil);
    return paidUntil > now ? sleep(paidUntil - now) : undefined;
  }
}
