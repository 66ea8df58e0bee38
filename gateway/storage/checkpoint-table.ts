import type { Database } from "./database.js";
import { insertion, matching, selection, valuesOf } from "./sql.js";

/** A graph's checkpoints within a thread. The root graph's `ns` is "". */
export interface Lineage {
  thread: string;
  ns: string;
}

export interface CheckpointRow extends Lineage {
  id: string;
  parentId: string | null;
  /** Without its large values. */
  checkpoint: string;
  metadata: string;
  /** JSON: for each channel that has a value, the hash of that if it is large, and otherwise null. */
  channels: string;
}

export interface WriteRow {
  taskId: string;
  taskPath: string;
  position: number;
  channel: string;
  value: string;
}

const ALL = selection(["thread", "ns", "id", "parentId", "checkpoint", "metadata", "channels"]);
const WRITE = selection(["taskId", "taskPath", "position", "channel", "value"]);
/** With their columns beside the thread. */
const TABLES = {
  checkpoints: "ns, id, parent_id, pruned, channels, metadata, checkpoint",
  checkpoint_writes: "ns, checkpoint_id, task_id, position, task_path, channel, value",
  checkpoint_values: "hash, last_id, value",
};
const WRITE_ORDER = "task_path, task_id, position";

/** From a checkpoint back to the nearest one before it that has a value for a channel. */
const ANCESTORS = `WITH RECURSIVE chain (id, parent_id, is_seed, depth) AS (
    SELECT id, parent_id, 0, 0 FROM checkpoints WHERE thread = ? AND ns = ? AND id = ?
    UNION ALL
    SELECT c.id, c.parent_id, CASE WHEN replace(c.channels, ?, '') = c.channels THEN 0 ELSE 1 END, depth + 1
      FROM chain CROSS JOIN checkpoints c WHERE c.thread = ? AND c.ns = ? AND c.id = chain.parent_id AND is_seed = 0
  )`;
const ancestry = ({ thread, ns }: Lineage, id: string, channel: string): string[] => [
  ...[thread, ns, id, `${JSON.stringify(channel)}:`, thread, ns],
];

export class CheckpointTable {
  constructor(private readonly database: Database) {}

  /** Newest first. */
  list(
    where: Partial<Lineage> & { id?: string },
    { before, limit, offset = 0, pruned }: { before?: string; limit: number; offset?: number; pruned?: boolean },
  ): Promise<CheckpointRow[]> {
    const { condition, values } = matching(where);
    return this.database.query(
      `SELECT ${ALL} FROM checkpoints WHERE ${condition} AND id < ? AND pruned <= ? ORDER BY id DESC LIMIT ? OFFSET ?`,
      [...values, before ?? "\u{10ffff}", pruned ? 1 : 0, limit, offset],
    );
  }

  async oldestId({ thread, ns }: Lineage): Promise<string | undefined> {
    const sql = "SELECT id FROM checkpoints WHERE thread = ? AND ns = ? AND pruned = 0 ORDER BY id LIMIT 1";
    return (await this.database.query<{ id: string }>(sql, [thread, ns]))[0]?.id;
  }

  async put(row: CheckpointRow): Promise<void> {
    await this.database.query(
      `${insertion("checkpoints", row)} ON CONFLICT (thread, ns, id)
        DO UPDATE SET checkpoint = excluded.checkpoint, metadata = excluded.metadata, channels = excluded.channels`,
      valuesOf(row),
    );
  }

  writes({ thread, ns }: Lineage, id: string): Promise<WriteRow[]> {
    const sql = `SELECT ${WRITE} FROM checkpoint_writes WHERE thread = ? AND ns = ? AND checkpoint_id = ?`;
    return this.database.query(`${sql} ORDER BY ${WRITE_ORDER}`, [thread, ns, id]);
  }

  /** All of them or none, since a task that has any writes counts as done. Those at negative positions are replaced. */
  async putWrites({ thread, ns }: Lineage, id: string, writes: WriteRow[]): Promise<void> {
    await this.database.query(
      `INSERT INTO checkpoint_writes (thread, ns, checkpoint_id, task_id, task_path, position, channel, value)
        VALUES ${writes.map(() => "(?, ?, ?, ?, ?, ?, ?, ?)")} ON CONFLICT (thread, ns, checkpoint_id, task_id, position)
        DO UPDATE SET value = excluded.value WHERE excluded.position < 0`,
      writes.flatMap(({ taskId, taskPath, position, channel, value }) => [
        ...[thread, ns, id, taskId, taskPath, position, channel, value],
      ]),
    );
  }

  /** The farthest of the checkpoints from which a channel's value at `id` is rebuilt. */
  async origin(lineage: Lineage, id: string, channel: string): Promise<{ id: string; isSeed: number } | undefined> {
    const sql = `${ANCESTORS} SELECT id, is_seed AS "isSeed" FROM chain ORDER BY depth DESC LIMIT 1`;
    return (await this.database.query<{ id: string; isSeed: number }>(sql, ancestry(lineage, id, channel)))[0];
  }

  /** What was written to the channel since that one, oldest first. */
  writesSinceOrigin(lineage: Lineage, id: string, channel: string): Promise<WriteRow[]> {
    return this.database.query(
      `${ANCESTORS} SELECT ${WRITE} FROM chain CROSS JOIN checkpoint_writes w
        WHERE depth > 0 AND w.thread = ? AND w.ns = ? AND w.checkpoint_id = chain.id AND w.channel = ?
        ORDER BY depth DESC, ${WRITE_ORDER}`,
      [...ancestry(lineage, id, channel), lineage.thread, lineage.ns, channel],
    );
  }

  async getValue(thread: string, hash: string): Promise<string | undefined> {
    const sql = "SELECT value FROM checkpoint_values WHERE thread = ? AND hash = ?";
    return (await this.database.query<{ value: string }>(sql, [thread, hash]))[0]?.value;
  }

  /** A large value is stored once, however many checkpoints have it. */
  async putValue(thread: string, hash: string, value: string, checkpointId: string): Promise<void> {
    const touch = "UPDATE checkpoint_values SET last_id = ? WHERE thread = ? AND hash = ? RETURNING 1";
    if ((await this.database.query(touch, [checkpointId, thread, hash])).length > 0) return;
    const row = { thread, hash, lastId: checkpointId, value };
    await this.database.query(`${insertion("checkpoint_values", row)} ON CONFLICT DO NOTHING`, valuesOf(row));
  }

  /** The root checkpoints from `id` on whose parents are older than that. */
  branchesFrom(thread: string, id: string): Promise<CheckpointRow[]> {
    const sql = `SELECT ${ALL} FROM checkpoints WHERE thread = ? AND ns = '' AND id >= ? AND parent_id < ?`;
    return this.database.query(sql, [thread, id, id]);
  }

  /** Hides the root checkpoints before `keptFrom`, and deletes what is before `neededFrom`. */
  async prune(thread: string, keptFrom: string, neededFrom: string): Promise<void> {
    const { database } = this;
    const hide = "UPDATE checkpoints SET pruned = 1 WHERE thread = ? AND ns = '' AND id < ? AND pruned = 0";
    await database.query(hide, [thread, keptFrom]);
    // A subgraph that keeps its state between calls has no task id in its ns, and is left whole.
    const isOver = `SELECT ns FROM checkpoints WHERE thread = ? AND ns LIKE '%:%' GROUP BY ns HAVING MAX(id) < ?`;
    for (const [table, id] of [
      ["checkpoint_writes", "checkpoint_id"],
      ["checkpoints", "id"],
    ]) {
      const sql = `DELETE FROM ${table} WHERE thread = ? AND ${id} < ? AND (ns = '' OR ns IN (${isOver}))`;
      await database.query(sql, [thread, neededFrom, thread, neededFrom]);
    }
    const oldest = "SELECT MIN(id) FROM checkpoints WHERE thread = ?";
    await database.query(`DELETE FROM checkpoint_values WHERE thread = ? AND last_id < (${oldest})`, [thread, thread]);
  }

  async copyThread(from: string, to: string): Promise<void> {
    for (const [table, columns] of Object.entries(TABLES)) {
      const sql = `INSERT INTO ${table} (thread, ${columns}) SELECT ?, ${columns} FROM ${table} WHERE thread = ?`;
      await this.database.query(sql, [to, from]);
    }
  }

  async deleteThread(thread: string): Promise<void> {
    for (const table of Object.keys(TABLES))
      await this.database.query(`DELETE FROM ${table} WHERE thread = ?`, [thread]);
  }
}
