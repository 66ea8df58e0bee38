import type { Database } from "./database.js";
import { insertion, selection, valuesOf } from "./sql.js";

/** A thread's id is unique only among its owner's. */
export interface ThreadKey {
  tenant: string;
  owner: string;
  threadId: string;
}

export interface ThreadRow extends ThreadKey {
  /** JSON. */
  metadata: string;
  status: "idle" | "busy" | "interrupted" | "error";
  createdAt: number;
  updatedAt: number;
}

export const THREAD = "tenant = ? AND owner = ? AND thread_id = ?";
export const keyOf = ({ tenant, owner, threadId }: ThreadKey): string[] => [tenant, owner, threadId];

const IS_BUSY = `EXISTS (SELECT 1 FROM runs r WHERE r.status IN ('pending', 'running')
  AND r.tenant = threads.tenant AND r.owner = threads.owner AND r.thread_id = threads.thread_id)`;
const ALL = `${selection(["tenant", "owner", "threadId", "metadata", "createdAt", "updatedAt"])},
  CASE WHEN ${IS_BUSY} THEN 'busy' ELSE status END AS status`;

export class ThreadTable {
  constructor(private readonly database: Database) {}

  /** False if it exists. */
  async add({ tenant, owner, threadId }: ThreadKey, metadata: object): Promise<boolean> {
    const row = { tenant, owner, threadId, metadata, status: "idle", createdAt: Date.now(), updatedAt: Date.now() };
    const sql = `${insertion("threads", row)} ON CONFLICT DO NOTHING RETURNING 1`;
    return (await this.database.query(sql, valuesOf(row))).length > 0;
  }

  async get(key: ThreadKey): Promise<ThreadRow | undefined> {
    return (await this.database.query<ThreadRow>(`SELECT ${ALL} FROM threads WHERE ${THREAD}`, keyOf(key)))[0];
  }

  list({ tenant, owner }: Omit<ThreadKey, "threadId">): Promise<ThreadRow[]> {
    return this.database.query(`SELECT ${ALL} FROM threads WHERE tenant = ? AND owner = ?`, [tenant, owner]);
  }

  async update(key: ThreadKey, { metadata, status }: Partial<Pick<ThreadRow, "metadata" | "status">>): Promise<void> {
    await this.database.query(
      `UPDATE threads SET metadata = COALESCE(?, metadata), status = COALESCE(?, status), updated_at = ? WHERE ${THREAD}`,
      [metadata ?? null, status ?? null, Date.now(), ...keyOf(key)],
    );
  }

  /** Among several gateways: the one that runs it, which is the first to ask, until that one leaves. */
  async claim(key: ThreadKey, holder: string): Promise<string | null> {
    await this.database.query(`UPDATE threads SET holder = ? WHERE ${THREAD} AND holder IS NULL`, [
      holder,
      ...keyOf(key),
    ]);
    return this.holderOf(key);
  }

  async holderOf(key: ThreadKey): Promise<string | null> {
    const sql = `SELECT holder FROM threads WHERE ${THREAD}`;
    return (await this.database.query<{ holder: string | null }>(sql, keyOf(key)))[0]?.holder ?? null;
  }

  /** With its runs. */
  async delete(key: ThreadKey): Promise<void> {
    await this.database.query(`DELETE FROM threads WHERE ${THREAD}`, keyOf(key));
  }
}
