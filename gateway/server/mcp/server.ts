import { type CallToolResult, McpServer, type ServerContext } from "@modelcontextprotocol/server";
import { VERSION } from "../../package.js";
import { MIB } from "../../protocol/bounds.js";
import type { Sink } from "../../protocol/channel.js";
import { FumehoodError } from "../../protocol/errors.js";
import type { Operation } from "../../protocol/operations/operation.js";
import { type Dispatch, type DispatchOptions, operations } from "../../protocol/operations.js";
import { Progress } from "./progress.js";
import { bytesResult, errorResult, outputResult } from "./results.js";
import { TOOLS, type Tool } from "./tools.js";

/** What a transport gives the tools to work with. */
export interface Access {
  dispatch: Dispatch;
  /** Whether the tools keep to the default sandbox. */
  isPinned: boolean;
  /** The default sandbox's name or id. `missing` is an earlier answer that was not found, and so has to be created. */
  defaultSandbox(missing?: string): Promise<string>;
  instructions?: string;
}

interface Arguments {
  sandbox?: string;
  path?: string;
  [field: string]: unknown;
}

/** As base64 it stays within the 5 MB that model providers allow an image. */
const MAX_DATA_BYTES = 3.5 * MIB;

const INSTRUCTIONS = `These tools work in a Linux sandbox with no root, apart from the user's machine: its paths are \
not the user's. Commands start in its workspace, and so do relative paths. Each command is a fresh bash, so cd and \
variables do not carry over. The workspace and the home folder last; /tmp and processes may not. The network is \
closed, except for hosts that the user has allowed. If one that you need is refused, tell the user which.`;

/** The same server for stdio and for HTTP. */
export function createMcpServer(access: Access): McpServer {
  const instructions = [INSTRUCTIONS, access.instructions ?? []].flat().join(" ");
  const capabilities = { tools: { listChanged: false } };
  const server = new McpServer({ name: "fumehood", version: VERSION }, { instructions, capabilities });
  for (const tool of TOOLS[access.isPinned ? "pinned" : "all"]) {
    const { name, operation: _, ...config } = tool;
    server.registerTool(name, config, (given, context) =>
      answer(context, (options) => callTool(access, tool, given, options)),
    );
  }
  return server;
}

/** Gives `work` the request's cancellation and progress, and makes a failure a result that the model can read. */
export async function answer(
  { mcpReq }: ServerContext,
  work: (options: { signal: AbortSignal; sink?: Sink }) => Promise<CallToolResult>,
): Promise<CallToolResult> {
  using progress = new Progress(mcpReq);
  return await work({ signal: mcpReq.signal, sink: progress.sink }).catch(errorResult);
}

/** Runs `work` on the default sandbox, which is created when it is found missing. */
export async function inDefaultSandbox<T>(access: Access, work: (sandbox: string) => Promise<T>): Promise<T> {
  const sandbox = await access.defaultSandbox();
  try {
    return await work(sandbox);
  } catch (error) {
    if (!FumehoodError.isInstance(error, "sandbox_not_found")) throw error;
    return work(await access.defaultSandbox(sandbox));
  }
}

async function callTool(
  access: Access,
  tool: Tool,
  given: Arguments,
  options: DispatchOptions,
): Promise<CallToolResult> {
  const { global, data, body: takesBody }: Operation = operations[tool.operation];
  const { sandbox: named, ...fields } = given;
  const { input, body } = takesBody ? takeBody(fields) : { input: fields, body: undefined };
  const file = data && new Download();
  const sink = file ? file.sink : tool.operation === "exec" ? options.sink : undefined;
  const call = (sandbox?: string): Promise<object> =>
    access.dispatch(tool.operation, (global ? given : input) as never, { ...options, sandbox, body, sink });
  const output = await (global || named !== undefined ? call(named) : inDefaultSandbox(access, call));
  return file ? bytesResult(Buffer.concat(file.pieces), given.path) : outputResult(output, tool.operation);
}

function takeBody({ content, stdin, encoding, ...input }: Arguments): { input: object; body?: Buffer[] } {
  const text = (content ?? stdin) as string | undefined;
  if (text === undefined) return { input };
  if (encoding !== "base64") return { input, body: [Buffer.from(text)] };
  try {
    return { input, body: [Buffer.from(Uint8Array.fromBase64(text))] };
  } catch {
    throw new FumehoodError("invalid_input", "The content is not base64.");
  }
}

class Download {
  readonly pieces: Buffer[] = [];
  private size = 0;

  readonly sink: Sink = (bytes) => {
    this.size += bytes.length;
    if (this.size <= MAX_DATA_BYTES) return this.pieces.push(bytes);
    throw new FumehoodError("too_large", `A tool's result is limited to ${MAX_DATA_BYTES / MIB} MiB.`, {
      hint: "Read a part, with files_read_lines or a command.",
    });
  };
}
