import type { ToolAnnotations } from "@modelcontextprotocol/server";
import * as z from "zod";
import type { Operation } from "../../protocol/operations/operation.js";
import { type OperationName, operations } from "../../protocol/operations.js";
import { label } from "../../protocol/schemas.js";

export interface Tool {
  name: string;
  operation: OperationName;
  description: string;
  inputSchema: z.ZodObject;
  annotations: ToolAnnotations;
}

/** Every other operation is a tool. */
const WITHHELD = [
  // The parts of push, pull, set-up and an agent's rewind.
  /^(tree\.|baseline\.|checkpoint\.|files\.writeMany$|sandbox\.markPrepared$)/,
  // A model must not loosen its own confinement,
  /^sandbox\.(setNetwork|setReadOnly)$/,
  // nor reach what its owner keeps beside the sandboxes.
  /^(secret\.|memory\.|audit\.|stats\.|usage$|prune$|identity$)/,
];
/** For the same reasons. An image's name would also reach any registry, past the allow-list. */
const WITHHELD_FIELDS = ["withSteps", "network", "image", "runtime", "limits"];
/** These make no sense for a model that has only one sandbox. */
const NOT_WHEN_PINNED = ["sandbox.destroy", "sandbox.fork"];

/** Where the table's summary speaks of a body or of data, or leaves out what a model needs. */
const DESCRIPTIONS: Partial<Record<OperationName, string>> = {
  exec: "Run a command in a fresh bash in the sandbox, and wait for it. For a server, use process_spawn.",
  "files.read": "Read a whole file: text, an image or other bytes. For long text, use files_read_lines.",
  "files.readLines": "Read a range of a text file's lines. The offset counts from 0.",
  "files.write": "Replace or create a file, making its parent folders.",
  "process.write": "Send content to a process's stdin, and then close that if end is set.",
  "snapshot.restore": "Put the files back as in the snapshot of this id or label, first saving the present as another.",
  "sandbox.open": "Get the sandbox of this name, or create one. With fresh, its files are destroyed first.",
};

const encoding = z.enum(["utf8", "base64"]).optional().describe("Of the content. The default is utf8.");
const BODY_FIELDS = {
  required: { content: z.string(), encoding },
  optional: { stdin: z.string().optional().describe("Without it, the command reads end of input at once.") },
};
const sandbox = label.optional().describe("A name or an id. Leave it out for the default sandbox.");

function toolFor(name: OperationName, isPinned: boolean): Tool {
  const { summary, input, body, global, changes, method }: Operation = operations[name];
  const fields = Object.entries(input.shape).filter(([field]) => !WITHHELD_FIELDS.includes(field));
  const shape = {
    ...Object.fromEntries(fields),
    ...(body && BODY_FIELDS[body]),
    ...(!global && !isPinned && { sandbox }),
  };
  return {
    // Model providers allow no dot in a tool's name.
    name: name.replace(/\.|(?=[A-Z])/g, "_").toLowerCase(),
    operation: name,
    description: DESCRIPTIONS[name] ?? summary,
    inputSchema: z.strictObject(shape),
    annotations: { readOnlyHint: !changes && !method },
  };
}

function toolsFor(isPinned: boolean): Tool[] {
  return Object.entries<Operation>(operations)
    .filter(([name, { admin, duplex }]) => !admin && !duplex && !WITHHELD.some((pattern) => pattern.test(name)))
    .filter(([name, { global }]) => !isPinned || (!global && !NOT_WHEN_PINNED.includes(name)))
    .map(([name]) => toolFor(name as OperationName, isPinned));
}

/** `pinned` is for a server that keeps to one sandbox. */
export const TOOLS = { all: toolsFor(false), pinned: toolsFor(true) };
