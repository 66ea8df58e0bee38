import { randomBytes } from "node:crypto";
import PQueue from "p-queue";
import { FumehoodError } from "../protocol/errors.js";
import type { Parsed } from "../protocol/operations.js";
import { WORKSPACE } from "../protocol/paths.js";
import { withLimits } from "../protocol/schemas.js";
import type { Identity, SandboxRow, Spec } from "../storage/sandbox-table.js";
import { Admission } from "./admission.js";
import { Housekeeping } from "./housekeeping.js";
import { volumesOf } from "./launch.js";
import { Leases, sandboxNotFound } from "./leases.js";
import { LiveSandbox } from "./live-sandbox.js";
import { OutputPace } from "./output-pace.js";
import { refuseAboveLimits, refuseIfDiskIsFull, refuseOverQuota, refuseUnlisted } from "./policy.js";
import { Pool } from "./pool.js";
import { isTransient, NOBODY, type Principal } from "./principal.js";
import type { Services } from "./services.js";

/** Finds, creates and ends this instance's sandboxes. */
export class Registry {
  readonly services: Services;
  readonly pool: Pool;
  /** Those that this process is using, or has lately used. */
  readonly live = new Map<string, LiveSandbox>();
  readonly outputPace = new OutputPace();
  private readonly housekeeping = new Housekeeping(this);
  /** One at a time, so that no two both take a quota's last place. */
  private readonly creations = new PQueue({ concurrency: 1 });

  constructor(parts: Omit<Services, "leases" | "admission" | "onIdle">) {
    const makeRoom = (): void => this.housekeeping.makeRoom();
    const leases = new Leases(parts.table, (id) => this.live.get(id)?.surrender());
    const admission = new Admission(parts.settings, makeRoom);
    this.services = { ...parts, leases, admission, onIdle: makeRoom };
    this.pool = new Pool(this.services, async (spec) => (await this.insert(NOBODY, spec)) as LiveSandbox);
  }

  start(): Promise<void> {
    return this.housekeeping.start();
  }

  async open(
    { tenant, owner, session }: Principal,
    options: Parsed<"sandbox.open">,
    onProgress: (line: string) => void,
  ): Promise<LiveSandbox> {
    const { name = null, fresh, image, runtime, workdir, network, env, limits } = options;
    refuseUnlisted(options, this.services.settings);
    refuseAboveLimits(limits, this.services.settings);
    this.services.allowLists.refuseUnpermitted(network?.allow);
    const imageId = await this.services.engine.obtainImage(image ?? this.services.settings.image, onProgress);
    const identity = { tenant, owner, name, session: name ? null : (session ?? null) };
    const withOptions = (base: Spec): Spec => ({
      image: image ?? base.image,
      runtime: runtime ?? base.runtime,
      workdir: base.workdir,
      allow: network?.allow ?? base.allow,
      limits: withLimits(base.limits, limits),
      env: env ?? base.env,
      readOnly: base.readOnly,
    });
    // Another caller may take the name between the look and the creation. The next round then finds it.
    for (let round = 0; ; round++) {
      const row = name ? await this.services.table.find(identity) : undefined;
      if (!row || fresh) await refuseIfDiskIsFull(this.services);
      if (row && fresh && round === 0) await this.track(row).destroy();
      else if (row) {
        refuseOtherWorkdir(workdir, row.spec);
        const sandbox = this.track(row);
        if (JSON.stringify(withOptions(row.spec)) !== JSON.stringify(row.spec)) await sandbox.changeSpec(withOptions);
        return sandbox;
      }
      const spec = withOptions({
        workdir: workdir === WORKSPACE ? undefined : workdir,
        limits: this.services.settings.limits,
        env: {},
      });
      const created = await this.creations.add(() => this.create(identity, spec, imageId));
      if (created) return created;
    }
  }

  /** Another's sandbox is not found, just as one that does not exist. */
  async get({ tenant, owner }: Principal, idOrName = ""): Promise<LiveSandbox> {
    const { table } = this.services;
    const byId = this.live.get(idOrName)?.row ?? (await table.get(idOrName));
    const isOwn = byId?.tenant === tenant && byId.owner === owner;
    const row = isOwn ? byId : await table.find({ tenant, owner, name: idOrName });
    if (!row) throw sandboxNotFound();
    return this.track(row);
  }

  lastUsedAt(row: SandboxRow): number {
    const sandbox = this.live.get(row.id);
    if (sandbox?.callers) return Date.now();
    return sandbox && this.services.leases.holds(row.id) ? sandbox.idleSince : Math.min(row.leaseExpiresAt, Date.now());
  }

  track(row: SandboxRow): LiveSandbox {
    const sandbox = this.live.get(row.id) ?? new LiveSandbox(row, this.services);
    this.live.set(row.id, sandbox);
    return sandbox;
  }

  /**
   * Destroys the transient sandboxes. The others lose their containers, or leave them running for the next gateway.
   * What the engine fails to remove, the next sweep does.
   */
  async close(reason: FumehoodError, containers: "close" | "leave"): Promise<void> {
    const { admission, leases } = this.services;
    admission.close(reason);
    await Promise.all([this.housekeeping.stopSweeping(), this.pool.close()]);
    await Promise.allSettled(
      [...this.live.values()].map((sandbox) =>
        isTransient(sandbox.row) && leases.holds(sandbox.row.id) ? sandbox.destroy() : sandbox[containers](reason),
      ),
    );
    this.housekeeping.stop();
  }

  private async create(identity: Identity, spec: Spec, imageId: string): Promise<LiveSandbox | undefined> {
    if (identity.name && (await this.services.table.find(identity))) return undefined;
    await refuseOverQuota(identity.tenant, this.services);
    const pooled = this.services.admission.isUnderQuota(identity.tenant) ? this.pool.take(spec, imageId) : undefined;
    if (!pooled) return this.insert(identity, spec);
    if (await pooled.claim({ ...identity, spec, createdAt: Date.now() })) return pooled;
    this.pool.discard(pooled);
  }

  private async insert(identity: Identity, spec: Spec): Promise<LiveSandbox | undefined> {
    const { table, leases } = this.services;
    const id = randomBytes(12).toString("hex");
    const fields = { id, ...identity, spec, ...volumesOf(id), createdAt: Date.now() };
    // The lease stands for the life of this process.
    const row = await (isTransient(identity)
      ? leases.insertHeld(fields)
      : table.insert({ ...fields, leaseEpoch: 0, leaseExpiresAt: Date.now() }));
    return row && this.track(row);
  }
}

function refuseOtherWorkdir(asked: string | undefined, { workdir = WORKSPACE }: Spec): void {
  if (asked === undefined || asked === workdir) return;
  throw new FumehoodError("invalid_input", `The sandbox's workdir is ${workdir}, and cannot be changed.`, {
    hint: "Use another sandbox, or start this one over with fresh: true.",
  });
}
