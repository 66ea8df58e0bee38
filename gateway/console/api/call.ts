// The operation table, over REST.
import type { Input, OperationName, Output } from "../../protocol/operations.js";
import { type RequestOptions, readJson, request } from "./request.js";

/** Filled in by the build. */
declare const ROUTES: Record<OperationName, { method: string; path: string }>;

export interface CallOptions extends Pick<RequestOptions, "body" | "signal" | "as"> {
  sandbox?: string;
  /** A repeat with the same key does not run again. */
  key?: string;
}

function queryOf(input: object): URLSearchParams {
  const given = Object.entries(input).filter(([, value]) => value !== undefined);
  return new URLSearchParams(
    given.map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]),
  );
}

function send(name: OperationName, input: object, { sandbox = "", key, ...options }: CallOptions): Promise<Response> {
  const { method, path } = ROUTES[name];
  const url = path.replace("{sandbox}", encodeURIComponent(sandbox));
  const headers = key ? { "idempotency-key": key } : undefined;
  if (method === "POST" && options.body === undefined) {
    return request(url, { ...options, method, headers, body: JSON.stringify(input) });
  }
  return request(`${url}?${queryOf(input)}`, { ...options, method, headers });
}

export async function call<Name extends OperationName>(
  name: Name,
  input: Input<Name>,
  options: CallOptions = {},
): Promise<Output<Name>> {
  return readJson(await send(name, input, options));
}

export async function readFile(input: Input<"files.read">, options: CallOptions): Promise<Blob> {
  return (await send("files.read", input, options)).blob();
}

/** `crypto.randomUUID` is missing from pages that come over plain HTTP from another machine. */
export const randomId = (): string => crypto.getRandomValues(new Uint8Array(12)).toHex();
