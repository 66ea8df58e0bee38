import { isDeepStrictEqual } from "node:util";
import type { BaseCheckpointSaver, Checkpoint, CheckpointMetadata } from "@langchain/langgraph-checkpoint";
import type { AgentMiddleware } from "langchain";
import { currentConfig, type RunConfig, threadName, userOf } from "../backend/run-config.js";
import type { Fumehood } from "../client/fumehood.js";
import type { Sandbox } from "../client/sandbox.js";
import { SqlCheckpointer } from "../persistence/checkpointer.js";
import { overriding } from "../persistence/overriding.js";
import { FumehoodError } from "../protocol/errors.js";

/** What this process knows of a thread. Forgetting it costs one snapshot more. */
interface Known {
  /** The last checkpoint that it wrote, if no call since may have changed files. */
  savedAt?: string;
  /** Settles when the files are those of the checkpoint that it last began to write. */
  last?: { id: string; ready: Promise<void> };
  /** LangGraph leaves both out of the config when it copies or updates a checkpoint. */
  user?: string;
  lastRead?: Pick<Checkpoint, "id" | "channel_versions">;
}

const MAX_REMEMBERED = 10_000;

/**
 * Keeps a thread's files in step with its checkpoints. LangGraph writes a checkpoint for each step, and at the start
 * of a rewind, so all of it happens there: a snapshot if files may have changed, and a restore if the new
 * checkpoint does not follow the newest.
 */
export class CheckpointFiles {
  private readonly threads = new Map<string, Known>();

  constructor(
    private readonly hood: Fumehood,
    /** Told of a snapshot that failed. The run goes on, but cannot be rewound to there. */
    private readonly onFailure: (error: FumehoodError, config: RunConfig) => unknown = () => {},
  ) {}

  /** A rewound run starts its first step without waiting for its checkpoint, so the tools wait here. */
  readonly middleware: AgentMiddleware = {
    name: "CheckpointFiles",
    wrapToolCall: async (request, handler) => {
      const config = currentConfig();
      const { last } = this.known(config);
      if (last?.id === config.configurable?.checkpoint_map?.[""]) await last?.ready;
      return handler(request);
    },
  };

  noteChange(config: RunConfig): void {
    this.known(config).savedAt = undefined;
  }

  /** For a sandbox that has just been set up: these are the files of every checkpoint so far. */
  saveStart(box: Sandbox, config: RunConfig): Promise<void> {
    return this.save(box.id, { checkpoint: "" }, config);
  }

  wrap(saver: BaseCheckpointSaver): BaseCheckpointSaver {
    return overriding(saver, {
      getTuple: async (config) => {
        const tuple = await saver.getTuple(config);
        if (tuple && !config.configurable?.checkpoint_ns) {
          const known = this.known(config);
          const { id, channel_versions } = tuple.checkpoint;
          known.user = userOf(config) ?? known.user;
          known.lastRead = { id, channel_versions };
        }
        return tuple;
      },
      put: async (config, checkpoint, metadata, versions) => {
        if (!config.configurable?.checkpoint_ns) {
          const ready = this.beforePut(saver, config, checkpoint, metadata);
          this.known(config).last = { id: checkpoint.id, ready };
          await ready;
        }
        return saver.put(config, checkpoint, metadata, versions);
      },
    });
  }

  private async beforePut(
    saver: BaseCheckpointSaver,
    config: RunConfig,
    { id, channel_versions }: Checkpoint,
    { source }: CheckpointMetadata,
  ): Promise<void> {
    const known = this.known(config);
    const { thread_id, checkpoint_id: parent } = config.configurable ?? {};
    const isUnchanged = source === "loop" && parent !== undefined && known.savedAt === parent;
    known.savedAt = id;
    if (isUnchanged) return;

    const thread = { configurable: { thread_id, checkpoint_ns: "" } };
    const isCopy = source === "fork" && isDeepStrictEqual(known.lastRead?.channel_versions, channel_versions);
    const from: string | undefined = isCopy ? known.lastRead?.id : parent;
    const isRewind = source !== "loop" && from !== undefined && from !== (await newestId(saver, thread));
    const name = threadName({ configurable: { thread_id, user_id: userOf(config) ?? known.user } }) as string;
    const sandbox = await this.prepared(name).catch((error) =>
      isRewind ? Promise.reject(error) : this.report(error, config),
    );
    if (!sandbox) return;
    if (isRewind) await this.hood.dispatch("checkpoint.rewind", { checkpoint: from }, { sandbox });
    // What was pushed between two runs belongs to the checkpoint from which the second went on.
    const checkpoint = source === "input" && !isRewind ? (parent ?? id) : id;
    const keptFrom = saver instanceof SqlCheckpointer ? await saver.oldestId(thread) : undefined;
    await this.save(sandbox, { checkpoint, keptFrom }, config);
  }

  /** The sandbox's id. Until its set-up, which saves the start, the agent has changed nothing. */
  private async prepared(name: string): Promise<string | undefined> {
    try {
      const { id, prepared } = await this.hood.dispatch("sandbox.info", {}, { sandbox: name });
      return prepared ? id : undefined;
    } catch (error) {
      if (!FumehoodError.isInstance(error, "sandbox_not_found")) throw error;
    }
  }

  private async save(
    sandbox: string,
    step: { checkpoint: string; keptFrom?: string },
    config: RunConfig,
  ): Promise<void> {
    await this.hood
      .dispatch("checkpoint.save", step, { sandbox, signal: config.signal })
      .catch((error) => this.report(error, config));
  }

  private async report(error: unknown, config: RunConfig): Promise<undefined> {
    this.noteChange(config);
    if (!config.signal?.aborted) await this.onFailure(FumehoodError.from(error), config);
  }

  private known({ configurable }: RunConfig): Known {
    if (this.threads.size > MAX_REMEMBERED) this.threads.delete(this.threads.keys().next().value as string);
    return this.threads.getOrInsert(String(configurable?.thread_id), {});
  }
}

async function newestId(saver: BaseCheckpointSaver, thread: RunConfig): Promise<string | undefined> {
  return saver instanceof SqlCheckpointer ? saver.idAt(thread) : (await saver.getTuple(thread))?.checkpoint.id;
}
