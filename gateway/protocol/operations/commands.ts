import * as z from "zod";
import { BOUNDS } from "../bounds.js";
import * as s from "../schemas.js";
import { nothing, type Operation } from "./operation.js";

export const command = z.strictObject({
  command: s.text(BOUNDS.commandChars),
  cwd: s.path.optional(),
  env: s.environment.optional(),
  timeoutMs: z.number().positive().max(BOUNDS.timeoutMs).optional(),
  /** Send stderr to stdout, which keeps the order between them. */
  mergeOutput: z.boolean().optional(),
});

export const spawn = command.extend({
  command: s.text(BOUNDS.processCommandChars),
  /** If false, the process reads end of input at once. */
  stdin: z.boolean().default(true),
  /** Gives it a pseudo-terminal of this size. */
  terminal: s.terminalSize.optional(),
});

/** It names a file in the box. */
export const processId = z.strictObject({ id: z.string().regex(/^[0-9a-f]{12}$/, "Must be the id of a process") });
const SIGNALS = ["TERM", "KILL", "INT", "HUP", "QUIT", "USR1", "USR2", "STOP", "CONT", "WINCH"] as const;

/** What the gateway passes to the executor, once it has found the process in its own records. */
export const processOperations = {
  "process.logs": {
    summary: "Read a page of a process's output from a byte offset, waiting up to waitMs for some.",
    input: processId.extend({
      offset: s.count.default(0),
      waitMs: s.count.max(30_000).default(0),
      encoding: z.enum(["utf8", "base64"]).default("utf8"),
    }),
    output: z.object({
      data: z.string().max(2 * BOUNDS.logPageBytes),
      /** Where the data starts. It is past the offset that was asked for if that part is no longer kept. */
      offset: s.count,
      next: s.count,
      /** How much the process has written so far. */
      size: s.count,
      /** Whether it will write no more. */
      ended: z.boolean(),
    }),
  },
  "process.write": {
    summary: "Send the body to a process's stdin, and then close that if end is set.",
    input: processId.extend({ end: z.boolean().default(false) }),
    output: nothing,
    changes: true,
    unaudited: true,
    body: "required",
  },
  "process.signal": {
    summary: "Send a signal to a process and its process group. SIGKILL ends all that it started.",
    input: processId.extend({ signal: z.enum(SIGNALS.map((name) => `SIG${name}` as const)).default("SIGTERM") }),
    output: nothing,
    changes: true,
  },
  "process.resize": {
    summary: "Change the size of a process's terminal.",
    input: processId.extend(s.terminalSize.shape),
    output: nothing,
    method: "POST",
  },
} as const satisfies Record<string, Operation>;

export const commandOperations = {
  exec: {
    summary: "Run a command in a fresh bash. The body is its stdin, and its live output is the call's data.",
    input: command,
    output: s.execResult,
    changes: true,
    body: "optional",
  },
  "process.spawn": {
    summary: "Start a command that outlives the call. It has no timeout unless one is given.",
    input: spawn,
    output: s.processInfo,
    changes: true,
  },
  "process.list": {
    summary: "List the spawned processes, running and ended.",
    input: nothing,
    output: z.object({ processes: z.array(s.processInfo) }),
  },
  "process.wait": { summary: "Wait for a process to end.", input: processId, output: s.execResult },
  ...processOperations,
} as const satisfies Record<string, Operation>;
