export type Body = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** A queue of bytes that arrive in pieces of one size and leave in another, copied only when pieces must be joined. */
export class ByteQueue {
  length = 0;
  private pieces: Buffer[] = [];

  push(piece: Buffer): void {
    if (piece.length === 0) return;
    this.pieces.push(piece);
    this.length += piece.length;
  }

  /** Removes the first `count` bytes, which must be there. */
  take(count: number): Buffer {
    let whole = 0;
    let missing = count;
    for (const piece of this.pieces) {
      if (piece.length > missing) break;
      missing -= piece.length;
      whole++;
    }
    const taken = this.pieces.splice(0, whole);
    const next = this.pieces[0];
    if (next && missing > 0) {
      taken.push(next.subarray(0, missing));
      this.pieces[0] = next.subarray(missing);
    }
    this.length -= count;
    return taken.length === 1 ? (taken[0] as Buffer) : Buffer.concat(taken, count);
  }
}

/** Cuts a byte stream into records that each have a fixed-size header, which gives the length of the payload. */
export class RecordReader {
  private readonly queue = new ByteQueue();
  private pending?: { header: Buffer; length: number };

  constructor(
    private readonly headerBytes: number,
    private readonly lengthOf: (header: Buffer) => number,
    private readonly onRecord: (header: Buffer, payload: Buffer) => void,
  ) {}

  push(bytes: Buffer): void {
    this.queue.push(bytes);
    for (;;) {
      if (!this.pending) {
        if (this.queue.length < this.headerBytes) return;
        const header = this.queue.take(this.headerBytes);
        this.pending = { header, length: this.lengthOf(header) };
      }
      const { header, length } = this.pending;
      if (this.queue.length < length) return;
      this.pending = undefined;
      this.onRecord(header, this.queue.take(length));
    }
  }
}

/** Joins small pieces, so that ten thousand tiny files do not cost ten thousand frames. */
export async function* coalesce(pieces: Iterable<Uint8Array>, targetBytes = 128 * 1024): AsyncGenerator<Uint8Array> {
  let batch: Uint8Array[] = [];
  let size = 0;
  for (const piece of pieces) {
    const large = piece.length >= targetBytes;
    if (!large) {
      batch.push(piece);
      size += piece.length;
    }
    if (size > 0 && (large || size >= targetBytes)) {
      yield Buffer.concat(batch, size);
      batch = [];
      size = 0;
    }
    if (large) yield piece;
  }
  if (size > 0) yield Buffer.concat(batch, size);
}
