import { Agent } from "node:http";
import { inspect } from "node:util";
import Docker from "dockerode";
import { FumehoodError, sentence } from "../../protocol/errors.js";
import { abortable } from "../../protocol/waiting.js";
import { connectorFor } from "./connector.js";
import type { Endpoint } from "./endpoints.js";

const PING_DEADLINE_MS = 3000;
/** A busy engine may take this long over a call, provided that it still answers pings. */
const CALL_DEADLINE_MS = 60_000;
const PING_EVERY_MS = 2000;

export function statusOf(error: unknown): number | undefined {
  return (error as { statusCode?: number } | undefined)?.statusCode;
}

/** For calls to which "no such thing" is an answer. */
export function ifMissing(error: unknown): undefined {
  if (statusOf(error) !== 404) throw error;
}

/** dockerode, with deadlines and errors that name the engine. It pins no API version: engines differ in which they take. */
export class DockerClient {
  readonly api: Docker;
  readonly url: string;
  private readonly agent: Agent;

  constructor(endpoint: Endpoint) {
    this.url = endpoint.url;
    this.agent = Object.assign(new Agent({ keepAlive: true, timeout: 5000 }), {
      createConnection: connectorFor(endpoint),
    });
    // dockerode inspects each request's options in depth, for a debug line. Through the agent that reaches every socket.
    Object.assign(this.agent, { [inspect.custom]: () => "agent" });
    // The agent alone says where requests go. These keep dockerode from taking an address from DOCKER_HOST.
    const nowhere = { socketPath: "engine", host: undefined, port: undefined, protocol: "http" };
    this.api = new Docker({ ...nowhere, agent: this.agent } as Docker.DockerOptions);
  }

  /** Ends the connections that were kept for reuse. */
  close(): void {
    this.agent.destroy();
  }

  /** The first of the endpoints that answers. */
  static async find(endpoints: Endpoint[]): Promise<DockerClient> {
    const failures: FumehoodError[] = [];
    for (const endpoint of endpoints) {
      const client = new DockerClient(endpoint);
      try {
        await client.ping();
        return client;
      } catch (error) {
        failures.push(FumehoodError.from(error));
      }
    }
    // A socket that is there but refuses says more than those that are not there.
    const telling = failures.length === 1 ? failures[0] : failures.find(({ reason }) => !reason.includes("ENOENT"));
    const tried = endpoints.map(({ url }) => url).join(", ");
    throw telling ?? new FumehoodError("engine_unavailable", `No Docker engine was found. Tried ${tried}.`);
  }

  async ping(): Promise<void> {
    const abortSignal = AbortSignal.timeout(PING_DEADLINE_MS);
    await abortable(this.dial({ path: "/_ping", method: "GET", abortSignal }), abortSignal).catch((error) => {
      throw this.unavailable(abortSignal.aborted ? `no answer in ${PING_DEADLINE_MS} ms` : error);
    });
  }

  /** For the requests that dockerode's methods cannot make as we need them. */
  dial<T>(request: Parameters<Docker["modem"]["dial"]>[0]): Promise<T> {
    return new Promise((resolve, reject) => {
      this.api.modem.dial({ statusCodes: { 200: true }, ...request }, (error, data) =>
        error ? reject(error) : resolve(data as T),
      );
    });
  }

  async call<T>(
    doing: string,
    request: (signal: AbortSignal) => Promise<T>,
    deadlineMs = CALL_DEADLINE_MS,
  ): Promise<T> {
    const controller = new AbortController();
    const giveUp = (error: unknown): void => controller.abort(error);
    const deadline = setTimeout(() => giveUp(this.unavailable(`it did not ${doing} in ${deadlineMs} ms`)), deadlineMs);
    const pinging = setInterval(() => this.ping().catch((error) => settled || giveUp(error)), PING_EVERY_MS);
    let settled = false;
    try {
      return await abortable(request(controller.signal), controller.signal);
    } catch (error) {
      if (controller.signal.aborted) throw controller.signal.reason;
      if (FumehoodError.isInstance(error)) throw error;
      if (statusOf(error) === undefined) throw this.unavailable(error);
      const reason = `The Docker engine at ${this.url} could not ${doing}: ${sentence(error)}`;
      throw new FumehoodError("engine_failed", reason, { cause: error });
    } finally {
      settled = true;
      clearTimeout(deadline);
      clearInterval(pinging);
    }
  }

  private unavailable(cause: unknown): FumehoodError {
    const denied = (cause as NodeJS.ErrnoException).code === "EACCES";
    const hint = denied ? "Add your user to the docker group, or use rootless Docker." : undefined;
    const reason = `The Docker engine at ${this.url} is unavailable: ${sentence(cause)}`;
    return new FumehoodError("engine_unavailable", reason, { hint, cause });
  }
}
