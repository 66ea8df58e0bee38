import { createDeepAgent } from "deepagents";
import { ScriptedModel, type ToolCall } from "../../examples/demo/scripted-model.js";

export const execute = (command: string): ToolCall => ["execute", { command }];
export const write = (file_path: string, content: string): ToolCall => ["write_file", { file_path, content }];
export const read = (file_path: string): ToolCall => ["read_file", { file_path }];
export const REQUEST = { messages: [{ role: "user", content: "Go." }] };

export function toolResults({ messages }): string[] {
  return messages.filter(({ type }) => type === "tool").map(({ text }) => text);
}

/** Runs a real deep agent that makes these calls, one in each turn, and returns what the model read back. */
export async function runAgent(calls: ToolCall[], { thread_id = "thread", ...options }) {
  const agent = createDeepAgent({ model: new ScriptedModel(calls.map((call) => [call])), ...options });
  return toolResults(await agent.invoke(REQUEST, { configurable: { thread_id }, recursionLimit: 1000 }));
}
