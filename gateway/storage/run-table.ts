import type { Database } from "./database.js";
import { column, insertion, matching, selection, valuesOf } from "./sql.js";
import { keyOf, THREAD, type ThreadKey } from "./thread-table.js";

export interface RunRow extends ThreadKey {
  /** Ids sort by time. */
  id: string;
  /** The id of the token that asked for it. */
  token: string | null;
  /** One that was cancelled is "interrupted", as LangGraph's clients expect. */
  status: "pending" | "running" | "success" | "error" | "interrupted";
  /** JSON. Once it has ended, without its input. */
  request: string;
  /** The process that runs it, and how many have. */
  holder: string | null;
  attempts: number;
  /** The thread's newest checkpoint when it started. */
  baseCheckpoint: string | null;
  error: string | null;
  createdAt: number;
  updatedAt: number;
}

const ALL = selection([
  ...["id", "tenant", "owner", "threadId", "token", "status", "request", "holder", "attempts", "baseCheckpoint"],
  ...["error", "createdAt", "updatedAt"],
]);
const IS_ACTIVE = "status IN ('pending', 'running')";

export class RunTable {
  constructor(private readonly database: Database) {}

  async add(row: RunRow): Promise<void> {
    await this.database.query(insertion("runs", row), valuesOf(row));
  }

  async get(thread: ThreadKey, id: string): Promise<RunRow | undefined> {
    const sql = `SELECT ${ALL} FROM runs WHERE ${THREAD} AND id = ?`;
    return (await this.database.query<RunRow>(sql, [...keyOf(thread), id]))[0];
  }

  /** Newest first. */
  list(
    thread: ThreadKey,
    { status, limit, offset }: { status?: string; limit: number; offset: number },
  ): Promise<RunRow[]> {
    const { condition, values } = matching({ status });
    const sql = `SELECT ${ALL} FROM runs WHERE ${THREAD} AND ${condition} ORDER BY id DESC LIMIT ? OFFSET ?`;
    return this.database.query(sql, [...keyOf(thread), ...values, limit, offset]);
  }

  /** Of one thread, or of all. Oldest first. */
  active(thread?: ThreadKey): Promise<RunRow[]> {
    const sql = `SELECT ${ALL} FROM runs WHERE ${IS_ACTIVE} AND ${thread ? THREAD : "TRUE"} ORDER BY id`;
    return this.database.query(sql, thread && keyOf(thread));
  }

  async countActive(tenant: string): Promise<number> {
    const sql = `SELECT COUNT(*) AS count FROM runs WHERE ${IS_ACTIVE} AND tenant = ?`;
    return (await this.database.query<{ count: number }>(sql, [tenant]))[0]?.count ?? 0;
  }

  /** Undefined if another has changed it since it was `seen`. An index refuses a thread's second running run. */
  async update(seen: RunRow, given: Partial<RunRow>): Promise<RunRow | undefined> {
    const changes = { ...given, updatedAt: Date.now() };
    const assignments = Object.keys(changes).map((field) => `${column(field)} = ?`);
    const sql = `UPDATE runs SET ${assignments} WHERE id = ? AND status = ? AND attempts = ? RETURNING ${ALL}`;
    return (await this.database.query<RunRow>(sql, [...valuesOf(changes), seen.id, seen.status, seen.attempts]))[0];
  }
}
