import { BOUNDS } from "../../gateway/protocol/bounds.js";

const HALF = BOUNDS.outputBytes / 2;

/** Keeps the start and the end of a stream of any length. */
export class HeadAndTail {
  private total = 0;
  private readonly head: Buffer[] = [];
  /** A ring: byte n after the head is at n modulo its length. */
  private tail?: Buffer;

  get truncated(): boolean {
    return this.total > 2 * HALF;
  }

  append(bytes: Buffer): void {
    let done = Math.min(bytes.length, Math.max(0, HALF - this.total));
    if (done > 0) this.head.push(Buffer.from(bytes.subarray(0, done)));
    while (done < bytes.length) {
      this.tail ??= Buffer.allocUnsafe(HALF);
      done += bytes.copy(this.tail, (this.total + done) % HALF, done);
    }
    this.total += bytes.length;
  }

  toString(): string {
    if (!this.tail) return Buffer.concat(this.head).toString();
    if (!this.truncated) return Buffer.concat([...this.head, this.tail], this.total).toString();
    const oldest = this.total % HALF;
    const cut = Buffer.from(`\n[... ${this.total - 2 * HALF} bytes cut ...]\n`);
    return Buffer.concat([...this.head, cut, this.tail.subarray(oldest), this.tail.subarray(0, oldest)]).toString();
  }
}
