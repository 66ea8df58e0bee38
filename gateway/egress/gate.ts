import { FumehoodError } from "../protocol/errors.js";
import type { Target } from "../protocol/hosts.js";
import type { Route } from "./outbound.js";
import type { Secret } from "./secret-headers.js";

/** What one connection from a box asks of its sandbox, which decides, and keeps the record. */
export interface Gate {
  /** Fires when the connection must end. */
  signal: AbortSignal;
  /** Throws unless the sandbox may reach the target now. */
  admit(target: Target, traffic: "tunnel" | "plain"): Promise<Route>;
  /** Those that belong to this target, and no others. */
  secretsFor(target: Target): Promise<Secret[]>;
  noteSecretsUsed(target: Target, request: { names: string[]; method?: string; path?: string }): Promise<void>;
  noteFailure(target: Target, error: FumehoodError): Promise<void>;
}

export async function noting(target: Target, gate: Gate, work: () => Promise<void>): Promise<void> {
  await work().catch(async (error) => {
    if (FumehoodError.isInstance(error) && !gate.signal.aborted) await gate.noteFailure(target, error);
    throw error;
  });
}
