import { randomBytes } from "node:crypto";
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
import type { Template } from "./snapshots/templates.js";

/** Finds, creates and ends this instance's sandboxes. */
export class Registry {
  readonly services: Services;
  readonly pool: Pool;
  /** Those that this process is using, or has lately used. */
  readonly live = new Map<string, LiveSandbox>();
  readonly outputPace = new OutputPace();
  private readonly housekeeping = new Housekeeping(this);

  constructor(parts: Omit<Services, "leases" | "admission" | "onIdle">) {
    const makeRoom = (): void => this.housekeeping.makeRoom();
    const leases = new Leases(parts.table, (id) => this.live.get(id)?.surrender(), parts.peers);
    const admission = new Admission(parts.settings, makeRoom, parts.peers);
    this.services = { ...parts, leases, admission, onIdle: makeRoom };
    this.pool = new Pool(this.services, async (spec) => (await this.insert(NOBODY, spec)) as LiveSandbox);
  }

  start(): Promise<void> {
    return this.housekeeping.start();
  }

  /** `template` is asked for only if a sandbox has to be made. */
  async open(
    { tenant, owner, session }: Principal,
    options: Parsed<"sandbox.open">,
    onProgress: (line: string) => void,
    { template: getTemplate, mustBeNew }: { template?: () => Promise<Template>; mustBeNew?: boolean },
  ): Promise<LiveSandbox> {
    const { name = null, fresh, image, workdir, network, limits } = options;
    const { engine, table, settings, allowLists } = this.services;
    refuseUnlisted(options, settings);
    refuseAboveLimits(limits, settings);
    allowLists.refuseUnpermitted(network?.allow);
    if (image) await engine.obtainImage(image, onProgress);
    const identity = { tenant, owner, name, session: name ? null : (session ?? null) };
    // Another caller may take the name between the look and the creation. The next round then finds it.
    for (let round = 0; ; round++) {
      const row = name ? await table.find(identity) : undefined;
      if (row && mustBeNew) throw new FumehoodError("sandbox_exists", `There is a sandbox '${name}' already.`);
      if (row && !(fresh && round === 0)) return this.reopen(row, options);
      await refuseIfDiskIsFull(this.services);
      await using template = await getTemplate?.();
      const base = { limits: settings.limits, env: {}, ...template?.source.spec, readOnly: undefined };
      if (workdir) base.workdir = workdir === WORKSPACE ? undefined : workdir;
      const spec = withOptions(base, options);
      const imageId = await engine.obtainImage(spec.image ?? settings.image, onProgress);
      if (row) await this.track(row).destroy();
      const created = await this.services.exclusively(tenant, () =>
        this.create({ ...identity, ...template?.fields }, spec, imageId),
      );
      if (!created) continue;
      await template?.giveTo(created.row);
      return created;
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

  /** For a gateway that may be about to be replaced. Its containers run on, and their calls can be picked up again. */
  letGo(reason: FumehoodError): void {
    this.services.leases.forgetAll();
    for (const sandbox of this.live.values()) sandbox.surrender(reason);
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
    // There may be no next process to do it.
    if (containers === "close") await this.services.snapshots.collector.collect().catch(() => {});
  }

  private async reopen(row: SandboxRow, options: Parsed<"sandbox.open">): Promise<LiveSandbox> {
    refuseOtherWorkdir(options.workdir, row.spec);
    const sandbox = this.track(row);
    const change = (spec: Spec): Spec => withOptions(spec, options);
    if (JSON.stringify(change(row.spec)) !== JSON.stringify(row.spec)) await sandbox.changeSpec(change);
    return sandbox;
  }

  private async create(identity: Identity, spec: Spec, imageId: string): Promise<LiveSandbox | undefined> {
    if (identity.name && (await this.services.table.find(identity))) return undefined;
    await refuseOverQuota(identity.tenant, this.services);
    const { admission, places } = this.services;
    const { tenant } = identity;
    const hasRoom = admission.isUnderQuota(tenant) && ((await places?.isFree(tenant)) ?? true);
    const pooled = hasRoom ? this.pool.take(spec, imageId) : undefined;
    if (!pooled) return this.insert(identity, spec);
    await places?.take({ id: pooled.row.id, tenant });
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

function withOptions(base: Spec, { image, runtime, network, env, limits }: Parsed<"sandbox.open">): Spec {
  return {
    image: image ?? base.image,
    runtime: runtime ?? base.runtime,
    workdir: base.workdir,
    allow: network?.allow ?? base.allow,
    limits: withLimits(base.limits, limits),
    env: env ?? base.env,
    readOnly: base.readOnly,
  };
}

function refuseOtherWorkdir(asked: string | undefined, { workdir = WORKSPACE }: Spec): void {
  if (asked === undefined || asked === workdir) return;
  throw new FumehoodError("invalid_input", `The sandbox's workdir is ${workdir}, and cannot be changed.`, {
    hint: "Use another sandbox, or start this one over with fresh: true.",
  });
}
