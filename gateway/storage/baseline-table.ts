import type { TreeEntry } from "../protocol/schemas.js";
import type { Database } from "./database.js";

/** What was pushed is recorded out here, where the box cannot change what a pull may touch. */
export class BaselineTable {
  constructor(private readonly database: Database) {}

  async get(sandboxId: string, origin: string): Promise<TreeEntry[] | null> {
    const sql = "SELECT entries FROM baselines WHERE sandbox_id = ? AND origin = ?";
    const [row] = await this.database.query<{ entries: string }>(sql, [sandboxId, origin]);
    return row ? JSON.parse(row.entries) : null;
  }

  async lastPushed(sandboxId: string): Promise<string | null> {
    const sql = "SELECT origin FROM baselines WHERE sandbox_id = ? AND pushed_at > 0 ORDER BY pushed_at DESC LIMIT 1";
    return (await this.database.query<{ origin: string }>(sql, [sandboxId]))[0]?.origin ?? null;
  }

  async set(sandboxId: string, origin: string, entries: TreeEntry[], pushed: boolean): Promise<void> {
    const sql = `INSERT INTO baselines (sandbox_id, origin, entries, pushed_at) VALUES (?, ?, ?, ?)
      ON CONFLICT (sandbox_id, origin)
      DO UPDATE SET entries = excluded.entries, pushed_at = COALESCE(excluded.pushed_at, baselines.pushed_at)`;
    await this.database.query(sql, [sandboxId, origin, JSON.stringify(entries), pushed ? Date.now() : null]);
  }
}
