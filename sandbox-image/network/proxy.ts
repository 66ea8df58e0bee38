import { createServer, type Socket } from "node:net";
import { BOUNDS } from "../../gateway/protocol/bounds.js";
import type { Channel } from "../../gateway/protocol/channel.js";
import { PROXY_CALL, PROXY_PORT } from "../../gateway/protocol/network.js";

/** Carries each connection to the proxy's port out to the gateway, which does all the deciding. */
export function offerProxy(currentChannel: () => Channel | undefined): void {
  const waiting: Socket[] = [];
  let open = 0;

  async function carryNext(): Promise<void> {
    if (open >= BOUNDS.connections || waiting.length === 0) return;
    open++;
    await carry(waiting.shift() as Socket, currentChannel());
    open--;
    void carryNext();
  }

  createServer({ allowHalfOpen: true, noDelay: true, pauseOnConnect: true }, (socket) => {
    waiting.push(socket.on("error", () => {}));
    void carryNext();
  })
    .on("error", () => {})
    .listen(PROXY_PORT, "127.0.0.1");
}

async function carry(socket: Socket, channel: Channel | undefined): Promise<void> {
  const closed = new AbortController();
  socket.on("close", () => closed.abort("closed"));
  const options = {
    body: socket.iterator({ destroyOnReturn: false }),
    sink: (bytes: Buffer) => new Promise((written) => socket.write(bytes, written)),
    signal: closed.signal,
  };
  const reply = await channel?.call(PROXY_CALL, {}, options).catch(() => undefined);
  // A reset, so that an answer which was cut short cannot pass for a whole one.
  if (reply?.output) socket.end().resume();
  else if (!socket.destroyed) socket.resetAndDestroy();
}
