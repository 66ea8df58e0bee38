import type { IncomingCall } from "../protocol/channel.js";
import { FumehoodError, isDisconnect } from "../protocol/errors.js";
import { type OperationName, operations } from "../protocol/operations.js";
import { parseInput } from "../protocol/schemas.js";
import { envelope } from "../protocol/socket-channel.js";
import type { Principal } from "../sandboxes/principal.js";
import type { Calls, RunningCall } from "./calls.js";

const numbered = envelope.pick({ call: true });

/** The calls on one channel, from a client or from another gateway. */
export class ChannelCalls {
  readonly running = new Map<number, RunningCall>();

  constructor(private readonly calls: Calls) {}

  /** The one that a `cancel` names. */
  find(input: unknown): RunningCall | undefined {
    return this.running.get(parseInput(numbered, input, "cancel").call);
  }

  start(principal: Principal, name: string, given: unknown, incoming: IncomingCall, hops = 0): Promise<unknown> {
    if (typeof name !== "string" || !Object.hasOwn(operations, name)) {
      throw new FumehoodError("not_found", "The gateway does not know that operation.", {
        hint: "Upgrade the gateway.",
      });
    }
    const { input, call: number, hasBody, hasSink, ...options } = parseInput(envelope, given, "call");
    const { data, duplex } = operations[name as OperationName] as { data?: true; duplex?: true };
    const call = this.calls.start(principal, name as OperationName, input, {
      ...options,
      hops,
      body: hasBody ? incoming.body : undefined,
      // Data that nobody takes would be held against the box.
      sink: hasSink || data || duplex ? incoming.send : undefined,
    });
    const { signal } = incoming;
    signal.addEventListener("abort", () => (isDisconnect(signal.reason) ? call.disconnect() : call.cancel()));
    this.running.set(number, call);
    return call.result.finally(() => this.running.delete(number));
  }
}
