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

  async set(sandboxId: string, origin: string, entries: TreeEntry[]): Promise<void> {
    const sql = `INSERT INTO baselines (sandbox_id, origin, entries) VALUES (?, ?, ?)
      ON CONFLICT (sandbox_id, origin) DO UPDATE SET entries = excluded.entries`;
    await this.database.query(sql, [sandboxId, origin, JSON.stringify(entries)]);
  }
}
