import { statfsSync } from "node:fs";
import { MIB } from "../../protocol/bounds.js";
import type { Body } from "../../protocol/bytes.js";
import { FumehoodError } from "../../protocol/errors.js";
import { BlobTable } from "../../storage/blob-table.js";
import type { Database } from "../../storage/database.js";
import type { PackStore } from "../../storage/pack-store.js";
import { type SnapshotRow, SnapshotTable } from "../../storage/snapshot-table.js";
import type { Owner, Scope } from "../../storage/sql.js";
import type { Services } from "../services.js";
import type { Settings } from "../settings.js";
import { Blobs, type Content, totalSize } from "./blobs.js";
import { Collector } from "./collector.js";
import { StoredTree } from "./stored-tree.js";

export function snapshotNotFound(reference: string): FumehoodError {
  return new FumehoodError("snapshot_not_found", `There is no snapshot '${reference}'.`);
}

/** Where snapshots are kept, within each tenant's quota. No two users share a blob, so none can probe for another's. */
export class SnapshotStore {
  readonly table: SnapshotTable;
  readonly collector = new Collector(this);

  constructor(
    readonly database: Database,
    private readonly packs: PackStore,
    private readonly settings: Settings,
    private readonly exclusively: Services["exclusively"],
    /** Whether gateways on other machines, with other clocks, use it too. */
    readonly isShared = false,
  ) {
    this.table = new SnapshotTable(database);
  }

  blobsOf(owner: Owner): Blobs {
    return new Blobs(new BlobTable(this.database, owner), this.packs);
  }

  treeOf(snapshot: SnapshotRow): Promise<StoredTree> {
    return StoredTree.load(this.blobsOf(snapshot), snapshot.root);
  }

  async find(sandboxId: string, reference: string): Promise<SnapshotRow> {
    const row = await this.table.find(sandboxId, reference);
    if (!row) throw snapshotNotFound(reference);
    return row;
  }

  bytesOf(scope: Scope): Promise<number> {
    return BlobTable.bytesOf(this.database, scope);
  }

  /**
   * Stores a tree with those of `files` that are missing, which `fetch` sends one after another. Returns the row's
   * fields for it, and the files that did not have their hashes, in which case the tree must not be used.
   */
  async save<File extends Content>(
    owner: Owner,
    tree: StoredTree,
    files: File[],
    fetch: (files: File[]) => Body,
  ): Promise<{ fields: Pick<SnapshotRow, "root" | "files" | "bytes">; untrue: File[] }> {
    const blobs = this.blobsOf(owner);
    const manifest = tree.serialize();
    const fields = { root: manifest.at(-1)?.hash as string, files: tree.total("files"), bytes: tree.total("bytes") };
    const parts = await blobs.claim(manifest);
    const inManifest = new Set(parts.map(({ hash }) => hash));
    const missing = (await blobs.claim(files)).filter(({ hash }) => !inManifest.has(hash));
    const contents = [...parts, ...missing];
    if (contents.length === 0) return { fields, untrue: [] };

    async function* body(): AsyncGenerator<Uint8Array> {
      yield Buffer.concat(parts.map(({ content }) => content));
      if (missing.length > 0) yield* fetch(missing);
    }
    const untrue = await blobs.write(contents, body(), (open) => this.admit(owner.tenant, totalSize(contents), open));
    return { fields, untrue: files.filter(({ hash }) => untrue.has(hash)) };
  }

  /** A pack counts against the quota from when it is opened. */
  private async admit(tenant: string, bytes: number, open: () => Promise<void>): Promise<void> {
    const attempt = (): Promise<unknown> =>
      this.exclusively(tenant, async () => (await this.shortage(tenant, bytes)) ?? open());
    if (!(await attempt())) return;
    // The sweep reports a collection that fails.
    await this.collector.collect(tenant).catch(() => {});
    const shortage = await attempt();
    if (shortage) throw shortage;
  }

  private async shortage(tenant: string, bytes: number): Promise<FumehoodError | undefined> {
    const { policy, dataDir, minFreeDiskMb, snapshotStore } = this.settings;
    const quotaMb = policy?.quotaOf(tenant).snapshotsMb;
    const used = quotaMb === undefined ? 0 : await this.bytesOf({ tenant });
    const needs = `The snapshot needs ${Math.ceil(bytes / MIB)} MB more`;
    if (used + bytes > (quotaMb ?? Infinity) * MIB) {
      return new FumehoodError("quota_exceeded", `${needs}, and the tenant's snapshots are limited to ${quotaMb} MB.`, {
        hint: "Remove snapshots or large files, or ask the operator to raise snapshotsMb.",
      });
    }
    const { bavail, bsize } = statfsSync(dataDir);
    if (snapshotStore || bavail * bsize - bytes >= minFreeDiskMb * MIB) return undefined;
    return new FumehoodError("disk_full", `${needs}, and the data folder's disk must keep ${minFreeDiskMb} MB free.`, {
      hint: "Remove snapshots or large files, or lower minFreeDiskMb.",
    });
  }
}
