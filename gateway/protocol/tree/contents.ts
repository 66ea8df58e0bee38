import { closeSync, constants, fstatSync, openSync, readSync, type Stats } from "node:fs";
import { coalesce } from "../bytes.js";
import { FumehoodError } from "../errors.js";
import { MAX_DATA_BYTES } from "../frames.js";
import type { FileEntry, TreeEntry } from "../schemas.js";

/** Opens a regular file for reading, and refuses anything that could block or never end. */
export function openRegular(path: string): { descriptor: number; stats: Stats } {
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const stats = fstatSync(descriptor);
  if (stats.isFile()) return { descriptor, stats };
  closeSync(descriptor);
  throw notRegular(path, stats);
}

export function notRegular(path: string, stats: Stats): FumehoodError {
  return stats.isDirectory()
    ? new FumehoodError("is_directory", `'${path}' is a directory.`)
    : new FumehoodError("not_regular_file", `'${path}' is not a regular file.`);
}

/** A file's first `maxBytes`, or all of it if it is shorter, in pieces. With `reused`, each overwrites the last. */
export function* readPieces(path: string, maxBytes: number, reused?: Buffer): Generator<Buffer> {
  const { descriptor, stats } = openRegular(path);
  try {
    // Files under /proc claim to be empty.
    for (let left = Math.min(maxBytes, stats.size || maxBytes); left > 0; ) {
      const buffer = reused ?? Buffer.allocUnsafe(Math.min(left, stats.size ? MAX_DATA_BYTES : 4000));
      const length = readSync(descriptor, buffer, 0, Math.min(left, buffer.length), null);
      if (length === 0) return;
      left -= length;
      yield buffer.subarray(0, length);
    }
  } finally {
    closeSync(descriptor);
  }
}

/** The contents of files, one after another. The manifest's sizes are all the framing that they need. */
export function readContents(
  files: Array<{ path: string; size: number }>,
  sourceOf: (path: string) => string,
): Generator<Uint8Array> {
  function* pieces(): Generator<Buffer> {
    for (const { path, size } of files) yield* readExactly(sourceOf(path), size);
  }
  return coalesce(pieces());
}

/** Exactly `size` bytes. If the file has shrunk or gone since its manifest, zeros fill in, and its hash gives it away. */
function* readExactly(path: string, size: number): Generator<Buffer> {
  let left = size;
  try {
    for (const piece of readPieces(path, size)) {
      left -= piece.length;
      yield piece;
    }
  } catch {
    // Filled in below.
  }
  for (; left > 0; left -= MAX_DATA_BYTES) yield Buffer.alloc(Math.min(left, MAX_DATA_BYTES));
}

/** The entries whose content travels: each file, but only the first of a set of hard links. */
export function carriedFiles(entries: TreeEntry[]): FileEntry[] {
  const inodes = new Set<string>();
  return entries.filter((entry): entry is FileEntry => {
    if (entry.type !== "file" || (entry.inode && inodes.has(entry.inode))) return false;
    if (entry.inode) inodes.add(entry.inode);
    return true;
  });
}

/** Reads contents that follow one another in a body, given the size of each. */
export class ContentReader {
  private readonly body: AsyncIterator<Uint8Array>;
  private rest: Uint8Array = new Uint8Array();
  private unread = 0;

  constructor(body: AsyncIterable<Uint8Array>) {
    this.body = body[Symbol.asyncIterator]();
  }

  /** Moves to the next content, passing over whatever was not read of the one before. */
  async next(size: number): Promise<void> {
    if (this.unread > 0) await this.read(() => {});
    this.unread = size;
  }

  async whole(size: number): Promise<Buffer> {
    const pieces: Uint8Array[] = [];
    await this.next(size);
    await this.read((piece) => pieces.push(piece));
    return Buffer.concat(pieces);
  }

  async read(onPiece: (piece: Uint8Array) => void): Promise<void> {
    while (this.unread > 0) {
      if (this.rest.length === 0) {
        const { done, value } = await this.body.next();
        if (done) throw new FumehoodError("invalid_input", "The contents ended before their stated size.");
        this.rest = value;
      }
      const piece = this.rest.subarray(0, this.unread);
      this.rest = this.rest.subarray(piece.length);
      this.unread -= piece.length;
      onPiece(piece);
    }
  }
}
