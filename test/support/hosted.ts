import { Client } from "@langchain/langgraph-sdk";
import { onTestFinished } from "vitest";
import type { ToolCall } from "../../examples/demo/scripted-model.js";
import { startGateway } from "./gateway.js";
import { script, startProvider } from "./provider.js";

/** A run's input, for which the model makes these calls, one in each turn. */
export const asking = (...calls: ToolCall[]) => ({
  input: { messages: [{ role: "user", content: script(...calls.map((call) => [call])) }] },
});

export const textOf = ({ content }) =>
  typeof content === "string" ? content : content.map((block) => block.text ?? "").join("");

/** What the model read back since the user's last message. */
export const results = ({ messages }) =>
  messages
    .slice(messages.findLastIndex(({ type }) => type === "human"))
    .filter(({ type }) => type === "tool")
    .map((message) => textOf(message).replace("\n[Command succeeded with exit code 0]", ""));

export async function scriptedProvider() {
  const provider = await startProvider();
  onTestFinished(provider.close);
  return provider;
}

/** A real gateway that hosts the agent on a scripted endpoint. */
export async function startHosted(config = {}, options = {}) {
  const provider = await scriptedProvider();
  const gateway = await startGateway(config, { ...options, env: { ...provider.env, ...options.env } });
  async function as(tenant: string, user?: string) {
    const token = await gateway.token(tenant, user);
    const client = new Client({ apiUrl: gateway.url, apiKey: token, callerOptions: { maxConcurrency: 100 } });
    const hood = await gateway.connect(token);
    const wait = (thread, request) => client.runs.wait(thread, "agent", { ifNotExists: "create", ...request });
    return {
      ...{ token, client, hood, wait },
      run: async (thread: string, ...calls: ToolCall[]) => results(await wait(thread, asking(...calls))),
      start: (thread, request) => client.runs.create(thread, "agent", { ifNotExists: "create", ...request }),
      box: (thread: string) => hood.sandbox(`thread:${thread}`),
    };
  }
  return { gateway, provider, as, ann: await as("acme", "ann") };
}
