import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { BOUNDS } from "../protocol/bounds.js";
import { FumehoodError } from "../protocol/errors.js";

/** Real clients wait for each answer, or send a few requests ahead. */
const MAX_PIPELINED = 32;

/** Node's HTTP server on one stream. It listens on no port, and answers requests one at a time. */
export function serveHttp(
  socket: Duplex,
  answer: (request: IncomingMessage, response: ServerResponse) => Promise<void>,
): Server {
  let last = Promise.resolve();
  let waiting = 0;
  let idle: NodeJS.Timeout | undefined;
  const server = createServer({ maxHeaderSize: BOUNDS.headerBytes, requireHostHeader: false }, (request, response) => {
    if (++waiting > MAX_PIPELINED) socket.destroy();
    last = last
      .then(() => (socket.writable ? answer(request, response) : undefined))
      .catch((error) => void (response.headersSent ? socket.destroy() : refuse(socket, error)))
      .finally(() => {
        // Node does this only for real sockets. A client's idle connections would hold up those that wait.
        if (--waiting === 0) idle = setTimeout(() => socket.end(), server.keepAliveTimeout + 1000).unref();
      });
  });
  for (const event of ["request", "connect"]) server.on(event, () => clearTimeout(idle));
  // Otherwise a client that has said all that it has to say would get no answer.
  Object.assign(server, { httpAllowHalfOpen: true }).emit("connection", socket);
  return server;
}

/** Most clients show only the status line of a proxy's refusal, so the reason is there too. */
export function refuse(socket: Duplex, error: unknown): void {
  // Another library's message could quote a header, secret and all.
  const { status, message } = FumehoodError.isInstance(error)
    ? error
    : new FumehoodError("host_unreachable", "The request could not be passed on.");
  const text = `Fumehood: ${message.replace(/[^ -~]/g, "?")}\n`;
  const headers = `content-type: text/plain\r\ncontent-length: ${text.length}\r\nconnection: close`;
  socket.end(`HTTP/1.1 ${status} ${text.trim()}\r\n${headers}\r\n\r\n${text}`);
}
