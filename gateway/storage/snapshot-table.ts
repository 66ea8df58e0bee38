import { randomBytes } from "node:crypto";
import type { SnapshotInfo } from "../protocol/operations/snapshots.js";
import type { Database, SqlValue } from "./database.js";
import { column, insertion, type Owner, selection, stamp, valuesOf } from "./sql.js";

export interface SnapshotRow extends SnapshotInfo, Owner {
  /** Null once it is removed. The row then stays until the collector has dealt with its blobs. */
  sandboxId: string | null;
  /** While it is pending, its root is that of the snapshot that it builds on, which keeps that one's blobs. */
  state: "pending" | "whole" | "failed";
  /** The hash of its manifest's index. */
  root: string | null;
  /** What the executor calls this state, so that it can list only what has changed since. */
  token: string | null;
  /** For a step's: the first checkpoint that has these files. */
  checkpoint: string | null;
  /** When the sandbox last had these files. */
  matchedAt: number;
}

export type NewSnapshot = Owner & Pick<SnapshotRow, "sandboxId" | "cause"> & Partial<SnapshotRow>;

const ALL = selection([
  ...["id", "tenant", "owner", "sandboxId", "state", "cause", "label", "root", "token", "checkpoint"],
  ...["files", "bytes", "createdAt", "matchedAt"],
]);
const WHOLE = "sandbox_id = ? AND state = 'whole'";
const IS_REMOVED = "sandbox_id IS NULL AND state <> 'pending'";

function completed(fields: NewSnapshot): NewSnapshot {
  const now = stamp();
  return { id: randomBytes(10).toString("hex"), state: "pending", createdAt: now, matchedAt: now, ...fields };
}

export class SnapshotTable {
  constructor(private readonly database: Database) {}

  async insert(fields: NewSnapshot): Promise<SnapshotRow> {
    const row = completed(fields);
    return (await this.one(`${insertion("snapshots", row)} RETURNING ${ALL}`, valuesOf(row))) as SnapshotRow;
  }

  /** A new row with the tree of another, unless that one has been removed. */
  copy(sourceId: string, fields: NewSnapshot): Promise<SnapshotRow | undefined> {
    const row = completed(fields);
    const [columns, tree] = [Object.keys(row).map(column), "root, token, files, bytes"];
    const values = Object.values(row).map((value) => (typeof value === "number" ? "CAST(? AS BIGINT)" : "?"));
    const sql = `INSERT INTO snapshots (${columns}, ${tree}) SELECT ${values}, ${tree} FROM snapshots
      WHERE id = ? AND sandbox_id IS NOT NULL RETURNING ${ALL}`;
    return this.one(sql, [...valuesOf(row), sourceId]);
  }

  update(id: string, changes: Partial<SnapshotRow>): Promise<SnapshotRow | undefined> {
    const assignments = Object.keys(changes).map((field) => `${column(field)} = ?`);
    return this.one(`UPDATE snapshots SET ${assignments} WHERE id = ? RETURNING ${ALL}`, [...valuesOf(changes), id]);
  }

  async remove(id: string): Promise<void> {
    await this.update(id, { sandboxId: null, state: "failed" });
  }

  get(id: string): Promise<SnapshotRow | undefined> {
    return this.one(`SELECT ${ALL} FROM snapshots WHERE id = ? AND NOT (${IS_REMOVED})`, [id]);
  }

  /** By its id, or the newest with that label. */
  find(sandboxId: string, reference: string): Promise<SnapshotRow | undefined> {
    const sql = `SELECT ${ALL} FROM snapshots WHERE ${WHOLE} AND (id = ? OR label = ?)
      ORDER BY id = ? DESC, created_at DESC LIMIT 1`;
    return this.one(sql, [sandboxId, reference, reference, reference]);
  }

  list(sandboxId: string): Promise<SnapshotRow[]> {
    return this.database.query(`SELECT ${ALL} FROM snapshots WHERE ${WHOLE} ORDER BY created_at`, [sandboxId]);
  }

  newest(sandboxId: string, by: "createdAt" | "matchedAt"): Promise<SnapshotRow | undefined> {
    return this.one(`SELECT ${ALL} FROM snapshots WHERE ${WHOLE} ORDER BY ${column(by)} DESC LIMIT 1`, [sandboxId]);
  }

  /** The last that a caller took, restored or started from. */
  lastChosen(sandboxId: string): Promise<SnapshotRow | undefined> {
    const sql = `SELECT ${ALL} FROM snapshots WHERE ${WHOLE} AND (cause IN ('manual', 'fork') OR matched_at > created_at)
      ORDER BY matched_at DESC LIMIT 1`;
    return this.one(sql, [sandboxId]);
  }

  async count(sandboxId: string, cause: string): Promise<number> {
    const sql = `SELECT COUNT(*) AS count FROM snapshots WHERE ${WHOLE} AND cause = ?`;
    return (await this.database.query<{ count: number }>(sql, [sandboxId, cause]))[0]?.count ?? 0;
  }

  /** In the order of their checkpoints, whose ids sort by time. Failed ones are among them. */
  steps(sandboxId: string): Promise<SnapshotRow[]> {
    const sql = `SELECT ${ALL} FROM snapshots WHERE sandbox_id = ? AND cause = 'step' AND state <> 'pending'
      ORDER BY checkpoint, created_at`;
    return this.database.query(sql, [sandboxId]);
  }

  /** Removes all but the newest of this cause. */
  async trim(sandboxId: string, cause: string, keep: number): Promise<void> {
    const mine = "sandbox_id = ? AND cause = ? AND state <> 'pending'";
    const sql = `UPDATE snapshots SET sandbox_id = NULL WHERE ${mine} AND created_at <=
      (SELECT created_at FROM snapshots WHERE ${mine} ORDER BY created_at DESC LIMIT 1 OFFSET ?)`;
    await this.database.query(sql, [sandboxId, cause, sandboxId, cause, keep]);
  }

  /** Removes the steps that no checkpoint from `keptFrom` on has as its files. */
  async expireSteps(sandboxId: string, keptFrom: string): Promise<void> {
    const mine = "sandbox_id = ? AND cause = 'step' AND state <> 'pending'";
    const sql = `UPDATE snapshots SET sandbox_id = NULL WHERE ${mine} AND checkpoint <
      (SELECT MAX(checkpoint) FROM snapshots WHERE ${mine} AND checkpoint <= ?)`;
    await this.database.query(sql, [sandboxId, sandboxId, keptFrom]);
  }

  /** Removes those that a dead process left half made. */
  async abandon(startedBefore: number): Promise<void> {
    const sql = "UPDATE snapshots SET sandbox_id = NULL, state = 'failed' WHERE state = 'pending' AND created_at < ?";
    await this.database.query(sql, [startedBefore]);
  }

  ownersWithRemoved(): Promise<Owner[]> {
    return this.database.query(`SELECT DISTINCT tenant, owner FROM snapshots WHERE ${IS_REMOVED}`);
  }

  /** Removed ones too. */
  allOf({ tenant, owner }: Owner): Promise<SnapshotRow[]> {
    return this.database.query(`SELECT ${ALL} FROM snapshots WHERE tenant = ? AND owner = ?`, [tenant, owner]);
  }

  async delete(id: string): Promise<void> {
    await this.database.query("DELETE FROM snapshots WHERE id = ?", [id]);
  }

  private async one(sql: string, parameters: SqlValue[]): Promise<SnapshotRow | undefined> {
    return (await this.database.query<SnapshotRow>(sql, parameters))[0];
  }
}
