import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { FumehoodError, sentence } from "../protocol/errors.js";
import { boxOperations } from "../protocol/operations/box.js";
import type { Dispatch } from "../protocol/operations.js";
import { parseInput } from "../protocol/schemas.js";

export interface ForwardOptions {
  /** By default any free one. */
  localPort?: number;
  /** By default loopback. Whoever can reach it can reach the server in the box, with no token. */
  localHost?: string;
  /** Told why a connection failed. The program that made it sees only a reset. */
  onError?: (error: FumehoodError) => void;
}

export interface PortForward extends AsyncDisposable {
  host: string;
  port: number;
  /** For a web server. */
  url: string;
  close(): Promise<void>;
}

export async function forward(
  dispatch: Dispatch,
  port: number,
  { localPort = 0, localHost: host = "127.0.0.1", onError }: ForwardOptions,
  hoodClosed: AbortSignal,
): Promise<PortForward> {
  const input = parseInput(boxOperations["port.connect"].input, { port }, "input for forward");
  await dispatch("sandbox.info", {});
  const sockets = new Set<Socket>();

  const server = createServer({ allowHalfOpen: true, noDelay: true }, async (socket) => {
    const gone = new AbortController();
    sockets.add(socket);
    socket.on("error", () => {});
    socket.on("close", () => {
      sockets.delete(socket);
      gone.abort();
    });
    try {
      await dispatch("port.connect", input, {
        body: socket.iterator({ destroyOnReturn: false }),
        sink: (bytes) => new Promise((written) => socket.write(bytes, written)),
        signal: gone.signal,
      });
      // Closing with input unread would reset the connection, and could lose the end of the answer.
      socket.on("data", () => {}).end();
    } catch (error) {
      if (socket.destroyed) return;
      socket.resetAndDestroy();
      onError?.(FumehoodError.from(error));
    }
  });
  try {
    await once(server.listen(localPort, host), "listening");
  } catch (cause) {
    const reason = `Could not listen on port ${localPort}: ${sentence(cause)}`;
    throw new FumehoodError("invalid_input", reason, { hint: "Choose another local port.", cause });
  }

  const close = (): Promise<void> => {
    hoodClosed.removeEventListener("abort", close);
    for (const socket of sockets) socket.destroy();
    return new Promise((closed) => server.close(() => closed()));
  };
  hoodClosed.addEventListener("abort", close);
  const local = (server.address() as AddressInfo).port;
  const url = `http://${host.includes(":") ? `[${host}]` : host}:${local}`;
  return { host, port: local, url, close, [Symbol.asyncDispose]: close };
}
