import { type Frame, Kind, MAX_DATA_BYTES, MAX_PIECES } from "./frames.js";
import { Wakeup } from "./waiting.js";

/** How many bytes a sender may be ahead of its receiver. */
export const WINDOW_BYTES = 2 * 1024 * 1024;
/** Covers all that can be lost in transit when a connection is cut: a window on each of two hops, and some to spare. */
export const IN_TRANSIT_BYTES = 3 * WINDOW_BYTES;
/** Charged on top of each frame's length, so that the window bounds the number of tiny frames too. */
export const FRAME_COST = 256;

const costOf = ({ bytes, partial }: Frame): number => bytes.length + (partial ? 0 : FRAME_COST);

export interface Wire {
  write(stream: number, kind: Kind, bytes?: Uint8Array): void;
  /** Set while the transport's own buffer is full. */
  readonly drained: Promise<void> | undefined;
}

/** The data of one call, in both directions, with credit so that neither side buffers more than the window. */
export class Stream {
  private sendCredit = WINDOW_BYTES;
  private receiveCredit = WINDOW_BYTES;
  private consumed = 0;
  private readonly inbox: Frame[] = [];
  private ended = false;
  private failure?: { error: unknown };
  private readonly changed = new Wakeup();

  constructor(
    readonly id: number,
    private readonly wire: Wire,
  ) {}

  async send(bytes: Uint8Array, side = false): Promise<void> {
    for (let start = 0; start < bytes.length; start += MAX_DATA_BYTES) {
      const piece = bytes.subarray(start, start + MAX_DATA_BYTES);
      while (!this.failure && this.sendCredit < piece.length + FRAME_COST) await this.changed.next();
      if (this.failure) throw this.failure.error;
      this.sendCredit -= piece.length + FRAME_COST;
      this.wire.write(this.id, side ? Kind.sideData : Kind.data, piece);
      await this.wire.drained;
    }
  }

  /**
   * The next data frame, or undefined after the last. Asking for it grants credit for the one before. With
   * `keepIfWhole`, data that arrived to its end can be read even after a failure.
   */
  async receive(keepIfWhole = false): Promise<Frame | undefined> {
    if (this.consumed >= WINDOW_BYTES / 4 && !this.ended && !this.failure) this.grant();
    while (!this.failure && !this.ended && this.inbox.length === 0) await this.changed.next();
    if (this.failure && !(keepIfWhole && this.ended)) throw this.failure.error;
    const frame = this.inbox.shift();
    if (frame) this.consumed += costOf(frame);
    return frame;
  }

  /** Takes a data or credit frame from the peer. Throws if the peer broke the window's rules. */
  accept(frame: Frame): void {
    if (frame.kind === Kind.credit) {
      this.sendCredit += frame.bytes.readUInt32BE();
      if (this.sendCredit > WINDOW_BYTES) throw new Error("credit for data that was never sent");
    } else {
      this.receiveCredit -= costOf(frame);
      if (this.receiveCredit < 0 || this.inbox.length > MAX_PIECES) throw new Error("more data than it had credit for");
      this.inbox.push(frame);
    }
    this.changed.notify();
  }

  /** The peer will send no more data. */
  end(): void {
    this.ended = true;
    this.changed.notify();
  }

  fail(error: unknown): void {
    this.failure ??= { error };
    this.changed.notify();
  }

  private grant(): void {
    const amount = Buffer.allocUnsafe(4);
    amount.writeUInt32BE(this.consumed);
    this.receiveCredit += this.consumed;
    this.consumed = 0;
    this.wire.write(this.id, Kind.credit, amount);
  }
}
