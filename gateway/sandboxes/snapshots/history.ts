import { FumehoodError } from "../../protocol/errors.js";
import type { Skipped, TreeEntry } from "../../protocol/schemas.js";
import { skipped } from "../../protocol/tree/manifest.js";
import { ROOTS, type Root, splitRoot } from "../../protocol/tree/roots.js";
import type { Restoring, SandboxRow } from "../../storage/sandbox-table.js";
import type { NewSnapshot, SnapshotRow } from "../../storage/snapshot-table.js";
import { stamp } from "../../storage/sql.js";
import { failedRestoreNotice } from "../notices.js";
import { type BoxTree, folderOf } from "./box-tree.js";
import type { Side } from "./diff.js";
import { type SnapshotStore, snapshotNotFound } from "./store.js";
import { type Difference, StoredTree } from "./stored-tree.js";

/** A file that changes between its hash and its copy gets this many tries. */
const TRIES = 3;
/** A restore that fails so would fail again, and must not keep the sandbox from being used. */
const LASTING = /^(snapshot_damaged|disk_full|read_only|too_large)$/;

export type Occasion = Pick<NewSnapshot, "cause" | "label" | "checkpoint">;

/** A sandbox whose lease and turn the caller holds. */
export interface Held {
  row(): SandboxRow;
  save(changes: Partial<SandboxRow>): Promise<void>;
  box: BoxTree;
}

export const snapshotOf = ({ id, tenant, owner }: SandboxRow, occasion: Occasion): NewSnapshot => ({
  ...{ sandboxId: id, tenant, owner, cause: occasion.cause },
  ...{ label: occasion.label ?? null, checkpoint: occasion.checkpoint ?? null },
});

/** Takes and restores one sandbox's snapshots. */
export class History {
  constructor(
    private readonly sandbox: Held,
    private readonly store: SnapshotStore,
  ) {}

  async take(occasion: Occasion): Promise<{ snapshot: SnapshotRow; tree: StoredTree }> {
    const { table } = this.store;
    const fields = snapshotOf(this.sandbox.row(), occasion);
    const last = await table.newest(fields.sandboxId as string, "createdAt");
    const pending = (last && (await table.copy(last.id, fields))) ?? (await table.insert(fields));
    try {
      const { tree, stored } = await this.capture(pending);
      return { snapshot: (await table.update(pending.id, { ...stored, state: "whole" })) as SnapshotRow, tree };
    } catch (error) {
      await table.remove(pending.id);
      throw error;
    }
  }

  async presentSide(): Promise<Side> {
    return { tree: await this.present(), read: (files) => this.sandbox.box.read(files) };
  }

  /** The files as they are now, without storing them. */
  private async present(): Promise<StoredTree> {
    const row = this.sandbox.row();
    const last = await this.store.table.newest(row.id, "createdAt");
    return (await this.scanFrom(last ?? { ...row, root: null, token: null })).tree;
  }

  /** If the process dies half way, the sandbox's next call finishes it first. */
  async restore(target: SnapshotRow, keepPresent: boolean): Promise<{ present?: SnapshotRow; skipped: Skipped[] }> {
    const tree = await this.store.treeOf(target);
    const kept = keepPresent ? await this.take({ cause: "restore", label: `before ${target.id}` }) : undefined;
    const differences = await (kept?.tree ?? (await this.present())).compare(tree);
    this.refuseIfReadOnly(differences);
    await this.sandbox.save({ restoring: { id: target.id, roots: [...ROOTS] } });
    try {
      return { present: kept?.snapshot, skipped: await this.apply(target, tree, differences) };
    } catch (error) {
      if (!isLasting(error)) throw error;
      if (!kept) return this.giveUp(error);
      await this.sandbox.save({ restoring: { id: kept.snapshot.id, roots: [...ROOTS] } });
      await this.finishRestore();
      throw new FumehoodError(error.code, `${error.reason} The files are as they were.`, { hint: error.hint });
    }
  }

  /** Brings the files to the snapshot that the row names: after a crash, for a fork, or for a volume that vanished. */
  async finishRestore(): Promise<void> {
    const { restoring } = this.sandbox.row();
    if (!restoring) return;
    const target = await this.store.table.get(restoring.id);
    if (!target) throw snapshotNotFound(restoring.id);
    try {
      const tree = await this.store.treeOf(target);
      await this.apply(target, tree, await (await this.present()).compare(tree));
    } catch (error) {
      if (!isLasting(error)) throw error;
      await this.giveUp(error);
    }
  }

  private async apply(target: SnapshotRow, tree: StoredTree, differences: Difference[]): Promise<Skipped[]> {
    const { roots, notice = this.sandbox.row().notice } = this.sandbox.row().restoring as Restoring;
    const left: Skipped[][] = [];
    for (const [root, some] of byRoot(differences)) {
      if (roots.includes(root)) left.push(await this.sandbox.box.apply(root, some, tree, this.store.blobsOf(target)));
    }
    await this.store.table.update(target.id, { matchedAt: stamp() });
    await this.sandbox.save({ restoring: null, restingAt: null, notice });
    return left.flat();
  }

  private async giveUp(error: FumehoodError): Promise<never> {
    const { id } = this.sandbox.row().restoring as Restoring;
    const notice = failedRestoreNotice(id, error.reason);
    await this.sandbox.save({ restoring: null, restingAt: null, notice });
    throw new FumehoodError(error.code, notice, { hint: error.hint });
  }

  private refuseIfReadOnly(differences: Difference[]): void {
    const row = this.sandbox.row();
    const folders = [...byRoot(differences).keys()].map((root) => folderOf(root, row));
    const closed = folders.find((folder) => row.spec.readOnly?.includes(folder));
    if (closed)
      throw new FumehoodError("read_only", `${closed} is read-only.`, { hint: "Call setReadOnly([]) first." });
  }

  private async capture(pending: SnapshotRow): Promise<{ tree: StoredTree; stored: Partial<SnapshotRow> }> {
    const fetch = this.sandbox.box.read.bind(this.sandbox.box);
    for (let tries = 1; ; tries++) {
      const { tree, added, token } = await this.scanFrom(pending);
      const files = added.filter((entry) => entry.type === "file");
      const { fields, untrue } = await this.store.save(pending, tree, files, fetch);
      if (untrue.length === 0) return { tree, stored: { ...fields, token } };
      if (tries < TRIES) continue;
      const gaps = new Map(untrue.map(({ path }) => [path, skipped(path, "it kept changing while it was copied")]));
      const { tree: rest } = await tree.with(gaps);
      // With no token, since the executor takes those files to be in it.
      return { tree: rest, stored: { ...(await this.store.save(pending, rest, [], fetch)).fields, token: null } };
    }
  }

  private async scanFrom(
    base: Pick<SnapshotRow, "tenant" | "owner" | "root" | "token">,
  ): Promise<{ tree: StoredTree; added: TreeEntry[]; token: string }> {
    try {
      const [before, { changes, whole, token }] = await Promise.all([
        StoredTree.load(this.store.blobsOf(base), base.root),
        this.sandbox.box.scan(base.token),
      ]);
      return { ...(await before.with(changes, whole)), token };
    } catch (error) {
      if (!base.root || !FumehoodError.isInstance(error, "snapshot_damaged")) throw error;
      return this.scanFrom({ ...base, root: null, token: null });
    }
  }
}

const isLasting = (error: unknown): error is FumehoodError =>
  FumehoodError.isInstance(error) && LASTING.test(error.code);

const byRoot = (differences: Difference[]): Map<Root, Difference[]> =>
  Map.groupBy(differences, ({ path }) => splitRoot(path).root);
