import type { WebSocket } from "ws";
import { BOUNDS } from "../protocol/bounds.js";
import type { Channel, IncomingCall } from "../protocol/channel.js";
import { FumehoodError, isDisconnect } from "../protocol/errors.js";
import { type OperationName, operations } from "../protocol/operations.js";
import { parseInput } from "../protocol/schemas.js";
import { envelope, socketChannel } from "../protocol/socket-channel.js";
import type { Principal } from "../sandboxes/principal.js";
import { type RunningCall, restarting } from "./calls.js";
import type { Gateway } from "./gateway.js";

const cancellation = envelope.pick({ call: true });

/** One ws. Beside the public operations it has two of its own: `cancel` for a command, and `close` for the session. */
export class ClientConnection {
  readonly channel: Channel;
  private readonly running = new Map<number, RunningCall>();

  constructor(
    readonly socket: WebSocket,
    readonly principal: Principal,
    private readonly gateway: Gateway,
  ) {
    this.channel = socketChannel(socket, {
      initiator: false,
      maxMessageBytes: BOUNDS.inputBytes,
      heartbeatMs: gateway.settings.heartbeatMs,
      handle: (operation, input, incoming) => this.handle(operation, input, incoming),
    });
  }

  private handle(operation: string, input: unknown, incoming: IncomingCall): unknown {
    if (operation === "cancel") return this.running.get(parseInput(cancellation, input, "cancel").call)?.cancel();
    if (operation === "close") return this.endSession();
    if (typeof operation === "string" && Object.hasOwn(operations, operation)) {
      return this.dispatch(operation as OperationName, input, incoming);
    }
    throw new FumehoodError("not_found", "The gateway does not know that operation.", { hint: "Upgrade the gateway." });
  }

  private dispatch(name: OperationName, given: unknown, incoming: IncomingCall): Promise<unknown> {
    const { input, call: number, hasBody, hasSink, ...options } = parseInput(envelope, given, "call");
    const { data, duplex } = operations[name] as { data?: true; duplex?: true };
    const call = this.gateway.calls.start(this.principal, name, input, {
      ...options,
      body: hasBody ? incoming.body : undefined,
      // Data that nobody takes would be held against the box.
      sink: hasSink || data || duplex ? incoming.send : undefined,
    });
    const { signal } = incoming;
    signal.addEventListener("abort", () => (isDisconnect(signal.reason) ? call.disconnect() : call.cancel()));
    this.running.set(number, call);
    return call.result.finally(() => this.running.delete(number));
  }

  private async endSession(): Promise<void> {
    const { host, calls } = this.gateway;
    if (calls.draining) throw restarting();
    const running = [...this.running.values()];
    for (const call of running) call.cancel();
    const { tenant, session } = this.principal;
    const rows = await host.registry.services.table.list({ tenant, session });
    const destroyed = rows.map(({ id, owner }) =>
      host.dispatcher.dispatch(this.principal, "sandbox.destroy", {}, { sandbox: id, user: owner || undefined }),
    );
    await Promise.allSettled([...destroyed, ...running.map(({ result }) => result)]);
  }
}
