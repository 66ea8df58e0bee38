import { setTimeout as sleep } from "node:timers/promises";
import { FumehoodError } from "../protocol/errors.js";
import type { DispatchOptions, OperationName } from "../protocol/operations.js";
import type { PlaceTable } from "../storage/place-table.js";
import type { SandboxRow } from "../storage/sandbox-table.js";
import type { Principal } from "./principal.js";
import type { Policy } from "./settings.js";

const POLL_MS = 100;

/** What the sandboxes need of the other gateways that share their database. */
export interface Peers {
  /** This gateway's name in leases. Another's leases last until it leaves or is replaced. */
  readonly holder: string;
  /** How many gateways there are. */
  readonly count: number;
  exclusively<T>(tenant: string, work: () => Promise<T>): Promise<T>;
  /** Whether calls on a sandbox that this gateway does not hold should go to another. */
  isElsewhere(sandboxId: string, options: DispatchOptions): Promise<boolean>;
  /** Has whoever holds the sandbox answer the call, and follows it to the next if that one dies. */
  forward(
    sandboxId: string,
    call: { caller: Principal; name: OperationName; input: unknown; options: DispatchOptions },
  ): Promise<unknown>;
}

/** Another process has the lease of a sandbox, or runs a thread. */
export class HeldElsewhere extends FumehoodError {
  constructor(
    readonly id: string,
    ...given: ConstructorParameters<typeof FumehoodError>
  ) {
    super(...given);
  }
}

/** Holds each tenant to its quota of containers across all gateways, first come first served. */
export class Places {
  constructor(
    private readonly table: PlaceTable,
    private readonly peers: Peers,
    private readonly policy: Policy,
  ) {}

  /** One whose container is running already does not wait. */
  async wait(row: SandboxRow, signal: AbortSignal): Promise<void> {
    const { id, tenant } = row;
    await this.peers.exclusively(tenant, () => this.table.join(row));
    while (!row.containerId && (await this.table.countAhead(tenant, id)) >= this.policy.quotaOf(tenant).containers) {
      await sleep(POLL_MS, undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }

  /** These two are for a sandbox from the pool, and for a caller who has the tenant to itself. */
  async isFree(tenant: string): Promise<boolean> {
    return (await this.table.countAhead(tenant)) < this.policy.quotaOf(tenant).containers;
  }

  take(sandbox: Pick<SandboxRow, "id" | "tenant">): Promise<void> {
    return this.table.join(sandbox);
  }

  leave(sandboxId: string): Promise<void> {
    return this.table.leave(sandboxId);
  }

  /** The tenants that have sandboxes waiting, on any gateway, and how many. */
  async shortage(): Promise<Array<[string, number]>> {
    await this.table.clearUnused();
    return (await this.table.lengths())
      .map(({ tenant, length }): [string, number] => [tenant, length - this.policy.quotaOf(tenant).containers])
      .filter(([, waiting]) => waiting > 0);
  }
}
