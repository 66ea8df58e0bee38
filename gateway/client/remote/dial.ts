import type { IncomingMessage } from "node:http";
import { WebSocket } from "ws";
import { FumehoodError, sentence } from "../../protocol/errors.js";
import { serializedError } from "../../protocol/schemas.js";
import { SOCKET_OPTIONS, SOCKET_PATH, SUBPROTOCOL } from "../../protocol/socket-channel.js";

const HANDSHAKE_MS = 10_000;
const MAX_REFUSAL_CHARS = 30_000;

export interface Address {
  url: string;
  token: string;
  ca?: string | Buffer;
}

/** Opens one ws to the gateway. `onOpen` runs before any message can be missed. */
export function dial(
  { url, token, ca }: Address,
  session: string,
  signal: AbortSignal,
  onOpen: (socket: WebSocket) => void,
): Promise<void> {
  const target = new URL(url);
  const { origin } = target;
  target.pathname = target.pathname.replace(/\/$/, "") + SOCKET_PATH;
  target.search = `session=${session}`;
  const headers = { authorization: `Bearer ${token}` };
  const socket = new WebSocket(target, SUBPROTOCOL, { ...SOCKET_OPTIONS, headers, ca, handshakeTimeout: HANDSHAKE_MS });
  const giveUp = (): void => socket.terminate();
  signal.addEventListener("abort", giveUp);

  return new Promise<void>((resolve, reject) => {
    socket
      .on("open", () => resolve(onOpen(socket)))
      .on("error", (cause: NodeJS.ErrnoException) => {
        const reason = `The gateway at ${origin} cannot be reached: ${sentence(cause.message || cause.code)}`;
        const hint = /CERT|VERIFY/.test(cause.code ?? "") ? "Trust its CA with ca or NODE_EXTRA_CA_CERTS." : undefined;
        reject(new FumehoodError("gateway_unavailable", reason, { hint, cause }));
      })
      .on("unexpected-response", async (_, response) => {
        reject(await refusalIn(response, origin));
        giveUp();
      });
  }).finally(() => signal.removeEventListener("abort", giveUp));
}

/** It may come from a proxy, or from something that is no gateway at all. */
async function refusalIn(response: IncomingMessage, origin: string): Promise<FumehoodError> {
  try {
    let text = "";
    for await (const piece of response.setEncoding("utf8")) {
      text += piece;
      if (text.length > MAX_REFUSAL_CHARS) break;
    }
    return FumehoodError.revive(serializedError.parse(JSON.parse(text).error));
  } catch {
    return new FumehoodError(
      "gateway_unavailable",
      `${origin} answered a WebSocket with HTTP ${response.statusCode}.`,
      {
        hint: "Check the gateway's address, and that any proxy in front of it passes WebSockets on.",
      },
    );
  }
}
