import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import "@langchain/langgraph";

let calls = 0;

/** Runs `work` with the config that LangGraph gives a tool. Each is a new tool call unless `toolCall` says otherwise. */
export function inToolCall<T>(
  { thread, user, toolCall = `call_${calls++}`, ns = "tools:1", ...rest }: Record<string, unknown>,
  work: () => T,
): T {
  const configurable = { thread_id: thread, checkpoint_ns: ns, langgraph_auth_user: user && { identity: user } };
  const config = { configurable, metadata: { lc_tool_call_id: toolCall }, ...rest };
  return AsyncLocalStorageProviderSingleton.getInstance().run(
    { extra: { [Symbol.for("lc:child_config")]: config } },
    work,
  );
}
