import type { Socket } from "node:net";
import { FumehoodError } from "../../gateway/protocol/errors.js";

/** A job's stdin. Bodies are written one after another, in the order in which they came. */
export class JobInput {
  /** Called once the job has its pipe. */
  connect!: (pipe: Socket | undefined) => void;
  private readonly pipe = new Promise<Socket | undefined>((resolve) => {
    this.connect = resolve;
  });
  private lastTurn: Promise<unknown> = this.pipe;
  private written = 0;
  private feeds = 0;
  private patience?: NodeJS.Timeout;

  static closed(): JobInput {
    const input = new JobInput();
    input.close();
    return input;
  }

  /** For a command: the body is all its input from `offset` on. If that breaks off, a later one may take over. */
  feed(body: AsyncIterable<Buffer>, offset: number, patienceMs: number, onCutOff: () => void): void {
    const feed = ++this.feeds;
    clearTimeout(this.patience);
    this.inTurn(async (pipe) => {
      if (!pipe?.writable) return;
      if (offset > this.written) return onCutOff();
      for await (const bytes of body) {
        const unseen = bytes.subarray(this.written - offset);
        offset += bytes.length;
        this.written += unseen.length;
        if (unseen.length > 0) await new Promise((written) => pipe.write(unseen, written));
      }
      pipe.destroy();
    }).catch(() => {
      // Closing the pipe now would pass half the input off as the whole.
      if (feed === this.feeds) this.patience = setTimeout(onCutOff, patienceMs);
    });
  }

  /** For a process, which takes any number of bodies. */
  append(body: AsyncIterable<Buffer>, end: boolean): Promise<void> {
    return this.inTurn(async (pipe) => {
      for await (const bytes of body) {
        if (!pipe || (await new Promise<unknown>((written) => pipe.write(bytes, written)))) throw inputClosed();
      }
      if (end) pipe?.destroy();
    });
  }

  /** The job has ended. */
  close(): void {
    this.feeds++;
    clearTimeout(this.patience);
    this.connect(undefined);
  }

  private inTurn(work: (pipe: Socket | undefined) => Promise<void>): Promise<void> {
    const done = this.lastTurn.then(async () => work(await this.pipe));
    this.lastTurn = done.catch(() => {});
    return done;
  }
}

function inputClosed(): FumehoodError {
  return new FumehoodError("invalid_input", "The process takes no more input.", {
    hint: "It has ended, or its stdin was closed.",
  });
}
