import { posix } from "node:path";
import * as z from "zod";
import { BOUNDS } from "./bounds.js";
import { ERRORS, type ErrorCode, FumehoodError } from "./errors.js";
import { parsePattern } from "./hosts.js";
import { HOME, isWithin, SKILLS, TMP, TOOLS } from "./paths.js";
import { ROOTS } from "./tree/roots.js";

export const count = z.int().nonnegative();

/** Text that goes to the operating system, which would cut it short at a NUL. */
export const text = (maxChars: number): z.ZodString =>
  z
    .string()
    .max(maxChars)
    .refine((value) => !value.includes("\0"), "Must not contain a NUL character");

export const path = text(4096).min(1);

/** Checks the length first: otherwise each of a million bad items would cost an issue object. */
export const list = <Item extends z.ZodType>(item: Item, max: number): z.ZodType<z.output<Item>[], z.input<Item>[]> =>
  z.preprocess((value: z.input<Item>[], context) => {
    if (value?.length > max) context.addIssue({ code: "too_big", origin: "array", maximum: max, inclusive: true });
    return value;
  }, z.array(item).max(max));

export const environment = z
  .record(
    z.string().regex(/^[A-Za-z_]\w*$/),
    // Linux refuses to start a program with a longer variable.
    text(100_000),
    {
      error: (issue) => (issue.code === "invalid_key" ? "Use letters, digits and _ in a variable's name" : undefined),
    },
  )
  .refine(
    (variables) => JSON.stringify(variables).length <= BOUNDS.environmentChars,
    `The variables are limited to ${BOUNDS.environmentChars} characters in all`,
  );

/** What a caller chooses freely, and the gateway stores and compares: it must come back from storage as it went in. */
export const label = text(1024)
  .min(1)
  .refine((value) => !/\p{Surrogate}/u.test(value), "Must be well-formed Unicode");
export const tenant = z.string().regex(/^[A-Za-z0-9][\w.-]{0,63}$/, "Use up to 64 letters, digits, and . _ -");

export const limits = z.strictObject({
  memoryMb: z.int().min(64),
  cpus: z.number().min(0.1),
  processes: z.int().min(32),
  diskMb: z.int().min(1),
});
export type Limits = z.output<typeof limits>;

/** Unlike a spread, a limit that is given as undefined keeps its base value. */
export function withLimits(base: Limits, given: Partial<Limits> = {}): Limits {
  const { memoryMb = base.memoryMb, cpus = base.cpus, processes = base.processes, diskMb = base.diskMb } = given;
  return { memoryMb, cpus, processes, diskMb };
}

export const hostPattern = z
  .string()
  .refine(parsePattern, "Write a host with no scheme or path, like packages.example.com or *.example.org:8443");

/** Hosts, and the names of the operator's groups of hosts. */
export const network = z.strictObject({ allow: list(hostPattern, BOUNDS.allowedHosts) });
export type Network = z.input<typeof network>;

const MOUNTED = ["/dev", "/proc", "/sys", "/etc", HOME, TMP, TOOLS, SKILLS];
export const workdir = path
  .regex(/^(\/+[\p{L}\p{N}_.@+ -]+)+\/*$/u, "Must be an absolute path, like /testbed")
  .transform((given) => posix.resolve(given))
  .refine(
    (folder) => !MOUNTED.some((other) => isWithin(folder, other) || isWithin(other, folder)),
    `Must not overlap ${MOUNTED.join(", ")}`,
  );

/** It goes into the engine's URLs. */
export const imageName = z
  .string()
  .max(512)
  .regex(/^(?!.*(\.\.|\/\.|\/\/))\w[\w.:@/-]*$/, "Write an image's name, like python:3.15-slim");

export const sandboxOptions = z.strictObject({
  image: imageName.optional(),
  /** The durable folder in which commands start, instead of /workspace. It begins with what the image has there. */
  workdir: workdir.optional(),
  network: network.optional(),
  runtime: text(512).min(1).optional(),
  env: environment.optional(),
  limits: limits.partial().optional(),
  fresh: z.boolean().optional(),
  /** A snapshot's id. A new sandbox starts with its files, and with the options of the sandbox that it is of. */
  from: label.optional(),
});
export type SandboxOptions = z.input<typeof sandboxOptions>;

export const sandboxInfo = z.object({
  id: z.string(),
  name: z.string().nullable(),
  /** Null while the sandbox has no container. */
  containerId: z.string().nullable(),
  image: z.string(),
  workdir: z.string(),
  network: z.object({ allow: z.array(z.string()) }),
  limits,
  readOnly: z.array(z.string()),
  /** Whether `setup` has succeeded on it. */
  prepared: z.boolean(),
  createdAt: z.number(),
  lastUsedAt: z.number(),
});
export type SandboxInfo = z.output<typeof sandboxInfo>;

// The marker that stands for the cut is the only text that a box may add to the output's limit.
const output = z.string().max(BOUNDS.outputBytes + 100);

export const execResult = z.object({
  /** Null when the command did not end by itself. */
  exitCode: z.int().min(0).max(255).nullable(),
  stdout: output,
  stderr: output,
  truncated: z.boolean(),
  durationMs: z.number().nonnegative(),
  ending: z.enum(["exited", "timeout", "cancelled", "out_of_memory", "disk_full", "sandbox_lost"]),
  /** In words: why the command was ended, or what the sandbox has lost since the last command. */
  notice: z.string().max(2000).optional(),
});
export type ExecResult = z.output<typeof execResult>;

export const terminalSize = z.strictObject({ columns: z.int().min(1).max(10_000), rows: z.int().min(1).max(10_000) });
export type TerminalSize = z.output<typeof terminalSize>;

export const processInfo = z.object({
  id: z.string(),
  command: z.string(),
  terminal: z.boolean(),
  startedAt: z.number(),
  /** Null while it runs. */
  ending: execResult.shape.ending.nullable(),
  exitCode: execResult.shape.exitCode,
});
export type ProcessInfo = z.output<typeof processInfo>;

export const fileInfo = z.object({
  path,
  /** What a link leads to; "symlink" only if that is nothing. */
  type: z.enum(["file", "directory", "symlink", "other"]),
  size: count,
  mode: count,
  modifiedAt: z.number().min(-8e15).max(8e15),
});
export type FileInfo = z.output<typeof fileInfo>;

export const serializedError = z.object({
  code: z.enum(Object.keys(ERRORS) as ErrorCode[]),
  reason: z.string().max(20_000),
  hint: z.string().max(1000),
});

const treePath = path.refine((value) => !/(?:^|\/)\.{0,2}(?:\/|$)/.test(value), "Must be a plain relative path");
const mode = z.int().min(0).max(0o777);
const reason = z.string().max(20_000);

export const skipped = z.object({ path, reason });
export type Skipped = z.output<typeof skipped>;

export const treeEntry = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("file"),
    path: treePath,
    mode,
    size: count,
    hash: z.string().length(43),
    /** The same for files that are hard links of each other. */
    inode: z.string().max(64).optional(),
    /** Only snapshots keep it. */
    modifiedAt: z.int().optional(),
  }),
  z.object({ type: z.literal("directory"), path: treePath, mode }),
  z.object({ type: z.literal("symlink"), path: treePath, target: path }),
  /** Something is there that cannot or must not travel. It is not the same as nothing being there. */
  z.object({ type: z.literal("skipped"), path: treePath, reason }),
]);
export type TreeEntry = z.output<typeof treeEntry>;
export type FileEntry = Extract<TreeEntry, { type: "file" }>;

/** One line of an executor's scan. */
export const scannedEntry = z
  .discriminatedUnion("type", [...treeEntry.options, z.object({ type: z.literal("removed"), path: treePath })])
  .refine(({ path }) => ROOTS.some((root) => path.startsWith(`${root}/`)));
export type ScannedEntry = z.output<typeof scannedEntry>;

export const changedFile = z.object({ path: z.string(), change: z.enum(["added", "modified", "removed"]) });
export type ChangedFile = z.output<typeof changedFile>;

export const treeChanges = z.object({
  remove: list(treePath, BOUNDS.treeEntries),
  /** Parents first. The body holds the files' contents in this order, once for each inode. */
  write: list(treeEntry, BOUNDS.treeEntries),
});
export type TreeChanges = z.output<typeof treeChanges>;

/** Parses what a user gave, or throws an error that names the first field at fault. */
export function parseInput<Schema extends z.ZodType>(schema: Schema, value: unknown, what: string): z.output<Schema> {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const { path: field, message, code } = parsed.error.issues[0] as z.core.$ZodIssue;
  const place = field.length > 0 ? ` at ${field.join(".").slice(0, 200)}` : "";
  // The message quotes unknown keys, which are the caller's and of any length.
  const why = code === "unrecognized_keys" ? message.slice(0, 300) : message;
  throw new FumehoodError("invalid_input", `Invalid ${what}${place}: ${why}.`);
}
