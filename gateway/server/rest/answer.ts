import type { ServerResponse } from "node:http";
import { StringDecoder } from "node:string_decoder";
import type { FastifyReply, FastifyRequest } from "fastify";
import { MIB } from "../../protocol/bounds.js";
import type { Sink } from "../../protocol/channel.js";
import { FumehoodError } from "../../protocol/errors.js";
import type { DispatchOptions } from "../../protocol/operations.js";
import type { Principal } from "../../sandboxes/principal.js";
import type { Gateway } from "../gateway.js";
import { type Query, readRequest } from "./request.js";
import { CANCEL, NDJSON, type Route, TRANSIENT } from "./routes.js";

/** A way to send a call's answer. Until its first byte, an error can still be an HTTP error. */
interface Form {
  sink?: Sink;
  succeed(output: unknown): void;
  failMidway(error: FumehoodError): void;
}

export async function answer(
  route: Route,
  request: FastifyRequest,
  reply: FastifyReply,
  gateway: Gateway,
): Promise<void> {
  const principal = await gateway.tokens.authenticate(request.headers.authorization);
  const response = reply.raw;
  const isLive = route.name === "exec" && request.headers.accept?.includes(NDJSON);
  const form = isLive ? lines(response, gateway.settings.heartbeatMs) : (route.operation.data ? bytes : json)(response);
  try {
    const address = addressOf(request);
    const { input, body } = await readRequest(route, request.query as Query, request.raw);
    if (route.name === "files.write") await refuseIfNeverFits(request, principal, address, gateway);
    const isCancel = route.name === "exec" && CANCEL in request.headers;
    if (isCancel && address.key === undefined) {
      throw new FumehoodError("invalid_input", "Fumehood-Cancel needs the Idempotency-Key of the command to cancel.");
    }
    // A resumed call that is cancelled kills the job that its first try started.
    const resume = isCancel ? { offset: 0, inputOffset: 0 } : undefined;
    const call = gateway.calls.start(principal, route.name, input, { ...address, body, resume, sink: form.sink });
    if (isCancel) call.cancel();
    // With no key nobody could come back for the result, so an interrupted curl ends its command.
    const onGone = (): void => (address.key === undefined && route.name === "exec" ? call.cancel() : call.disconnect());
    if (response.destroyed) onGone();
    const output = await call.result.finally(listen(response, onGone));
    reply.hijack();
    form.succeed(output);
  } catch (error) {
    if (!response.headersSent) throw error;
    reply.hijack();
    form.failMidway(FumehoodError.from(error));
  } finally {
    // Some clients read no answer until they have sent all of the body.
    request.raw.on("data", () => {});
  }
}

function listen(response: ServerResponse, onClose: () => void): () => void {
  response.on("close", onClose);
  return () => response.off("close", onClose);
}

export function addressOf({ params, headers }: FastifyRequest): DispatchOptions {
  const { sandbox } = params as { sandbox?: string };
  const [user, key] = [headers["fumehood-user"], headers["idempotency-key"]] as Array<string | undefined>;
  const transient = TRANSIENT in headers;
  try {
    // Node reads a header's bytes as Latin-1.
    return { sandbox, key, transient, user: user && decodeURIComponent(Buffer.from(user, "latin1").toString()) };
  } catch {
    throw new FumehoodError("invalid_input", "Fumehood-User must be percent-encoded.");
  }
}

/** The box would refuse it too, but only once it had taken as much as fits. */
async function refuseIfNeverFits(
  { headers }: FastifyRequest,
  principal: Principal,
  { sandbox, user }: DispatchOptions,
  { host }: Gateway,
): Promise<void> {
  const sizeMb = Math.floor(Number(headers["content-length"] ?? 0) / MIB);
  if (sizeMb === 0) return;
  const { diskMb } = (await host.dispatcher.dispatch(principal, "sandbox.info", {}, { sandbox, user })).limits;
  if (sizeMb <= diskMb) return;
  throw new FumehoodError(
    "too_large",
    `The file has ${sizeMb} MB, and the sandbox's files are limited to ${diskMb} MB.`,
    {
      hint: "Raise limits.diskMb.",
    },
  );
}

/** Resolves when the client can take more, or has gone. */
function send(response: ServerResponse, type: string, piece: string | Buffer): Promise<void> | undefined {
  if (!response.headersSent) response.writeHead(200, { "content-type": type, "x-accel-buffering": "no" });
  if (response.write(piece) || response.destroyed) return undefined;
  return new Promise((resolve) => {
    const go = (): void => resolve(void response.off("drain", go).off("close", go));
    response.on("drain", go).on("close", go);
  });
}

function json(response: ServerResponse): Form {
  return {
    succeed: (output) =>
      response.setHeader("content-type", "application/json; charset=utf-8").end(`${JSON.stringify(output)}\n`),
    failMidway: () => response.destroy(),
  };
}

/** A failure midway cuts the connection, so that no client takes a part for the whole. */
function bytes(response: ServerResponse): Form {
  const sink = (piece: string | Buffer): unknown => send(response, "application/octet-stream", piece);
  return {
    sink,
    succeed() {
      sink("");
      response.end();
    },
    failMidway: () => response.destroy(),
  };
}

/** A line for each piece of output, then one for the result. Blank ones keep proxies from dropping a silent command. */
function lines(response: ServerResponse, heartbeatMs: number): Form {
  const decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
  const line = (value?: object): unknown => send(response, NDJSON, `${value ? JSON.stringify(value) : ""}\n`);
  const heartbeat = setInterval(() => response.writableEnded || response.writableNeedDrain || line(), heartbeatMs);
  response.on("close", () => clearInterval(heartbeat));
  const finish = (value: object): void => {
    line(value);
    response.end();
  };
  return {
    sink(piece, side) {
      const stream = side ? "stderr" : "stdout";
      return line({ stream, text: decoders[stream].write(piece) });
    },
    succeed: (result) => finish({ result }),
    failMidway: (error) => finish({ error }),
  };
}
