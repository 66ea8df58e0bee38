import type { Body } from "./bytes.js";
import { FRAME_COST, IN_TRANSIT_BYTES } from "./stream.js";

/** A body that can be sent again after a cut, from early enough to cover whatever was lost in transit. */
export class ResumableBody {
  private readonly source: AsyncGenerator<Uint8Array>;
  /** The recent pieces by their number. The last may still be on its way, and is undefined at the end. */
  private readonly pieces = new Map<number, Promise<Uint8Array | undefined>>();
  private readonly sizes: number[] = [];
  private first = 0;
  private keptCost = 0;

  constructor(
    private readonly body: Body,
    /** Where in the whole the next `read` starts. */
    public offset = 0,
  ) {
    this.source = (async function* () {
      for await (const piece of body) if (piece.length > 0) yield piece;
    })();
  }

  read(): Body {
    return Array.isArray(this.body) ? this.body : this.readFrom(this.first);
  }

  close(): void {
    this.source.return(undefined).catch(() => {});
  }

  private async *readFrom(first: number): AsyncGenerator<Uint8Array> {
    for (let index = first; ; index++) {
      if (index < this.first) throw new Error("A later read has overtaken this one.");
      if (!this.pieces.has(index)) this.pieces.set(index, this.pull());
      const piece = await this.pieces.get(index);
      if (!piece) return;
      yield piece;
    }
  }

  /** Only a request for more shows that the earlier pieces have left, so this is when the oldest are dropped. */
  private async pull(): Promise<Uint8Array | undefined> {
    while (this.keptCost - (this.sizes[0] ?? 0) - FRAME_COST > IN_TRANSIT_BYTES) {
      const size = this.sizes.shift() as number;
      this.pieces.delete(this.first++);
      this.keptCost -= size + FRAME_COST;
      this.offset += size;
    }
    const { value, done } = await this.source.next();
    if (done) return undefined;
    this.sizes.push(value.length);
    this.keptCost += value.length + FRAME_COST;
    return value;
  }
}
