import { Client, type ClientConfig, ThreadsClient } from "@langchain/langgraph-sdk/client";
import { Fumehood, type SandboxOptions } from "../../client/fumehood.js";
import { commandLineDefaults } from "../../config.js";
import { FumehoodError, isDisconnect } from "../../protocol/errors.js";
import { serializedError } from "../../protocol/schemas.js";
import { type AgentFlags, connectForAgent, gatewayUrl, wantsGateway } from "../hoods.js";

/** The hosted agent's API and its sandboxes, whether a gateway hosts it or this process does. */
export interface AgentConnection extends AsyncDisposable {
  client: Client;
  hood: Fumehood;
  /** Throws if a run could not use the model. Returns what the agent fixes about its sandboxes. */
  checkAgent(model?: string): Promise<{ sandbox: SandboxOptions }>;
  /** Takes back the thread's last message, and all that came of it. */
  undo(thread: string): Promise<void>;
}

/** The client has no public way to make a request of one's own. */
class OwnRoutes extends ThreadsClient {
  readonly check: AgentConnection["checkAgent"] = (model) =>
    this.fetch("/agent", { params: { model }, signal: undefined });
  readonly undo: AgentConnection["undo"] = (thread) =>
    this.fetch<void>(`/threads/${encodeURIComponent(thread)}/undo`, { method: "POST", signal: undefined }).catch(
      (error) => Promise.reject(refusalIn(error) ?? error),
    );
}

function connection(config: ClientConfig, hood: Fumehood): AgentConnection {
  // A repeated undo would take back a second message.
  const { check: checkAgent, undo } = new OwnRoutes({
    ...config,
    callerOptions: { ...config.callerOptions, maxRetries: 0 },
  });
  return { client: new Client(config), hood, checkAgent, undo, [Symbol.asyncDispose]: () => hood.close() };
}

export async function withAgent<T>(flags: AgentFlags, work: (connection: AgentConnection) => Promise<T>): Promise<T> {
  await using opened = await (wantsGateway(flags) ? remote(flags) : embedded(flags));
  return await work(opened).catch((error) => Promise.reject(refusalIn(error) ?? error));
}

/** LangGraph's client would show our answer as raw JSON. */
function refusalIn(error: { text?: string }): FumehoodError | undefined {
  try {
    return FumehoodError.revive(serializedError.parse(JSON.parse(error.text ?? "").error));
  } catch {
    return undefined;
  }
}

/**
 * Waits as long as the hood does. By itself LangGraph's client gives up on a gateway that is away for 15 to 30 s,
 * however often a stream may reconnect.
 */
export function fetchWhenUp(hood: Fumehood): typeof fetch {
  return async (...request) => {
    await hood.dispatch("identity", {}).catch((error) => isDisconnect(error) && Promise.reject(error));
    return fetch(...request);
  };
}

async function remote(flags: AgentFlags): Promise<AgentConnection> {
  const hood = await connectForAgent(flags);
  const { user } = hood.identity;
  return connection(
    {
      apiUrl: gatewayUrl(flags).replace(/^ws/, "http"),
      apiKey: commandLineDefaults().token?.trim(),
      defaultHeaders: user === null ? {} : { "fumehood-user": encodeURIComponent(user) },
      callerOptions: { fetch: fetchWhenUp(hood) },
    },
    hood,
  );
}

async function embedded(flags: AgentFlags): Promise<AgentConnection> {
  const [{ openEmbeddedAgent }, { loadServerSettings }, { refusal }] = await Promise.all([
    import("../../agent/embedded.js"),
    import("../../server/settings.js"),
    import("../../server/refusal.js"),
  ]);
  const { config, agent } = loadServerSettings(flags);
  const { link, answer } = await openEmbeddedAgent(
    { ...config, pool: { size: 0 } },
    agent,
    flags.user ?? commandLineDefaults().user,
  );
  const fetch = (url: string, { method = "GET", body }: RequestInit): Promise<Response> =>
    answer({ method, url, body: body ? JSON.parse(String(body)) : {}, lastEventId: null }).catch((error) => {
      const { body, ...rest } = refusal(FumehoodError.from(error));
      return new Response(body, rest);
    });
  return connection(
    { apiUrl: "http://embedded", apiKey: null, callerOptions: { fetch, maxRetries: 0 } },
    new Fumehood(link),
  );
}
