import type { Dispatch, DispatchOptions } from "../protocol/operations.js";
import type { Principal } from "../sandboxes/principal.js";
import type { Calls } from "./calls.js";

/** A client's dispatch, for code in the gateway that calls on its behalf. Its quotas, the log and a drain all apply. */
export function dispatchAs(calls: Calls, principal: Principal, address: DispatchOptions): Dispatch {
  return async (name, input, options = {}) => {
    const { signal } = options;
    signal?.throwIfAborted();
    const call = calls.start(principal, name, input, { ...options, ...address });
    const cancel = (): void => call.cancel();
    signal?.addEventListener("abort", cancel);
    return call.result.finally(() => signal?.removeEventListener("abort", cancel)) as never;
  };
}
