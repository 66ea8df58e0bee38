import { hash } from "node:crypto";
import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import { threadSandboxName } from "../protocol/paths.js";

export type RunConfig = LangGraphRunnableConfig;

/** The user whom the server has authenticated, or whom the application names. */
export function userOf({ configurable }: RunConfig): string | undefined {
  const user =
    configurable?.langgraph_auth_user?.identity ?? configurable?.langgraph_auth_user_id ?? configurable?.user_id;
  return user === undefined || user === null || user === "" ? undefined : String(user);
}

/** Names a conversation: its thread, and its user if it has one. */
export function threadName(config: RunConfig): string | undefined {
  const thread = config.configurable?.thread_id;
  return thread === undefined || thread === null || thread === ""
    ? undefined
    : threadSandboxName(thread, userOf(config));
}

/** How often each run of a tool has made each call. */
const repeats = new WeakMap<RunConfig, Map<string, number>>();

/**
 * The same when a resumed run repeats a tool call, and different for every other call. The tool call's id is not
 * enough: models reuse ids like `call_0`, a rewound run must act again, and one tool may make the same call twice.
 */
export function idempotencyKey(config: RunConfig, operation: string, input: unknown): string | undefined {
  const toolCall = config.metadata?.lc_tool_call_id;
  if (toolCall === undefined) return undefined;
  const call = [threadName(config), config.configurable?.checkpoint_ns, toolCall, operation, input];
  const digest = hash("sha256", JSON.stringify(call), "base64url");
  const counts = repeats.get(config) ?? new Map<string, number>();
  const count = counts.get(digest) ?? 0;
  repeats.set(config, counts.set(digest, count + 1));
  return `${digest}.${count}`;
}
