// The shapes that LangGraph's clients read.
import type { RunnableConfig } from "@langchain/core/runnables";
import type { StateSnapshot } from "@langchain/langgraph";
import { withoutModelKeys } from "../config.js";
import type { RunRow } from "../storage/run-table.js";
import type { ThreadRow } from "../storage/thread-table.js";
import type { RunRequest } from "./requests.js";

const time = (ms: number): string => new Date(ms).toISOString();

/** Messages become plain objects, and bytes base64. */
export function toJson(value: unknown): string {
  return JSON.stringify(value ?? null, function (this: Record<string, unknown>, key, given) {
    const raw = this[key] as { toDict?: () => { type: string; data: object } } | Uint8Array | null;
    if (raw instanceof Uint8Array) return Buffer.from(raw).toString("base64");
    if (typeof raw?.toDict !== "function") return given;
    const { type, data } = raw.toDict();
    return { ...data, type };
  });
}

/** A provider's error may quote the key that it refused. */
export function errorOf(error: unknown): { error: string; message: string } {
  const { name = "Error", message = String(error) } = Object(error);
  return { error: name, message: withoutModelKeys(String(message)).slice(0, 20_000) };
}

function checkpointOf(config?: RunnableConfig): object | null {
  const { thread_id, checkpoint_ns = "", checkpoint_id = null, checkpoint_map = null } = config?.configurable ?? {};
  return thread_id === undefined ? null : { thread_id, checkpoint_ns, checkpoint_id, checkpoint_map };
}

export function stateOf({ values, next, tasks, config, parentConfig, metadata, createdAt }: StateSnapshot): object {
  return {
    ...{ values, next, metadata: metadata ?? {}, created_at: createdAt ?? null },
    checkpoint: checkpointOf(config),
    parent_checkpoint: checkpointOf(parentConfig),
    interrupts: tasks.flatMap(({ interrupts }) => interrupts),
    tasks: tasks.map(({ id, name, error, interrupts, state }) => ({
      ...{ id, name, interrupts },
      error: error ? errorOf(error).message : null,
      checkpoint: state && "configurable" in state ? checkpointOf(state) : null,
      state: state && "values" in state ? stateOf(state) : null,
    })),
  };
}

/** As `invoke` returns them. */
export function valuesOf({ values, tasks }: StateSnapshot): object {
  const interrupts = tasks.flatMap((task) => task.interrupts);
  return interrupts.length > 0 ? { ...values, __interrupt__: interrupts } : values;
}

export function threadOf(row: ThreadRow, state?: StateSnapshot): object {
  const waiting = state?.tasks.filter(({ interrupts }) => interrupts.length > 0) ?? [];
  return {
    ...{ thread_id: row.threadId, status: row.status, metadata: JSON.parse(row.metadata), config: {} },
    ...{ created_at: time(row.createdAt), updated_at: time(row.updatedAt), state_updated_at: time(row.updatedAt) },
    values: state?.values ?? null,
    interrupts: Object.fromEntries(waiting.map(({ id, interrupts }) => [id, interrupts])),
  };
}

export function runOf(row: RunRow): object {
  const { assistant_id, metadata, multitask_strategy }: RunRequest = JSON.parse(row.request);
  return {
    ...{ run_id: row.id, thread_id: row.threadId, status: row.status, assistant_id, metadata, multitask_strategy },
    ...{ created_at: time(row.createdAt), updated_at: time(row.updatedAt) },
  };
}
