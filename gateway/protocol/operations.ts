import { z } from "zod";
import { BOUNDS } from "./bounds.js";
import type { CallOptions } from "./channel.js";
import * as s from "./schemas.js";

export interface Operation {
  summary: string;
  input: z.ZodObject;
  output: z.ZodType;
  /** It changes something, so that a call with a key goes into the journal. */
  changes?: true;
}

const nothing = z.object({});
const atPath = z.strictObject({ path: s.path });
const results = <Item extends z.ZodType>(item: Item) => s.list(item, BOUNDS.results);
// A bad path fails only its own file.
const files = s.list(z.object({ path: z.string(), size: s.count }), BOUNDS.treeEntries);

/** What the executor does for anyone who may use the sandbox. The gateway passes these through. */
export const boxOperations = {
  "files.read": {
    summary: "Send a file's bytes.",
    input: atPath.extend({ maxBytes: s.count.optional() }),
    output: s.fileInfo,
  },
  "files.readLines": {
    summary: "Read a range of a text file's lines.",
    input: atPath.extend({ offset: s.count.default(0), limit: s.count.default(500) }),
    output: z.object({
      text: z.string().max(2 * BOUNDS.linesReplyBytes),
      lines: s.count,
      /** Whether lines follow those returned. */
      more: z.boolean(),
      /** Absent if the file is too large to count. */
      totalLines: s.count.optional(),
    }),
  },
  "files.write": {
    summary: "Replace or create a file with the body, making its parent folders.",
    input: atPath,
    output: nothing,
    changes: true,
  },
  "files.writeMany": {
    summary: "Write many files, whose contents follow one another in the body.",
    input: z.strictObject({ files }),
    output: z.object({ failures: s.list(z.object({ index: s.count, error: s.serializedError }), BOUNDS.results) }),
    changes: true,
  },
  "files.edit": {
    summary: "Replace literal text in a file.",
    input: atPath.extend({
      oldText: z.string().max(BOUNDS.editBytes),
      newText: z.string().max(BOUNDS.editBytes),
      replaceAll: z.boolean().default(false),
    }),
    output: z.object({ occurrences: s.count }),
    changes: true,
  },
  "files.remove": {
    summary: "Remove a file, or a folder with all that it holds.",
    input: atPath,
    output: nothing,
    changes: true,
  },
  "files.stat": { summary: "Describe a file or folder.", input: atPath, output: s.fileInfo },
  "files.list": { summary: "List a folder.", input: atPath, output: z.object({ entries: results(s.fileInfo) }) },
  "files.glob": {
    summary: "Find files and folders whose path, relative to a folder, matches a pattern.",
    input: z.strictObject({ pattern: s.path, path: s.path.default(".") }),
    /** A folder's path ends with a slash. */
    output: z.object({ paths: results(z.string()), truncated: z.boolean() }),
  },
  "files.grep": {
    summary: "Find the lines that contain literal text.",
    input: z.strictObject({
      pattern: s.text(10_000).regex(/^[^\n]*$/, "Must be one line"),
      path: s.path.default("."),
      glob: s.path.optional(),
      ignoreCase: z.boolean().default(false),
      maxCount: s.count.default(BOUNDS.results),
    }),
    output: z.object({
      matches: results(z.object({ path: z.string(), line: s.count, text: z.string() })),
      truncated: z.boolean(),
    }),
  },
  "tree.manifest": {
    summary: "Send the workspace's manifest, one JSON entry on each line.",
    input: z.strictObject({ git: z.boolean(), only: s.list(s.path, 2 * BOUNDS.treeEntries).optional() }),
    output: nothing,
  },
  "tree.contents": {
    summary: "Send the contents of workspace files, one after another.",
    input: z.strictObject({ files }),
    output: nothing,
  },
  "tree.apply": {
    summary: "Change the workspace's tree, with the files' contents in the body.",
    input: s.treeChanges,
    output: z.object({ skipped: s.list(s.skipped, BOUNDS.treeEntries) }),
    changes: true,
  },
} as const satisfies Record<string, Operation>;

const command = z.strictObject({
  command: s.text(BOUNDS.commandChars),
  cwd: s.path.optional(),
  env: s.environment.optional(),
  timeoutMs: z.number().positive().max(BOUNDS.timeoutMs).optional(),
  /** Send stderr to stdout, which keeps the order between them. */
  mergeOutput: z.boolean().optional(),
});
const job = z.strictObject({ id: z.string() });
/** Finished jobs whose results the gateway has, and which the executor may forget. */
const acknowledge = z.array(z.string());

/** The executor's whole table. Only the gateway calls the entries added here. */
export const executorOperations = {
  ...boxOperations,
  "job.start": {
    summary: "Start a command, or join it if the id is known, and follow it to its result.",
    input: command.extend({ ...job.shape, timeoutMs: z.number(), stdin: z.boolean(), live: z.boolean(), acknowledge }),
    output: s.execResult,
  },
  "job.follow": {
    summary: "Send a job's live output from a byte offset, if one is given, and then its result.",
    input: job.extend({ offset: s.count.optional() }),
    output: s.execResult,
  },
  "job.signal": { summary: "Cancel a job, killing all that it started.", input: job, output: nothing },
  ping: { summary: "Keep the executor alive.", input: z.strictObject({ acknowledge }), output: nothing },
  status: {
    summary: "Say what stopping the container would cost.",
    input: nothing,
    output: z.object({
      runningJobs: s.count,
      finishedJobs: s.list(z.string().max(100), 1000),
      hasProcessesOrTmpFiles: z.boolean(),
    }),
  },
} as const satisfies Record<string, Operation>;

const origin = z.strictObject({ origin: s.text(8192) });
const manifest = s.list(s.treeEntry, BOUNDS.treeEntries);

/** The public table. Every operation but `sandbox.open` acts on the sandbox that the call names. */
export const operations = {
  ...boxOperations,
  exec: {
    summary: "Run a command in a fresh bash. The body is its stdin, and its live output is the call's data.",
    input: command,
    output: s.execResult,
    changes: true,
  },
  "sandbox.open": {
    summary: "Get the sandbox of this name, or create one.",
    input: s.sandboxOptions.extend({ name: s.text(1024).min(1).optional() }),
    output: s.sandboxInfo,
  },
  "sandbox.info": { summary: "Describe the sandbox.", input: nothing, output: s.sandboxInfo },
  "sandbox.markPrepared": { summary: "Record that the sandbox's set-up succeeded.", input: nothing, output: nothing },
  "sandbox.destroy": { summary: "Remove the sandbox's container and files.", input: nothing, output: nothing },
  "baseline.get": {
    summary: "Get the manifest on which the workspace and a client's folder last agreed.",
    input: origin,
    output: z.object({ entries: manifest.nullable() }),
  },
  "baseline.set": {
    summary: "Record the manifest on which the workspace and a client's folder agree.",
    input: origin.extend({ entries: manifest }),
    output: nothing,
  },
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
  /** The id of the sandbox to act on. */
  sandbox?: string;
  /** A repeated call with the same key gets the first one's outcome, and does not run again. */
  key?: string;
}

/** The one way in for every interface, already bound to the caller's identity. */
export type Dispatch = <Name extends OperationName>(
  operation: Name,
  input: Input<Name>,
  options?: DispatchOptions,
) => Promise<Output<Name>>;

/** What the gateway tells an executor when it starts it. */
export interface ExecutorSettings {
  sandboxId: string;
  limits: s.Limits;
  minFreeDiskMb: number;
  /** The executor exits after this long without a word from a gateway. */
  orphanTimeoutMs: number;
}
