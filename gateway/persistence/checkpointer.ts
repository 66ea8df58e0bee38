import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  type DeltaChannelHistory,
  getCheckpointId,
  type PendingWrite,
  WRITES_IDX_MAP,
} from "@langchain/langgraph-checkpoint";
import { FumehoodError } from "../protocol/errors.js";
import { type CheckpointRow, CheckpointTable, type Lineage, type WriteRow } from "../storage/checkpoint-table.js";
import type { Database } from "../storage/database.js";
import { type DatabaseOptions, lazyDatabase } from "./database.js";

export interface CheckpointerOptions {
  /** How many of a thread's newest checkpoints stay. A tool call makes about three. The conversation itself stays whole. */
  keep?: number;
  /** Checkpointers with different scopes share no threads. */
  scope?: string;
  /** Once it has fired, nothing more is written. */
  frozen?: AbortSignal;
}

const LARGE_CHARS = 4096;
const PAGE = 50;

/**
 * LangGraph's checkpoints, in SQLite or PostgreSQL. deepagents stores messages as changes since a snapshot, so this
 * finds those in one query, and its pruning spares what the kept checkpoints are rebuilt from.
 */
export class SqlCheckpointer extends BaseCheckpointSaver {
  private readonly database: Database;
  private readonly table: CheckpointTable;

  constructor(
    location: DatabaseOptions | Database = {},
    private readonly options: CheckpointerOptions = {},
  ) {
    super();
    this.database = lazyDatabase(location);
    this.table = new CheckpointTable(this.database);
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const row = config.configurable?.thread_id === undefined ? undefined : await this.rowAt(config);
    return row && this.toTuple(row);
  }

  /** The id of the checkpoint that `getTuple` would return. */
  async idAt(config: RunnableConfig): Promise<string | undefined> {
    return (await this.rowAt(config))?.id;
  }

  /** Of those that have not been pruned. */
  oldestId(config: RunnableConfig): Promise<string | undefined> {
    return this.table.oldestId(this.lineageOf(config));
  }

  /** The last checkpoint at which the thread, as it now stands, was given an input. */
  async lastInputId(config: RunnableConfig): Promise<string | undefined> {
    const at = (checkpoint_id: string): RunnableConfig => ({ configurable: { ...config.configurable, checkpoint_id } });
    for (let row = await this.rowAt(config); row; row = row.parentId ? await this.rowAt(at(row.parentId)) : undefined) {
      if ((await this.load<CheckpointMetadata>(row.metadata)).source === "input") return row.id;
    }
  }

  async *list(config: RunnableConfig, options: CheckpointListOptions = {}): AsyncGenerator<CheckpointTuple> {
    const { thread } = this.lineageOf(config);
    const where = { thread, ns: config.configurable?.checkpoint_ns, id: getCheckpointId(config) || undefined };
    let { limit = Infinity } = options;
    let before = (options.before && getCheckpointId(options.before)) || undefined;
    for (
      let rows: CheckpointRow[] | undefined;
      limit > 0 && (!rows || rows.length === PAGE);
      before = rows.at(-1)?.id
    ) {
      rows = await this.table.list(where, { before, limit: PAGE });
      for (const row of rows) {
        const metadata = await this.load<Record<string, unknown>>(row.metadata);
        if (!Object.entries(options.filter ?? {}).every(([key, value]) => isDeepStrictEqual(metadata[key], value)))
          continue;
        yield await this.toTuple(row);
        if (--limit === 0) return;
      }
    }
  }

  async put(config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata): Promise<RunnableConfig> {
    const lineage = this.lineageOf(config);
    const { id } = checkpoint;
    const channels: Record<string, string | null> = {};
    const small: Checkpoint["channel_values"] = {};
    for (const [channel, value] of Object.entries(checkpoint.channel_values)) {
      const text = value === null || value === undefined ? "" : await this.dump(value);
      const digest = text.length > LARGE_CHARS ? hash("sha256", text, "base64url") : null;
      channels[channel] = digest;
      if (digest) await this.table.putValue(lineage.thread, digest, text, id);
      else small[channel] = value;
    }
    const row: CheckpointRow = {
      ...{ ...lineage, id, parentId: getCheckpointId(config) || null, channels: JSON.stringify(channels) },
      checkpoint: await this.dump({ ...checkpoint, channel_values: small }),
      metadata: await this.dump(metadata),
    };
    this.options.frozen?.throwIfAborted();
    await this.table.put(row);
    const { keep = 1000 } = this.options;
    const isDue = metadata.step >= keep && metadata.step % Math.ceil(keep / 10) === 0;
    if (lineage.ns === "" && isDue) await this.prune(lineage, keep);
    return this.configOf(lineage, id);
  }

  async putWrites(config: RunnableConfig, writes: PendingWrite[], taskId: string, taskPath = ""): Promise<void> {
    const rows: WriteRow[] = [];
    for (const [index, [channel, value]] of writes.entries()) {
      rows.push({
        taskId,
        taskPath,
        channel,
        position: WRITES_IDX_MAP[channel] ?? index,
        value: await this.dump(value),
      });
    }
    // PostgreSQL refuses a statement that changes one row twice.
    const distinct = [...new Map(rows.map((row) => [row.position, row])).values()];
    this.options.frozen?.throwIfAborted();
    if (rows.length > 0) await this.table.putWrites(this.lineageOf(config), getCheckpointId(config), distinct);
  }

  override async getDeltaChannelHistory({
    config,
    channels,
  }: {
    config: RunnableConfig;
    channels: string[];
  }): Promise<Record<string, DeltaChannelHistory>> {
    const lineage = this.lineageOf(config);
    const id = getCheckpointId(config) || ((await this.idAt(config)) ?? "");
    const histories: Record<string, DeltaChannelHistory> = {};
    for (const channel of channels) {
      const writes = await this.toWrites(await this.table.writesSinceOrigin(lineage, id, channel));
      const origin = await this.table.origin(lineage, id, channel);
      const [seed] = origin?.isSeed
        ? await this.table.list({ ...lineage, id: origin.id }, { limit: 1, pruned: true })
        : [];
      histories[channel] = seed
        ? { writes, seed: (await this.toCheckpoint(seed)).channel_values[channel] }
        : { writes };
    }
    return histories;
  }

  deleteThread(threadId: string): Promise<void> {
    return this.table.deleteThread(this.lineageOf({ configurable: { thread_id: threadId } }).thread);
  }

  copyThread(from: string, to: string): Promise<void> {
    const keyOf = (thread_id: string): string => this.lineageOf({ configurable: { thread_id } }).thread;
    return this.table.copyThread(keyOf(from), keyOf(to));
  }

  close(): Promise<void> {
    return this.database.close();
  }

  private async prune(lineage: Lineage, keep: number): Promise<void> {
    const [oldest] = await this.table.list(lineage, { limit: 1, offset: keep - 1 });
    if (!oldest) return;
    let neededFrom = oldest.id;
    for (const row of await this.table.branchesFrom(lineage.thread, oldest.id)) {
      const { channel_versions: written } = await this.load<Checkpoint>(row.checkpoint);
      const { counters_since_delta_snapshot: deltas = {} } = await this.load<CheckpointMetadata>(row.metadata);
      for (const channel of Object.keys(deltas).filter((name) => name in written)) {
        const { id = row.id } = (await this.table.origin(lineage, row.id, channel)) ?? {};
        if (id < neededFrom) neededFrom = id;
      }
    }
    await this.table.prune(lineage.thread, oldest.id, neededFrom);
  }

  private async rowAt(config: RunnableConfig): Promise<CheckpointRow | undefined> {
    const where = { ...this.lineageOf(config), id: getCheckpointId(config) || undefined };
    return (await this.table.list(where, { limit: 1 }))[0];
  }

  private lineageOf({ configurable }: RunnableConfig): Lineage {
    if (configurable?.thread_id === undefined) {
      throw new FumehoodError("invalid_input", "The run has no thread_id.", {
        hint: "Pass { configurable: { thread_id } }.",
      });
    }
    const thread = JSON.stringify([this.options.scope ?? "", String(configurable.thread_id)]);
    return { thread, ns: configurable.checkpoint_ns ?? "" };
  }

  private configOf({ thread, ns }: Lineage, id: string): RunnableConfig {
    return { configurable: { thread_id: JSON.parse(thread)[1], checkpoint_ns: ns, checkpoint_id: id } };
  }

  private async toTuple(row: CheckpointRow): Promise<CheckpointTuple> {
    return {
      config: this.configOf(row, row.id),
      parentConfig: row.parentId ? this.configOf(row, row.parentId) : undefined,
      checkpoint: await this.toCheckpoint(row),
      metadata: await this.load(row.metadata),
      pendingWrites: await this.toWrites(await this.table.writes(row, row.id)),
    };
  }

  private async toCheckpoint(row: CheckpointRow): Promise<Checkpoint> {
    const checkpoint = await this.load<Checkpoint>(row.checkpoint);
    for (const [channel, digest] of Object.entries<string | null>(JSON.parse(row.channels))) {
      if (digest)
        checkpoint.channel_values[channel] = await this.load((await this.table.getValue(row.thread, digest)) as string);
    }
    return checkpoint;
  }

  private toWrites(rows: WriteRow[]): Promise<CheckpointPendingWrite[]> {
    return Promise.all(rows.map(async ({ taskId, channel, value }) => [taskId, channel, await this.load(value)]));
  }

  /** Inside a list, bytes too come out as JSON. */
  private async dump(value: unknown): Promise<string> {
    const [, bytes] = await this.serde.dumpsTyped([value]);
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString();
  }

  private async load<T>(text: string): Promise<T> {
    return (await this.serde.loadsTyped("json", text))[0];
  }
}
