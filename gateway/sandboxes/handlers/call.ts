import type { DispatchOptions, OperationName, Output, operations, Parsed } from "../../protocol/operations.js";
import type { Attempt } from "../journal.js";
import type { LiveSandbox } from "../live-sandbox.js";
import type { Principal } from "../principal.js";
import type { Registry } from "../registry.js";

export interface GlobalCall extends Omit<DispatchOptions, "sandbox"> {
  /** As its token has it, even if it acts for a user. */
  caller: Principal;
  principal: Principal;
  registry: Registry;
}

export interface SandboxCall extends GlobalCall {
  sandbox: LiveSandbox;
  /** The same for every repeat of a keyed call. */
  id: string;
  /** Runs a change through the journal, if it has a key, and the audit trail, which knows it as `job`. */
  record<T>(run: (attempt: Attempt) => Promise<T>, job?: string): Promise<T>;
}

export type Handlers<Names extends OperationName = OperationName> = {
  [Name in Names]: (
    input: Parsed<Name>,
    call: (typeof operations)[Name] extends { global: true } ? GlobalCall : SandboxCall,
  ) => Promise<Output<Name>>;
};
