import { randomUUID } from "node:crypto";
import { existsSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { FumehoodError } from "../protocol/errors.js";
import type { SandboxRow, SandboxTable } from "../storage/sandbox-table.js";
import { HeldElsewhere, type Peers } from "./peers.js";

const LEASE_MS = 15_000;
const RENEW_AFTER_MS = LEASE_MS / 3;
/** A holder or a client that cannot be shown dead may only be asleep, so its unnamed sandboxes are kept this long. */
export const ABANDONED_AFTER_MS = 24 * 60 * 60 * 1000;

/** Process ids mean something only within this. */
const MACHINE = `${hostname()} ${existsSync("/proc/self/ns/pid") ? readlinkSync("/proc/self/ns/pid") : ""}`;

type Lease = Pick<SandboxRow, "leaseHolder" | "leaseEpoch" | "leaseExpiresAt">;

/** Names this process, so that another can tell when it has died. */
export const newHolder = (): string => JSON.stringify([MACHINE, process.pid, randomUUID()]);

export function sandboxNotFound(): FumehoodError {
  return new FumehoodError("sandbox_not_found", "The sandbox was not found; it may have been destroyed.");
}

/** One process at a time may use a sandbox, since two clients of one container would garble each other's frames. */
export class Leases {
  private readonly holder: string;
  private readonly held = new Set<string>();
  private renewedAt = Date.now();
  private renewing?: Promise<void>;

  constructor(
    private readonly table: SandboxTable,
    private readonly onTakenOver: (sandboxId: string) => void,
    private readonly peers?: Pick<Peers, "holder">,
  ) {
    this.holder = peers?.holder ?? newHolder();
  }

  /** Whether another process has it. Among peers no lease runs out: they free those of a gateway that they replace. */
  isAnothers({ leaseHolder, leaseExpiresAt }: Lease): boolean {
    if (leaseHolder === null || leaseHolder === this.holder) return false;
    return this.peers !== undefined || (leaseExpiresAt > Date.now() && !holderIsGone(leaseHolder));
  }

  /** The rows still name this process, which takes each up again when it next needs it. */
  forgetAll(): void {
    this.held.clear();
  }

  holds(sandboxId: string): boolean {
    return this.held.has(sandboxId);
  }

  /** Inserts a row that is ours from the start. Undefined if its name is taken. */
  async insertHeld(row: Partial<SandboxRow>): Promise<SandboxRow | undefined> {
    const inserted = await this.table.insert({ ...row, ...this.lease(1) });
    if (inserted) this.held.add(inserted.id);
    return inserted;
  }

  async acquire(sandboxId: string): Promise<SandboxRow> {
    for (;;) {
      const row = await this.table.get(sandboxId);
      if (!row) throw sandboxNotFound();
      if (this.isAnothers(row)) {
        const [machine, pid] = JSON.parse(row.leaseHolder as string);
        const where = machine === MACHINE ? "" : ` on ${machine.split(" ")[0]}`;
        throw new HeldElsewhere(sandboxId, "sandbox_busy", `The sandbox is in use by process ${pid}${where}.`);
      }
      const taken = await this.table.update(row, this.lease(row.leaseEpoch + 1));
      if (!taken) continue;
      this.held.add(sandboxId);
      return taken;
    }
  }

  async release(row: SandboxRow): Promise<void> {
    if (this.held.delete(row.id)) await this.table.update(row, { leaseHolder: null, leaseExpiresAt: Date.now() });
  }

  /** Renews the leases if that is due. Awaited before each call, so that a process that slept learns what it lost. */
  keepUp(): Promise<void> | undefined {
    if (Date.now() - this.renewedAt < RENEW_AFTER_MS) return undefined;
    this.renewing ??= this.renew().finally(() => {
      this.renewing = undefined;
    });
    return this.renewing;
  }

  private async renew(): Promise<void> {
    const now = Date.now();
    const before = [...this.held];
    const kept = new Set(before.length > 0 ? await this.table.renewLeases(this.holder, now + LEASE_MS) : []);
    this.renewedAt = now;
    for (const id of before) if (!kept.has(id) && this.held.delete(id)) this.onTakenOver(id);
  }

  private lease(leaseEpoch: number): Lease {
    return { leaseHolder: this.holder, leaseEpoch, leaseExpiresAt: Date.now() + LEASE_MS };
  }
}

export function isAbandoned(lease: Lease): boolean {
  return holderIsGone(lease.leaseHolder) || lease.leaseExpiresAt < Date.now() - ABANDONED_AFTER_MS;
}

export function holderIsGone(holder: string | null): boolean {
  if (!holder) return true;
  const [machine, pid] = JSON.parse(holder);
  try {
    return machine === MACHINE && !process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
}
