import { resolve } from "node:path";
import type { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import type { Fumehood, Sandbox } from "../../client/index.js";
import { FumehoodError } from "../../protocol/errors.js";
import type { Dispatch } from "../../protocol/operations.js";
import { abortable } from "../../protocol/waiting.js";
import { outputResult } from "../../server/mcp/results.js";
import { type Access, answer, createMcpServer, inDefaultSandbox } from "../../server/mcp/server.js";
import { connectOrOpen, type LocalFlags } from "../hoods.js";
import { interruptible } from "../interrupts.js";
import { say } from "../output.js";
import { type SpecFlags, specOf } from "./sandboxes.js";
import { type CopyFlags, copy } from "./transfer.js";

type McpFlags = SpecFlags & CopyFlags & LocalFlags & { sandbox?: string; dir?: string; pull?: boolean };

const COPIES = {
  push: "Copy what has changed in the user's folder into the default sandbox's workspace.",
  pull: "Copy what has changed in the default sandbox's workspace back to the user's folder.",
};

/** Serves until the assistant closes stdin. */
export async function mcp(flags: McpFlags): Promise<number> {
  if (flags.pull && !flags.dir)
    throw new FumehoodError("invalid_input", "--pull needs a folder.", { hint: "Add --dir." });
  await using access = new LazyAccess(flags);
  return await interruptible(async (signal) => {
    const transport = new Stdio();
    const server = serveStdio(() => withCopies(createMcpServer(access), access, flags), {
      transport,
      onerror: ({ message }) => say(message),
    });
    await abortable(transport.closed.promise, signal).finally(() => server.close());
    return 0;
  });
}

/** It closes by itself at the end of stdin, and on a message that is too long. The SDK keeps `onclose` for itself. */
class Stdio extends StdioServerTransport {
  readonly closed = Promise.withResolvers<void>();

  override close(): Promise<void> {
    return super.close().finally(this.closed.resolve);
  }
}

/** Push and pull are no operations, since they act on this machine. The user chooses the folder, never the model. */
function withCopies(server: McpServer, access: LazyAccess, { dir, pull, ignored }: McpFlags): McpServer {
  if (!dir) return server;
  for (const direction of pull ? (["push", "pull"] as const) : (["push"] as const)) {
    server.registerTool(direction, { description: COPIES[direction] }, (context) =>
      answer(context, ({ signal }) =>
        inDefaultSandbox(access, async (id) => {
          const box = await (await access.hood()).find(id);
          return outputResult(await box[direction](dir, { ignored, signal }));
        }),
      ),
    );
  }
  return server;
}

/** Opens nothing before the first tool call, as assistants give up on a slow start. What fails is tried again. */
class LazyAccess implements Access, AsyncDisposable {
  readonly isPinned: boolean;
  readonly instructions?: string;
  private opening?: Promise<Fumehood>;
  private box?: Promise<Sandbox>;

  constructor(private readonly flags: McpFlags) {
    this.isPinned = flags.sandbox !== undefined;
    this.instructions =
      flags.dir &&
      `The workspace is a copy of the user's folder ${resolve(flags.dir)}. After you change that folder, call push.`;
  }

  readonly dispatch: Dispatch = async (...call) => (await this.hood()).dispatch(...call);

  hood(): Promise<Fumehood> {
    this.opening ??= connectOrOpen(this.flags).catch((error) => {
      this.opening = undefined;
      throw error;
    });
    return this.opening;
  }

  async defaultSandbox(missing?: string): Promise<string> {
    const known = this.box;
    // Of the calls that found it missing, only the first replaces it.
    if (missing && (await known)?.id === missing && this.box === known) this.box = undefined;
    this.box ??= this.openSandbox().catch((error) => {
      this.box = undefined;
      throw error;
    });
    return (await this.box).id;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await (await this.opening?.catch(() => undefined))?.close();
  }

  private async openSandbox(): Promise<Sandbox> {
    const { sandbox: name, dir } = this.flags;
    const box = await (await this.hood()).sandbox(name, specOf(this.flags));
    try {
      if (dir) await copy(box, "push", dir, this.flags);
      return box;
    } catch (error) {
      if (name === undefined) await box.destroy();
      throw error;
    }
  }
}
