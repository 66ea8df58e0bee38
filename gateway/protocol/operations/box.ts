import * as z from "zod";
import { BOUNDS } from "../bounds.js";
import * as s from "../schemas.js";
import { nothing, type Operation } from "./operation.js";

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
    data: true,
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
    input: atPath.extend({ overwrite: z.boolean().optional().describe("If false, an existing file is an error.") }),
    output: nothing,
    changes: true,
    body: "required",
  },
  "files.writeMany": {
    summary: "Write many files, whose contents follow one another in the body.",
    input: z.strictObject({ files, mode: s.count.max(0o777).optional() }),
    output: z.object({ failures: s.list(z.object({ index: s.count, error: s.serializedError }), BOUNDS.results) }),
    changes: true,
    body: "required",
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
    data: true,
    method: "POST",
  },
  "tree.contents": {
    summary: "Send the contents of workspace files, one after another.",
    input: z.strictObject({ files }),
    output: nothing,
    data: true,
    method: "POST",
  },
  "tree.apply": {
    summary: "Change the workspace's tree, with the files' contents in the body.",
    input: s.treeChanges,
    output: z.object({ skipped: s.list(s.skipped, BOUNDS.treeEntries) }),
    changes: true,
    body: "required",
  },
  "port.connect": {
    summary:
      "Connect to a TCP port on the sandbox's loopback. The body goes to the server, and its answer is the data.",
    input: z.strictObject({ port: z.int().min(1).max(65_535) }),
    output: nothing,
    changes: true,
    duplex: true,
  },
} as const satisfies Record<string, Operation>;
