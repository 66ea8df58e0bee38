export type Body = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/**
 * Cuts a byte stream into records, each with a fixed-size header that gives the length of its payload. A payload is
 * handed on in the pieces in which it arrives, since joining them would copy every byte.
 */
export class RecordReader {
  private readonly header: Buffer;
  private headerFilled = 0;
  private unread = 0;

  constructor(
    headerBytes: number,
    private readonly lengthOf: (header: Buffer) => number,
    private readonly onPiece: (header: Buffer, piece: Buffer, isLast: boolean) => void,
  ) {
    this.header = Buffer.alloc(headerBytes);
  }

  push(bytes: Buffer): void {
    const { header } = this;
    for (let position = 0; position < bytes.length; ) {
      if (this.headerFilled < header.length) {
        const copied = bytes.copy(header, this.headerFilled, position);
        position += copied;
        this.headerFilled += copied;
        if (this.headerFilled < header.length) return;
        this.unread = this.lengthOf(header);
      }
      const piece = bytes.subarray(position, position + this.unread);
      position += piece.length;
      this.unread -= piece.length;
      if (this.unread === 0) this.headerFilled = 0;
      if (piece.length > 0 || this.unread === 0) this.onPiece(header, piece, this.unread === 0);
    }
  }
}

/** Joins small pieces, so that ten thousand tiny files do not cost ten thousand frames. */
export function* coalesce(pieces: Iterable<Uint8Array>, targetBytes = 128 * 1024): Generator<Uint8Array> {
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
