import type { WebSocket } from "ws";
import { BOUNDS } from "../protocol/bounds.js";
import type { Channel, IncomingCall } from "../protocol/channel.js";
import { socketChannel } from "../protocol/socket-channel.js";
import type { Principal } from "../sandboxes/principal.js";
import { restarting } from "./calls.js";
import { ChannelCalls } from "./channel-calls.js";
import type { Gateway } from "./gateway.js";

/** One ws. Beside the public operations it has two of its own: `cancel` for a command, and `close` for the session. */
export class ClientConnection {
  readonly channel: Channel;
  private readonly calls: ChannelCalls;

  constructor(
    readonly socket: WebSocket,
    readonly principal: Principal,
    private readonly gateway: Gateway,
  ) {
    this.calls = new ChannelCalls(gateway.calls);
    this.channel = socketChannel(socket, {
      initiator: false,
      maxMessageBytes: BOUNDS.inputBytes,
      heartbeatMs: gateway.settings.heartbeatMs,
      handle: (operation, input, incoming) => this.handle(operation, input, incoming),
    });
  }

  private handle(operation: string, input: unknown, incoming: IncomingCall): unknown {
    if (operation === "cancel") return this.calls.find(input)?.cancel();
    return operation === "close" ? this.endSession() : this.calls.start(this.principal, operation, input, incoming);
  }

  private async endSession(): Promise<void> {
    const { host, calls } = this.gateway;
    if (calls.draining) throw restarting();
    const running = [...this.calls.running.values()];
    for (const call of running) call.cancel();
    const { tenant, session } = this.principal;
    const rows = await host.registry.services.table.list({ tenant, session });
    const destroyed = rows.map(({ id, owner }) =>
      host.dispatcher.dispatch(this.principal, "sandbox.destroy", {}, { sandbox: id, user: owner || undefined }),
    );
    await Promise.allSettled([...destroyed, ...running.map(({ result }) => result)]);
  }
}
