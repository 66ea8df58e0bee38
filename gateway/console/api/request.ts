import { FumehoodError, isDisconnect, RETRY_AFTER_MS } from "../../protocol/errors.js";
import { sleep } from "../waiting.js";
import { type Credentials, end, session } from "./session.js";

export interface RequestOptions {
  method?: string;
  body?: BodyInit;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** Instead of the session's. */
  as?: Credentials;
}

const unreachable = (reason: string, cause?: unknown): FumehoodError =>
  new FumehoodError("gateway_unavailable", reason, { cause });

/** The URL is relative to the page, so that a proxy may serve the gateway under a prefix. */
export async function request(path: string, { as, headers, ...init }: RequestOptions = {}): Promise<Response> {
  const { token, actFor } = as ?? session.value ?? {};
  const identity = { authorization: `Bearer ${token}`, ...(actFor && { "fumehood-user": encodeURIComponent(actFor) }) };
  const response = await fetch(`.${path}`, { ...init, headers: { ...headers, ...identity } }).catch((cause) => {
    throw unreachable("The gateway cannot be reached.", cause);
  });
  if (response.ok) return response;

  const { error } = await response.json().catch(() => ({}));
  // With no error of ours in it, the answer is a proxy's.
  if (!error?.code) throw unreachable(`The gateway's address answered with HTTP ${response.status}.`);
  if (error.code === "unauthorized" && token === session.value?.token) end(error.reason);
  throw FumehoodError.revive(error);
}

export async function readJson<T>(response: Response): Promise<T> {
  return response.json().catch((cause) => Promise.reject(unreachable("The gateway's answer was cut off.", cause)));
}

/** Repeats `work` for as long as the gateway is away or asks for patience. */
export async function persistently<T>(
  signal: AbortSignal,
  work: () => Promise<T>,
  onTrouble: (error: FumehoodError) => void = () => {},
): Promise<T> {
  for (;;) {
    try {
      return await work();
    } catch (thrown) {
      const error = FumehoodError.from(thrown);
      if (signal.aborted || (!isDisconnect(error) && error.status !== 429)) throw error;
      onTrouble(error);
      await sleep(RETRY_AFTER_MS, signal);
    }
  }
}
