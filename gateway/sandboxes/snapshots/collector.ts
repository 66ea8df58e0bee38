import { FumehoodError } from "../../protocol/errors.js";
import { Turns } from "../../protocol/waiting.js";
import { BlobTable } from "../../storage/blob-table.js";
import type { SnapshotRow } from "../../storage/snapshot-table.js";
import type { Owner } from "../../storage/sql.js";
import type { Blobs } from "./blobs.js";
import type { SnapshotStore } from "./store.js";
import { StoredTree } from "./stored-tree.js";

/** Longer than any snapshot may take, so that what has been unfinished for this long is a dead process's. */
const ABANDONED_AFTER_MS = 2 * 60 * 60_000;
/** How far a row's time, or another gateway's clock, may be from the clock by which blobs are claimed. */
const CLOCK_SLACK_MS = 10_000;

/**
 * Frees the blobs that no snapshot needs. Snapshots may be taken meanwhile, by other processes too, and it may be
 * killed at any point: a removed snapshot's row goes last, and until then calls for another collection.
 */
export class Collector {
  private readonly turns = new Turns();

  constructor(private readonly store: SnapshotStore) {}

  async collect(tenant?: string): Promise<void> {
    const { table, database } = this.store;
    const longAgo = Date.now() - ABANDONED_AFTER_MS;
    await table.abandon(longAgo);
    const due = [...(await table.ownersWithRemoved()), ...(await BlobTable.ownersWithPacksOpen(database, longAgo))];
    const failures: unknown[] = [];
    for (const [key, owner] of new Map(due.map((owner) => [JSON.stringify(owner), owner]))) {
      if (owner.tenant !== (tenant ?? owner.tenant)) continue;
      await this.turns.take(key, () => this.collectOf(owner, longAgo)).catch((error) => failures.push(error));
    }
    if (failures.length > 0) throw failures[0];
  }

  private async collectOf(owner: Owner, longAgo: number): Promise<void> {
    const { table } = this.store;
    const blobs = this.store.blobsOf(owner);
    const startedAt = Date.now() - (this.store.isShared ? CLOCK_SLACK_MS : 0);
    const rows = await table.allOf(owner);
    const pending = rows.filter(({ state }) => state === "pending");
    const removed = new Set(rows.filter(({ sandboxId, state }) => sandboxId === null && state !== "pending"));
    const needed = await neededBy(new Set(rows).difference(removed), blobs);
    // A snapshot that is being taken needs all that it has claimed or added so far.
    const since = Math.min(startedAt, ...pending.map(({ createdAt }) => createdAt - CLOCK_SLACK_MS));
    let isDone = true;
    for await (const page of blobs.table.pages()) {
      const unneeded = page.filter(({ hash }) => !needed.has(hash)).map(({ hash }) => hash);
      if ((await blobs.table.deleteUnclaimed(unneeded, since)).length < unneeded.length) isDone = false;
    }

    for (const { id, bytes, openedAt, blobs: count, liveBytes } of await blobs.table.packs()) {
      if (openedAt !== null && openedAt >= longAgo) continue;
      const isSpent = count === 0 || (liveBytes < bytes / 2 && (await moveOut(id, blobs)));
      if (isSpent && !(await blobs.table.isHeldForBackup())) await blobs.removePack(id);
      else {
        await blobs.table.closePack(id, bytes, isSpent ? 0 : liveBytes);
        isDone &&= !isSpent;
      }
    }
    if (isDone) for (const { id } of removed) await table.delete(id);
  }
}

/** It fails on a manifest that cannot be read, since the store may only be out of reach. */
async function neededBy(snapshots: Set<SnapshotRow>, blobs: Blobs): Promise<Set<string>> {
  const needed = new Set<string>();
  // Apart from the rest, since a file may have the same content as a chunk.
  const followed = new Set<string>();
  for (const root of new Set([...snapshots].flatMap(({ root }) => root ?? []))) {
    needed.add(root);
    const tree = await StoredTree.load(blobs, root);
    for (const chunk of tree.chunks) {
      if (followed.has(chunk.hash)) continue;
      followed.add(chunk.hash);
      for (const entry of await tree.entries([chunk])) if (entry.type === "file") needed.add(entry.hash);
    }
  }
  return needed.union(followed);
}

/** Copies what is left in a pack to a new one. */
async function moveOut(pack: string, blobs: Blobs): Promise<boolean> {
  const left = await blobs.table.inPack(pack);
  return blobs.write(left, blobs.read(left)).then(
    () => true,
    (error) => (FumehoodError.isInstance(error, "snapshot_damaged") ? false : Promise.reject(error)),
  );
}
