import { getInteropZodObjectShape, isInteropZodObject } from "@langchain/core/utils/types";
import { Command, type StreamMode } from "@langchain/langgraph";
import type { SandboxAgent } from "../harness/sandbox-agent.js";
import type { RunRow } from "../storage/run-table.js";
import type { RunRequest } from "./requests.js";
import type { RunEvents } from "./run-events.js";

/** Streams the run through the graph, or carries on from its last checkpoint. True if it ends waiting for a person. */
export async function runGraph(
  agent: SandboxAgent,
  row: RunRow,
  { hasBegun, events, signal }: { hasBegun: boolean; events: RunEvents; signal: AbortSignal },
): Promise<boolean> {
  const request: RunRequest = JSON.parse(row.request);
  const { command, checkpoint_id, config, stream_subgraphs: subgraphs } = request;
  const input = hasBegun ? null : command ? new Command(command) : (request.input ?? null);
  const modes = new Set(["updates", ...request.stream_mode.map((mode) => mode.replace("-tuple", ""))]);
  // Naming the newest checkpoint would count as a rewind, which runs its unfinished calls again.
  const rewindTo = hasBegun || checkpoint_id === row.baseCheckpoint ? undefined : checkpoint_id;

  const stream = await agent.stream(
    input as never,
    {
      ...{ signal, subgraphs, streamMode: [...modes] as StreamMode[] },
      ...(config?.recursion_limit && { recursionLimit: config.recursion_limit }),
      configurable: { thread_id: row.threadId, run_id: row.id, ...(rewindTo && { checkpoint_id: rewindTo }) },
      context: declaredContext(agent, request.context ?? {}),
    } as never,
  );

  let isWaiting = false;
  for await (const item of stream as AsyncIterable<unknown[]>) {
    const [namespace, mode, data] = (subgraphs ? item : [[], ...item]) as [string[], string, object];
    isWaiting ||= mode === "updates" && "__interrupt__" in data;
    events.addFromGraph(namespace, mode, data);
  }
  return isWaiting;
}

/** Middleware reads its settings from the context too, approvals among them, so a client may set only the agent's own. */
function declaredContext(agent: SandboxAgent, context: object): object {
  const schema: unknown = agent.options.contextSchema;
  const fields = isInteropZodObject(schema) ? getInteropZodObjectShape(schema) : {};
  return Object.fromEntries(Object.entries(context).filter(([field]) => Object.hasOwn(fields, field)));
}
