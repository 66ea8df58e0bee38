import type { IncomingCall } from "../../gateway/protocol/channel.js";
import { IN_TRANSIT_BYTES, WINDOW_BYTES } from "../../gateway/protocol/stream.js";
import { Wakeup } from "../../gateway/protocol/waiting.js";
import type { JobOutput } from "./job.js";

const MAX_UNSENT_BYTES = WINDOW_BYTES / 4;
const BLOCK_BYTES = 64 * 1024;
/** How long a command is held back for a follower that may be reconnecting. */
const GRACE_MS = 60_000;

interface Block {
  offset: number;
  length: number;
  bytes: Buffer;
  stderr: boolean;
}

/** The recent output of a job, by offset. It holds the command back while a follower lags, so that nothing is missed. */
export class LiveOutput implements JobOutput {
  private readonly blocks: Block[] = [];
  private written = 0;
  private sent = 0;
  private followers = 0;
  private abandoned = false;
  private ended = false;
  private grace?: NodeJS.Timeout;
  private readonly changed = new Wakeup();

  constructor(private readonly holdBack: (hold: boolean) => void) {}

  get keptBytes(): number {
    return this.written - (this.blocks[0]?.offset ?? 0);
  }

  append(bytes: Buffer, stderr: boolean): void {
    const last = this.blocks.at(-1);
    if (last?.stderr === stderr && last.length + bytes.length <= last.bytes.length) {
      last.length += bytes.copy(last.bytes, last.length);
    } else {
      // Room to grow, so that a run of short lines makes few blocks.
      const room = last?.stderr === stderr ? Math.min(2 * last.bytes.length, BLOCK_BYTES) : 0;
      const block = Buffer.allocUnsafe(Math.max(bytes.length, room));
      this.blocks.push({ offset: this.written, length: bytes.copy(block), bytes: block, stderr });
    }
    this.written += bytes.length;
    while ((this.blocks[1]?.offset ?? this.written) < this.written - IN_TRANSIT_BYTES) this.blocks.shift();
    this.update();
  }

  end(): void {
    this.ended = true;
    clearTimeout(this.grace);
    this.changed.notify();
  }

  /** Sends everything from `offset` to the end. False if some of it was no longer there. */
  async follow(offset: number, call: IncomingCall): Promise<boolean> {
    let complete = true;
    this.followers++;
    this.abandoned = false;
    clearTimeout(this.grace);
    call.signal.addEventListener("abort", () => this.changed.notify());
    try {
      for (this.sent = offset; offset < this.written || !this.ended; call.signal.throwIfAborted()) {
        if (offset >= this.written) {
          await this.changed.next();
          continue;
        }
        const block = this.blocks.findLast((candidate) => candidate.offset <= offset) ?? (this.blocks[0] as Block);
        complete &&= block.offset <= offset;
        const bytes = block.bytes.subarray(Math.max(0, offset - block.offset), block.length);
        offset = block.offset + block.length;
        await call.send(bytes, block.stderr);
        this.sent = offset;
        this.update();
      }
      return complete;
    } finally {
      if (--this.followers === 0 && !this.ended) this.grace = setTimeout(() => this.abandon(), GRACE_MS);
    }
  }

  /** Lets the command run on, unless someone follows it. */
  abandon(): void {
    this.abandoned = this.followers === 0;
    this.update();
  }

  private update(): void {
    if (!this.ended) this.holdBack(!this.abandoned && this.written - this.sent > MAX_UNSENT_BYTES);
    this.changed.notify();
  }
}
