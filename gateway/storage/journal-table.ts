import type { SerializedError } from "../protocol/errors.js";
import type { Database } from "./database.js";
import { deleteInBatches } from "./sql.js";

export type Outcome = { output: unknown } | { error: SerializedError };

export class JournalTable {
  constructor(private readonly database: Database) {}

  async get(sandboxId: string, key: string): Promise<{ request: string; outcome?: Outcome } | undefined> {
    const [row] = await this.database.query<{ request: string; outcome: string | null }>(
      "SELECT request, outcome FROM journal WHERE sandbox_id = ? AND key = ?",
      [sandboxId, key],
    );
    return row && { request: row.request, outcome: row.outcome ? JSON.parse(row.outcome) : undefined };
  }

  /** False if the intent was there already. `request` is a hash, so that no file's content is stored here. */
  async addIntent(sandboxId: string, key: string, request: string, expiresAt: number): Promise<boolean> {
    const added = await this.database.query(
      "INSERT INTO journal (sandbox_id, key, request, expires_at) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1",
      [sandboxId, key, request, expiresAt],
    );
    return added.length > 0;
  }

  /** JSON escapes NUL, which PostgreSQL would refuse in text. */
  async setOutcome(sandboxId: string, key: string, outcome: Outcome): Promise<void> {
    const sql = "UPDATE journal SET outcome = ? WHERE sandbox_id = ? AND key = ? AND outcome IS NULL";
    await this.database.query(sql, [JSON.stringify(outcome), sandboxId, key]);
  }

  async retract(sandboxId: string, key: string): Promise<void> {
    await this.database.query("DELETE FROM journal WHERE sandbox_id = ? AND key = ?", [sandboxId, key]);
  }

  expire(): Promise<void> {
    return deleteInBatches(this.database, "journal", "sandbox_id, key", "expires_at < ?", Date.now());
  }
}
