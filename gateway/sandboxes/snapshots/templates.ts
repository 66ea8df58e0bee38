import type { SandboxRow } from "../../storage/sandbox-table.js";
import type { SnapshotRow } from "../../storage/snapshot-table.js";
import type { Principal } from "../principal.js";
import type { Services } from "../services.js";
import { snapshotNotFound } from "./store.js";
import { StoredTree } from "./stored-tree.js";

/** What a new sandbox starts from. Its snapshot is a copy, made before the sandbox's row, so the source may go. */
export class Template implements AsyncDisposable {
  private isUsed = false;

  private constructor(
    readonly source: SandboxRow,
    private readonly original: SnapshotRow,
    private readonly copy: SnapshotRow,
    private readonly services: Services,
  ) {}

  /** `caller` differs from `principal` when a tenant's service acts for a user, to whom it may give its own. */
  static async of(id: string, principal: Principal, caller: Principal, services: Services): Promise<Template> {
    const { snapshots } = services;
    const { tenant, owner } = principal;
    const original = await snapshots.table.get(id);
    const isOwn = original?.tenant === tenant && [owner, caller.owner].includes(original.owner);
    const source = isOwn && original.state === "whole" && (await services.table.get(original.sandboxId as string));
    const fields = { tenant, owner, sandboxId: null, cause: "fork", label: `from ${id}` } as const;
    const copy = source && (await snapshots.table.copy(id, fields));
    if (!source || !copy) throw snapshotNotFound(id);
    const template = new Template(source, original, copy, services);
    if (original.owner !== owner) {
      await template.copyBlobs().catch(async (error) => {
        await template[Symbol.asyncDispose]();
        throw error;
      });
    }
    return template;
  }

  /** For the new row. Its first call restores the snapshot. */
  get fields(): Partial<SandboxRow> {
    const { id } = this.copy;
    return { restoring: { id, roots: ["workspace", "home"] }, restingAt: id };
  }

  async giveTo({ id }: SandboxRow): Promise<void> {
    const { snapshots, baselines } = this.services;
    this.isUsed = true;
    await snapshots.table.update(this.copy.id, { sandboxId: id, state: "whole", token: null });
    // A pull from a later baseline would take these older files for changes.
    await baselines.copy(this.source.id, id, this.original.createdAt);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (!this.isUsed) await this.services.snapshots.table.remove(this.copy.id);
  }

  private async copyBlobs(): Promise<void> {
    const { snapshots } = this.services;
    const entries = await (await snapshots.treeOf(this.original)).entries();
    const empty = new StoredTree(snapshots.blobsOf(this.copy));
    const { tree } = await empty.with(new Map(entries.map((entry) => [entry.path, entry])));
    const files = entries.filter((entry) => entry.type === "file");
    const from = snapshots.blobsOf(this.original);
    const { fields } = await snapshots.save(this.copy, tree, files, (missing) => from.read(missing));
    await snapshots.table.update(this.copy.id, fields);
  }
}
