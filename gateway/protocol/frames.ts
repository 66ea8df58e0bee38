import { RecordReader } from "./bytes.js";

export const Kind = {
  /** Opens a stream: JSON `{ operation, input }`. */
  call: 1,
  data: 2,
  /** Data on a second lane, as stderr is to stdout. */
  sideData: 3,
  /** The caller's body is complete. */
  end: 4,
  /** The receiver has consumed this many bytes, so that the sender may send as many more. */
  credit: 5,
  /** Closes a stream: JSON `{ output }` or `{ error }`. */
  reply: 6,
  cancel: 7,
} as const;
export type Kind = (typeof Kind)[keyof typeof Kind];

export interface Frame {
  stream: number;
  kind: Kind;
  bytes: Buffer;
  /** Data is handed on as it arrives. This is true for all but a frame's last piece. */
  partial: boolean;
}

export const MAX_DATA_BYTES = 256 * 1024;
/** Bytes that trickle in one by one cost an object each, so the pieces that wait are limited as well as their size. */
export const MAX_PIECES = 200_000;

// magic (1) | stream (4) | length (4) | kind (1). The magic byte occurs in no UTF-8 text, so stray output is caught.
const HEADER_BYTES = 10;
const MAGIC = 0xf8;

export function frameHeader(stream: number, kind: Kind, length: number): Buffer {
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  header[0] = MAGIC;
  header.writeUInt32BE(stream, 1);
  header.writeUInt32BE(length, 5);
  header[9] = kind;
  return header;
}

/** Its `push` throws on bytes that are no frame, before it buffers their payload. */
export function frameReader(maxMessageBytes: number, onFrame: (frame: Frame) => void): RecordReader {
  const lengthOf = (header: Buffer): number => {
    const kind = header.readUInt8(9);
    const length = header.readUInt32BE(5);
    if (header[0] !== MAGIC || kind < Kind.call || kind > Kind.cancel) throw new Error("bytes that are no frame");
    if (length > (kind === Kind.call || kind === Kind.reply ? maxMessageBytes : MAX_DATA_BYTES)) {
      throw new Error(`an oversized frame of ${length} bytes`);
    }
    return length;
  };
  const pieces: Buffer[] = [];
  return new RecordReader(HEADER_BYTES, lengthOf, (header, piece, isLast) => {
    const kind = header[9] as Kind;
    const isData = kind === Kind.data || kind === Kind.sideData;
    if (!isData && !isLast) {
      if (pieces.push(piece) > MAX_PIECES) throw new Error("a frame in too many pieces");
      return;
    }
    const bytes = pieces.length > 0 ? Buffer.concat([...pieces.splice(0), piece]) : piece;
    onFrame({ stream: header.readUInt32BE(1), kind, bytes, partial: !isLast });
  });
}
