import { BOUNDS } from "../../gateway/protocol/bounds.js";
import type { IncomingCall } from "../../gateway/protocol/channel.js";
import { FumehoodError } from "../../gateway/protocol/errors.js";
import type { Output, Parsed } from "../../gateway/protocol/operations.js";
import { readPieces } from "../../gateway/protocol/tree/contents.js";
import { Pacer } from "../../gateway/protocol/waiting.js";
import { stat } from "./list.js";

const NEWLINE = 0x0a;
/** Lines past the range are counted only in files up to this size. */
const COUNT_BYTES = 32 * 1024 * 1024;

export function refuseIfLarger(path: string, size: number, maxBytes: number, hint: string): void {
  if (size > maxBytes) {
    throw new FumehoodError("too_large", `'${path}' has ${size} bytes, and the limit is ${maxBytes}.`, { hint });
  }
}

export async function read(
  { path, maxBytes = Number.POSITIVE_INFINITY }: Parsed<"files.read">,
  call: IncomingCall,
): Promise<Output<"files.read">> {
  const info = stat(path);
  refuseIfLarger(path, info.size, maxBytes, "Read it as a stream, or in parts with a command.");
  for (const piece of readPieces(path, maxBytes)) await call.send(piece);
  return info;
}

export async function readLines({
  path,
  offset,
  limit,
}: Parsed<"files.readLines">): Promise<Output<"files.readLines">> {
  const { size } = stat(path);
  const range = new LineRange(offset, limit);
  const pacer = new Pacer();
  let scanned = 0;
  // Node lets over 100 MB of dead buffers pile up, which is more than a small sandbox has.
  for (const piece of readPieces(path, BOUNDS.linesScanBytes, Buffer.allocUnsafe(64 * 1024))) {
    range.push(piece);
    scanned += piece.length;
    if (range.more && size > COUNT_BYTES) break;
    if (pacer.due) await pacer.rest();
  }
  const whole = scanned >= size || (scanned < BOUNDS.linesScanBytes && !range.more);
  range.finish(whole);
  if (!whole && range.lines === 0 && limit > 0) {
    throw new FumehoodError("too_large", `Line ${offset + 1} is not in the first ${scanned} bytes of '${path}'.`, {
      hint: "Use a command such as tail or sed.",
    });
  }
  return { text: range.text(), lines: range.lines, more: range.more, totalLines: whole ? range.seen : undefined };
}

/** Picks a range of lines out of a stream, cutting long ones. */
class LineRange {
  /** Lines that have ended so far, and how many of them were taken. */
  seen = 0;
  lines = 0;
  more = false;
  private readonly taken: Buffer[] = [];
  private takenBytes = 0;
  private lineBytes = 0;

  constructor(
    private readonly offset: number,
    private limit: number,
  ) {}

  private get wanted(): boolean {
    return this.seen >= this.offset && this.lines < this.limit;
  }

  push(piece: Buffer): void {
    for (let start = 0; start < piece.length; ) {
      const newline = piece.indexOf(NEWLINE, start);
      const end = newline < 0 ? piece.length : newline;
      if (!this.wanted) this.more = this.seen >= this.offset;
      else if (this.lineBytes < BOUNDS.lineBytes) {
        // A copy, or a short line would keep its whole piece in memory.
        this.take(Buffer.from(piece.subarray(start, Math.min(end, start + BOUNDS.lineBytes - this.lineBytes))));
      }
      this.lineBytes += end - start;
      if (newline >= 0) this.endLine("\n");
      start = end + 1;
    }
  }

  finish(atEndOfFile: boolean): void {
    if (this.lineBytes > 0) this.endLine("", atEndOfFile ? "" : "at least ");
  }

  text(): string {
    return Buffer.concat(this.taken).toString();
  }

  private endLine(ending: string, atLeast = ""): void {
    if (this.wanted) {
      const cut = this.lineBytes - BOUNDS.lineBytes;
      this.take(Buffer.from(cut > 0 ? ` [... ${atLeast}${cut} more bytes of this line were cut]${ending}` : ending));
      this.lines++;
      if (this.takenBytes >= BOUNDS.linesReplyBytes || this.lines >= BOUNDS.results) this.limit = this.lines;
    }
    this.seen++;
    this.lineBytes = 0;
  }

  private take(bytes: Buffer): void {
    this.taken.push(bytes);
    this.takenBytes += bytes.length;
  }
}
