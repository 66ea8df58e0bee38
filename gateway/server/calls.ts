import { FumehoodError } from "../protocol/errors.js";
import type { Operation } from "../protocol/operations/operation.js";
import { type DispatchOptions, type OperationName, operations } from "../protocol/operations.js";
import type { Dispatcher } from "../sandboxes/dispatch.js";
import { observe } from "../sandboxes/observer.js";
import type { Principal } from "../sandboxes/principal.js";
import type { Monitor } from "./monitor.js";
import type { Throttle } from "./throttle.js";

export interface RunningCall {
  principal: Principal;
  result: Promise<unknown>;
  /** Kills a command. */
  cancel(reason?: unknown): void;
  /** Its caller has gone, and may be back: a command goes on running, and any other change is finished. */
  disconnect(): void;
}

/** These may take any time, and their callers can pick them up again. */
const ENDLESS = /^(process\.(logs|wait)|port\.connect)$/;

export function restarting(): FumehoodError {
  return new FumehoodError("gateway_unavailable", "The gateway is shutting down.", {
    hint: "Repeat the call once it is back. With the same idempotency key it will not run twice.",
  });
}

/** The calls that clients have in flight, whichever way they came in. */
export class Calls {
  draining = false;
  /** With whether a drain need not wait for it. */
  private readonly running = new Map<RunningCall, boolean>();

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly throttle: Throttle,
    private readonly monitor: Monitor,
  ) {}

  get inFlight(): RunningCall[] {
    return [...this.running.keys()];
  }

  start(principal: Principal, name: OperationName, input: unknown, given: DispatchOptions): RunningCall {
    const { changes, duplex }: Operation = operations[name];
    const controller = new AbortController();
    const options = { ...given, signal: controller.signal };
    const call: RunningCall = {
      principal,
      result: observe(this.monitor, { principal, name, options }, () =>
        this.admit(principal, options, () => this.dispatcher.dispatch(principal, name, input as never, options)),
      ),
      cancel: (reason) => controller.abort(reason),
      disconnect() {
        if (changes && !duplex && name !== "exec") return;
        controller.abort(new FumehoodError("gateway_unavailable", "The connection to the gateway was cut."));
      },
    };
    this.running.set(call, ENDLESS.test(name) || (name === "exec" && options.key !== undefined));
    const forget = (): boolean => this.running.delete(call);
    call.result.then(forget, forget);
    return call;
  }

  /** Refuses new calls, lets go of those that can be picked up again, and gives the rest time to finish. */
  async drain(timeoutMs: number): Promise<void> {
    this.draining = true;
    const letGo = (all: boolean): void => {
      for (const [call, canResume] of this.running) if (all || canResume) call.cancel(restarting());
    };
    letGo(false);
    const deadline = setTimeout(letGo, timeoutMs, true);
    await Promise.allSettled(this.inFlight.map(({ result }) => result));
    clearTimeout(deadline);
  }

  private async admit(
    principal: Principal,
    { hops }: DispatchOptions,
    dispatch: () => Promise<unknown>,
  ): Promise<unknown> {
    if (this.draining) throw restarting();
    // The gateway that took it from the client has counted it.
    if (hops) return dispatch();
    const leave = this.throttle.enter(principal.tenant, "calls");
    return dispatch().finally(leave);
  }
}
