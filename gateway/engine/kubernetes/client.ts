import { STATUS_CODES } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import {
  ApiException,
  type Configuration,
  CoreV1Api,
  createConfiguration,
  KubeConfig,
  type RequestContext,
  ServerConfiguration,
} from "@kubernetes/client-node";
import { FumehoodError, RETRY_AFTER_MS, sentence } from "../../protocol/errors.js";
import { abortable } from "../../protocol/waiting.js";
import type { ClusterSettings } from "./settings.js";

const CALL_DEADLINE_MS = 30_000;
const KEEP_CONNECTIONS_MS = 60_000;
const WHERE_TO_LOOK = "Check kubernetes.kubeconfig or KUBECONFIG, and that the API server is up.";
const HINTS: Record<number, string> = {
  401: "Renew the credentials in the kubeconfig.",
  403: "Check the gateway's Role, and the namespace's quotas and admission rules.",
  404: "Check that kubernetes.namespace exists.",
};

function statusOf(error: unknown): number | undefined {
  return error instanceof ApiException ? error.code : undefined;
}

/** For calls to which these statuses are an answer. */
export function ifStatus(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!statuses.includes(statusOf(error) ?? 0)) throw error;
  };
}

/** The library would shake hands anew for each request. Connections are still let go in time for a renewed certificate. */
class ReusingConfig extends KubeConfig {
  private kept?: { dispatcher: ReturnType<RequestContext["getDispatcher"]>; until: number };

  override async applySecurityAuthentication(request: RequestContext): Promise<void> {
    await super.applySecurityAuthentication(request);
    if (!this.kept || this.kept.until < Date.now()) {
      this.kept = { dispatcher: request.getDispatcher(), until: Date.now() + KEEP_CONNECTIONS_MS };
    }
    if (this.kept.dispatcher) request.setDispatcher(this.kept.dispatcher);
  }
}

export interface Api {
  core: CoreV1Api;
  /** For the other groups of the API. */
  configuration: Configuration;
  namespace: string;
  signal: AbortSignal;
}

/** The Kubernetes client, with deadlines and errors that name the cluster. */
export class ClusterClient {
  readonly config = new ReusingConfig();
  readonly url: string;
  readonly namespace: string;
  private readonly closed = new AbortController();

  constructor({ kubeconfig, context, namespace }: ClusterSettings) {
    try {
      if (kubeconfig) this.config.loadFromFile(kubeconfig);
      else this.config.loadFromDefault();
    } catch (cause) {
      const reason = `The kubeconfig could not be read: ${sentence(sentence(cause).split("\n")[0])}`;
      throw new FumehoodError("invalid_input", reason, { hint: "Correct kubernetes.kubeconfig or KUBECONFIG.", cause });
    }
    if (context) this.config.setCurrentContext(context);
    const cluster = this.config.getCurrentCluster();
    // With nothing to go on, the library makes up this context, for a port of this machine.
    if (!cluster || this.config.currentContext === "loaded-context") {
      const reason = context ? `The kubeconfig has no context '${context}'.` : "No kubeconfig names a cluster.";
      throw new FumehoodError("invalid_input", reason, { hint: "Set kubernetes.kubeconfig and kubernetes.context." });
    }
    this.url = cluster.server;
    this.namespace = namespace;
  }

  /** Ends the calls in flight. Idle connections keep no process alive, and close by themselves. */
  close(): void {
    this.closed.abort(new FumehoodError("closed", "The connection to the cluster was closed."));
  }

  async call<T>(doing: string, request: (api: Api) => Promise<T>, deadlineMs = CALL_DEADLINE_MS): Promise<T> {
    const late = new AbortController();
    const giveUp = (): void => late.abort(this.unavailable(`it did not ${doing} in ${deadlineMs} ms`));
    const deadline = setTimeout(giveUp, deadlineMs);
    const signal = AbortSignal.any([late.signal, this.closed.signal]);
    try {
      for (;;) {
        // A busy API server turns requests away, and has then done nothing.
        const answer = await abortable(request(this.api(signal)), signal).then((value) => ({ value }), ifStatus(429));
        if (answer) return answer.value;
        await sleep(RETRY_AFTER_MS, undefined, { signal });
      }
    } catch (error) {
      if (signal.aborted) throw signal.reason;
      if (FumehoodError.isInstance(error)) throw error;
      if (!(error instanceof ApiException)) throw this.unavailable((error as Error).cause ?? error);
      const reason = `The cluster at ${this.url} could not ${doing}: ${sentence(messageOf(error))}`;
      throw new FumehoodError("engine_failed", reason, { hint: HINTS[error.code], cause: error });
    } finally {
      clearTimeout(deadline);
    }
  }

  private api(signal: AbortSignal): Api {
    const pre = async (request: RequestContext): Promise<RequestContext> => {
      request.setSignal(signal);
      return request;
    };
    const configuration = createConfiguration({
      baseServer: new ServerConfiguration(this.url, {}),
      authMethods: { default: this.config },
      promiseMiddleware: [{ pre, post: async (response) => response }],
    });
    return { core: new CoreV1Api(configuration), configuration, namespace: this.namespace, signal };
  }

  private unavailable(cause: unknown): FumehoodError {
    const reason = `The cluster at ${this.url} is unavailable: ${sentence(cause)}`;
    return new FumehoodError("engine_unavailable", reason, { hint: WHERE_TO_LOOK, cause });
  }
}

/** The API server explains itself in a Status, which the library leaves as text. A proxy may send anything. */
function messageOf({ code, body }: ApiException<unknown>): string {
  try {
    return JSON.parse(body as string).message.slice(0, 1000);
  } catch {
    return `${code} ${STATUS_CODES[code] ?? ""}`;
  }
}
