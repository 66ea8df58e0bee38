import { FumehoodError } from "../protocol/errors.js";
import { shareOf } from "../sandboxes/admission.js";
import type { ServerQuota } from "./settings.js";

/** A tenant that has been quiet may make this many seconds' worth of calls at once. */
const BURST_SECONDS = 2;

interface Usage {
  calls: number;
  connections: number;
  allowance: number;
  refilledAt: number;
}

/** Holds each tenant to its share of calls and connections. */
export class Throttle {
  private readonly tenants = new Map<string, Usage>();

  constructor(
    private readonly quotaOf: (tenant: string) => ServerQuota,
    private readonly peers?: { count: number },
  ) {}

  /** Returns the way to give the place back. */
  enter(tenant: string, what: "calls" | "connections"): () => void {
    const quota = this.quotaOf(tenant);
    const [perSecond, atOnce] = [shareOf(quota.callsPerSecond, this.peers), shareOf(quota[what], this.peers)];
    const now = performance.now();
    const usage = this.tenants.get(tenant) ?? { calls: 0, connections: 0, allowance: Infinity, refilledAt: now };
    this.tenants.set(tenant, usage);
    const earned = ((now - usage.refilledAt) / 1000) * perSecond;
    usage.allowance = Math.min(usage.allowance + earned, BURST_SECONDS * perSecond);
    usage.refilledAt = now;

    if (usage.allowance < 1) throw overQuota(`${perSecond} calls a second`);
    if (usage[what] >= atOnce) throw overQuota(`${atOnce} ${what} at once`);
    usage.allowance--;
    usage[what]++;
    return () => void usage[what]--;
  }
}

function overQuota(what: string): FumehoodError {
  return new FumehoodError("rate_limited", `The tenant is limited to ${what}.`);
}
