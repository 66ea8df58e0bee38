import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import type { IncomingCall } from "../gateway/protocol/channel.js";
import { FumehoodError } from "../gateway/protocol/errors.js";
import type { Output, Parsed } from "../gateway/protocol/operations.js";

/** Carries one TCP connection to a server in the box. It ends when the server closes its side. */
export async function connectPort(
  { port }: Parsed<"port.connect">,
  call: IncomingCall,
): Promise<Output<"port.connect">> {
  const dial = async (host: string): Promise<Socket> => {
    const socket = connect({ host, port, noDelay: true, signal: call.signal });
    await once(socket, "connect");
    return socket;
  };
  // A server on "localhost" may have picked either.
  const socket = await dial("127.0.0.1")
    .catch(() => dial("::1"))
    .catch(() => {
      throw new FumehoodError("port_closed", `Nothing in the sandbox listens on port ${port}.`);
    });
  // A server may answer and close without reading all that it was sent.
  pipeline(call.body, socket).catch(() => {});
  for await (const bytes of socket) await call.send(bytes);
  return {};
}
