import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { BOUNDS } from "../../protocol/bounds.js";
import { FumehoodError, inputTooLarge, sentence } from "../../protocol/errors.js";
import { INPUT_LENGTH, type Route } from "./routes.js";

export type Query = Record<string, string | string[]>;

/**
 * The input is in the query, in a JSON body, or in both. If the operation takes bytes, the body is those instead, save
 * for as much JSON at its start as the input-length header says.
 */
export async function readRequest(
  route: Route,
  query: Query,
  request: IncomingMessage,
): Promise<{ input: object; body?: AsyncIterable<Buffer> }> {
  const inQuery = Object.fromEntries(Object.entries(query).map(([name, value]) => [name, typed(route, name, value)]));
  const declared = request.headers[INPUT_LENGTH];
  const { body: takes } = route.operation;
  const hasBytes = takes === "required" || (takes === "optional" && ("command" in query || declared !== undefined));
  const json = await readJson(request, hasBytes ? Number(declared ?? 0) : undefined);
  return { input: { ...inQuery, ...json }, body: hasBytes ? piecesOf(request) : undefined };
}

/** The whole body, or its first `prefixBytes`. */
export async function readJson(request: IncomingMessage, prefixBytes?: number): Promise<object> {
  const bytes = prefixBytes ?? Number(request.headers["content-length"] ?? 0);
  if (!Number.isInteger(bytes) || bytes < 0) throw new FumehoodError("invalid_input", `Invalid ${INPUT_LENGTH}.`);
  if (bytes > BOUNDS.inputBytes) throw inputTooLarge();
  return parseObject(await text(upTo(prefixBytes ?? BOUNDS.inputBytes, request, prefixBytes !== undefined)));
}

/** A field that is not text is written as JSON. Whatever is wrong with it, the schema then says so. */
function typed({ input }: Route, name: string, value: string | string[]): unknown {
  const schema = input.properties?.[name];
  if (typeof schema !== "object" || schema.type === "string" || Array.isArray(value)) return value;
  try {
    return schema.type === "boolean" && value === "" ? true : JSON.parse(value);
  } catch {
    return value;
  }
}

function parseObject(json: string): object {
  let parsed: unknown;
  try {
    parsed = json ? JSON.parse(json) : {};
  } catch (error) {
    throw new FumehoodError("invalid_input", `The body is not valid JSON: ${sentence(error)}`);
  }
  if (parsed?.constructor === Object) return parsed as object;
  throw new FumehoodError("invalid_input", "The body must be a JSON object.");
}

async function* upTo(maxBytes: number, request: IncomingMessage, isPrefix: boolean): AsyncGenerator<Buffer> {
  let left = maxBytes;
  if (left === 0) return;
  for await (const piece of piecesOf(request)) {
    if (piece.length > left && !isPrefix) throw inputTooLarge();
    if (piece.length > left) request.unshift(piece.subarray(left));
    yield piece.subarray(0, left);
    left -= piece.length;
    if (left <= 0 && isPrefix) return;
  }
}

/** Giving up on a body must not destroy the socket, on which the answer has yet to go. */
async function* piecesOf(request: IncomingMessage): AsyncGenerator<Buffer> {
  try {
    yield* request.iterator({ destroyOnReturn: false });
  } catch (cause) {
    throw new FumehoodError("gateway_unavailable", "The request's body was cut off.", { cause });
  }
}
