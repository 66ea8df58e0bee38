import type * as z from "zod";
import type { CallOptions } from "./channel.js";
import { boxOperations } from "./operations/box.js";
import { commandOperations } from "./operations/commands.js";
import type { executorOperations } from "./operations/executor.js";
import { memoryOperations } from "./operations/memory.js";
import type { Operation } from "./operations/operation.js";
import { sandboxOperations } from "./operations/sandboxes.js";
import { secretOperations } from "./operations/secrets.js";
import { snapshotOperations } from "./operations/snapshots.js";
import { statsOperations } from "./operations/stats.js";
import { tokenOperations, upkeepOperations } from "./operations/upkeep.js";

/** The public table. */
export const operations = {
  ...sandboxOperations,
  ...commandOperations,
  ...boxOperations,
  ...snapshotOperations,
  ...memoryOperations,
  ...secretOperations,
  ...statsOperations,
  ...upkeepOperations,
  ...tokenOperations,
} as const satisfies Record<string, Operation>;

export type BoxOperationName = keyof typeof boxOperations;
export type ExecutorOperationName = keyof typeof executorOperations;
export type OperationName = keyof typeof operations;

type Table = typeof operations & typeof executorOperations;
/** As a caller writes it. */
export type Input<Name extends keyof Table> = z.input<Table[Name]["input"]>;
/** As a handler gets it, with the defaults filled in. */
export type Parsed<Name extends keyof Table> = z.output<Table[Name]["input"]>;
export type Output<Name extends keyof Table> = z.output<Table[Name]["output"]>;

export interface DispatchOptions extends CallOptions {
  /** The id or name of the sandbox to act on. */
  sandbox?: string;
  /** The user to act for, which only a caller who is no user may choose. */
  user?: string;
  /** A repeated call with the same key gets the first one's outcome, and does not run again. */
  key?: string;
  /** The key serves only to survive a cut connection, so the outcome need not be kept for long. */
  transient?: boolean;
  /** How many gateways have passed it on. */
  hops?: number;
  /** For a call that is repeated after a cut: how much data the caller has, and where its body now starts. */
  resume?: { offset: number; inputOffset: number };
}

/** The one way in for every interface, already bound to the caller's identity. */
export type Dispatch = <Name extends OperationName>(
  operation: Name,
  input: Input<Name>,
  options?: DispatchOptions,
) => Promise<Output<Name>>;
