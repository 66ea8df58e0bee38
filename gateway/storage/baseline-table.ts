import type { TreeEntry } from "../protocol/schemas.js";
import type { Database } from "./database.js";
import { stamp } from "./sql.js";

/** What was pushed is recorded out here, where the box cannot change what a pull may touch. */
export class BaselineTable {
  constructor(private readonly database: Database) {}

  async get(sandboxId: string, origin: string): Promise<TreeEntry[] | null> {
    const sql = "SELECT entries FROM baselines WHERE sandbox_id = ? AND origin = ?";
    const [row] = await this.database.query<{ entries: string }>(sql, [sandboxId, origin]);
    return row ? JSON.parse(row.entries) : null;
  }

  async lastPushed(sandboxId: string): Promise<{ origin: string; pushedAt: number } | undefined> {
    const sql = `SELECT origin, pushed_at AS "pushedAt" FROM baselines WHERE sandbox_id = ? AND pushed_at > 0
      ORDER BY pushed_at DESC LIMIT 1`;
    return (await this.database.query<{ origin: string; pushedAt: number }>(sql, [sandboxId]))[0];
  }

  async set(sandboxId: string, origin: string, entries: TreeEntry[], pushed: boolean): Promise<void> {
    const sql = `INSERT INTO baselines (sandbox_id, origin, entries, updated_at, pushed_at) VALUES (?, ?, ?, ?, ?)
      ON CONFLICT (sandbox_id, origin) DO UPDATE SET entries = excluded.entries, updated_at = excluded.updated_at,
        pushed_at = COALESCE(excluded.pushed_at, baselines.pushed_at)`;
    const now = stamp();
    await this.database.query(sql, [sandboxId, origin, JSON.stringify(entries), now, pushed ? now : null]);
  }

  /** Those that have not changed since `asOf`. */
  async copy(from: string, to: string, asOf: number): Promise<void> {
    const columns = "origin, entries, updated_at, pushed_at";
    const sql = `INSERT INTO baselines (sandbox_id, ${columns})
      SELECT ?, ${columns} FROM baselines WHERE sandbox_id = ? AND updated_at <= ? ON CONFLICT DO NOTHING`;
    await this.database.query(sql, [to, from, asOf]);
  }
}
