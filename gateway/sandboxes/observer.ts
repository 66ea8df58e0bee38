import type { DispatchOptions, OperationName } from "../protocol/operations.js";
import type { SandboxRow } from "../storage/sandbox-table.js";
import { endingOf, failureOf } from "./audit.js";
import type { Principal } from "./principal.js";

export interface EndedCall {
  principal: Principal;
  name: OperationName;
  options: DispatchOptions;
  outcome: string;
  error?: unknown;
  durationMs: number;
}

/** Hears how calls end, and of what goes wrong with no call to report it. */
export interface Observer {
  call(ended: EndedCall): void;
  containerLost(sandbox: SandboxRow, why: string): void;
  backgroundFailure(error: unknown): void;
}

/** Makes the call, and tells the observer how it ends. */
export function observe<T>(
  observer: Observer,
  call: Pick<EndedCall, "principal" | "name" | "options">,
  start: () => Promise<T>,
): Promise<T> {
  const startedAt = performance.now();
  const report = (outcome: string, error?: unknown): void =>
    observer.call({ ...call, outcome, error, durationMs: performance.now() - startedAt });
  const result = start();
  result.then(
    (output) => report(call.name === "exec" ? endingOf(output).outcome : "ok"),
    (error) => report(failureOf(error, call.options.signal).outcome, error),
  );
  return result;
}
