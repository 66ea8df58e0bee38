import { StringDecoder } from "node:string_decoder";
import { FumehoodError } from "../protocol/errors.js";
import type { Dispatch, Input } from "../protocol/operations.js";
import type { ExecResult, TerminalSize } from "../protocol/schemas.js";
import { type Content, toBody } from "./content.js";
import type { CallOptions, ChangeOptions } from "./files.js";

export type SpawnOptions = ChangeOptions & Omit<Input<"process.spawn">, "command" | "terminal">;
export type TerminalOptions = CallOptions &
  Partial<TerminalSize & Pick<Input<"process.spawn">, "command" | "cwd" | "env" | "timeoutMs">>;

interface LogOptions extends CallOptions {
  /** In bytes. */
  offset?: number;
}

/** A stretch of a process's output: stdout and stderr together, as they came. */
export interface LogPage {
  text: string;
  bytes: Uint8Array;
  /** Where it starts. That is past the offset that was asked for if the part before is no longer kept. */
  offset: number;
  /** Where to go on from. */
  next: number;
}

const POLL_MS = 20_000;

/** A command that runs on its own. Any client may pick it up by its id. */
export class Process implements AsyncDisposable {
  private lastWrite: Promise<unknown> = Promise.resolve();

  constructor(
    readonly id: string,
    protected readonly dispatch: Dispatch,
  ) {}

  /** The output so far. */
  async logs(options: LogOptions = {}): Promise<LogPage> {
    const pages: LogPage[] = [];
    for await (const page of this.pages(options, false)) pages.push(page);
    const bytes = Buffer.concat(pages.map((page) => page.bytes));
    const from = options.offset ?? 0;
    return { text: bytes.toString(), bytes, offset: pages[0]?.offset ?? from, next: pages.at(-1)?.next ?? from };
  }

  /** The output as it comes, until the process ends. */
  follow(options: LogOptions = {}): AsyncGenerator<LogPage> {
    return this.pages(options, true);
  }

  /** Resolves once the process's stdin has taken it. Writes arrive in the order in which they were made. */
  write(content: Content, options?: CallOptions): Promise<void> {
    return this.send(content, false, options);
  }

  /** Closes its stdin. */
  end(content: Content = "", options?: CallOptions): Promise<void> {
    return this.send(content, true, options);
  }

  /** Goes to its process group, or to a terminal's foreground. SIGKILL ends all that it started. */
  async signal(signal?: Input<"process.signal">["signal"]): Promise<void> {
    await this.dispatch("process.signal", { id: this.id, signal });
  }

  /** Aborting the wait leaves the process running. */
  wait({ signal }: CallOptions = {}): Promise<ExecResult> {
    return this.dispatch("process.wait", { id: this.id }, { signal });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.signal("SIGKILL").catch((error) => {
      if (!FumehoodError.isInstance(error, "sandbox_not_found")) throw error;
    });
  }

  private async send(content: Content, end: boolean, { signal }: CallOptions = {}): Promise<void> {
    const body = toBody(content);
    const written = this.lastWrite.then(() => this.dispatch("process.write", { id: this.id, end }, { body, signal }));
    this.lastWrite = written.catch(() => {});
    await written;
  }

  private async *pages({ offset = 0, signal }: LogOptions, follow: boolean): AsyncGenerator<LogPage> {
    const decoder = new StringDecoder();
    const request = { id: this.id, waitMs: follow ? POLL_MS : 0, encoding: "base64" } as const;
    for (let until = Infinity; offset < until; ) {
      const page = await this.dispatch("process.logs", { ...request, offset }, { signal });
      const bytes = Buffer.from(page.data, "base64");
      if (bytes.length > 0) yield { text: decoder.write(bytes), bytes, offset: page.offset, next: page.next };
      if (page.ended || !follow) until = bytes.length > 0 ? Math.min(until, page.size) : 0;
      offset = page.next;
    }
  }
}

/** A process on a pseudo-terminal. It waits while its output is not read, and is closed if that lasts. */
export class Terminal extends Process {
  async resize(size: TerminalSize): Promise<void> {
    await this.dispatch("process.resize", { ...size, id: this.id });
  }
}
