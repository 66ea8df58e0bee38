import { randomBytes } from "node:crypto";
import type { FumehoodError } from "../protocol/errors.js";
import type { Parsed } from "../protocol/operations.js";
import { withLimits } from "../protocol/schemas.js";
import type { Identity, SandboxRow, Spec } from "../storage/sandbox-table.js";
import { Admission } from "./admission.js";
import { Housekeeping } from "./housekeeping.js";
import { volumesOf } from "./launch.js";
import { Leases, sandboxNotFound } from "./leases.js";
import { LiveSandbox, NOBODY, type Services } from "./live-sandbox.js";
import { Pool } from "./pool.js";

/** Who is calling. A sandbox belongs to one owner within one tenant. */
export interface Principal {
  tenant: string;
  owner: string;
}

/** Finds, creates and ends this instance's sandboxes. */
export class Registry {
  readonly services: Services;
  readonly pool: Pool;
  /** Those that this process is using, or has lately used. */
  readonly live = new Map<string, LiveSandbox>();
  private readonly housekeeping = new Housekeeping(this);

  constructor(parts: Pick<Services, "settings" | "engine" | "table" | "journal">) {
    const makeRoom = (): void => this.housekeeping.makeRoom();
    const leases = new Leases(parts.table, (id) => this.live.get(id)?.surrender());
    const admission = new Admission(parts.settings.maxContainers, makeRoom);
    this.services = { ...parts, leases, admission, onIdle: makeRoom };
    this.pool = new Pool(this.services, async (spec) => (await this.insert(NOBODY, spec)) as LiveSandbox);
  }

  start(): Promise<void> {
    return this.housekeeping.start();
  }

  async open(principal: Principal, { name, fresh, image, env, limits }: Parsed<"sandbox.open">): Promise<LiveSandbox> {
    const identity = { ...principal, name: name ?? null };
    const withOptions = (base: Spec): Spec => ({
      image: image ?? base.image,
      limits: withLimits(base.limits, limits),
      env: env ?? base.env,
    });
    // Another caller may take the name between the look and the creation. The next round then finds it.
    for (let round = 0; ; round++) {
      const row = name ? await this.services.table.find(identity) : undefined;
      if (row && fresh && round === 0) await this.track(row).destroy();
      else if (row) {
        const sandbox = this.track(row);
        const spec = withOptions(row.spec);
        if (JSON.stringify(spec) !== JSON.stringify(row.spec)) await sandbox.change({ spec });
        return sandbox;
      }
      const created = await this.create(identity, withOptions({ limits: this.services.settings.limits, env: {} }));
      if (created) return created;
    }
  }

  /** Another's sandbox is not found, just as one that does not exist. */
  async get({ tenant, owner }: Principal, id = ""): Promise<LiveSandbox> {
    const row = this.live.get(id)?.row ?? (await this.services.table.get(id));
    if (row?.tenant !== tenant || row.owner !== owner) throw sandboxNotFound();
    return this.track(row);
  }

  track(row: SandboxRow): LiveSandbox {
    const sandbox = this.live.get(row.id) ?? new LiveSandbox(row, this.services);
    this.live.set(row.id, sandbox);
    return sandbox;
  }

  /** Destroys the unnamed sandboxes and stops the named ones. What the engine fails to remove, the next sweep does. */
  async close(reason: FumehoodError): Promise<void> {
    const { admission, leases } = this.services;
    admission.close(reason);
    await Promise.all([this.housekeeping.stopSweeping(), this.pool.close()]);
    await Promise.allSettled(
      [...this.live.values()].map((sandbox) =>
        sandbox.row.name === null && leases.holds(sandbox.row.id) ? sandbox.destroy() : sandbox.close(reason),
      ),
    );
    this.housekeeping.stop();
  }

  private async create(identity: Identity, spec: Spec): Promise<LiveSandbox | undefined> {
    const pooled = this.pool.take(spec);
    if (!pooled) return this.insert(identity, spec);
    if (await pooled.claim({ ...identity, spec, createdAt: Date.now() })) return pooled;
    this.pool.discard(pooled);
  }

  private async insert(identity: Identity, spec: Spec): Promise<LiveSandbox | undefined> {
    const { table, leases } = this.services;
    const id = randomBytes(12).toString("hex");
    const fields = { id, ...identity, spec, ...volumesOf(id), createdAt: Date.now() };
    // An unnamed sandbox lives only as long as its process, which the lease stands for.
    const row = await (identity.name === null
      ? leases.insertHeld(fields)
      : table.insert({ ...fields, leaseEpoch: 0, leaseExpiresAt: Date.now() }));
    return row && this.track(row);
  }
}
