import { hash, randomUUID } from "node:crypto";
import type { Body } from "../../protocol/bytes.js";
import { FumehoodError, sentence } from "../../protocol/errors.js";
import { invalidManifest } from "../../protocol/tree/lines.js";
import { newHash } from "../../protocol/tree/manifest.js";
import type { BlobRow, BlobTable } from "../../storage/blob-table.js";
import type { PackStore } from "../../storage/pack-store.js";

export interface Content {
  hash: string;
  size: number;
}

/** One read takes in a gap up to this long, which costs less than a second read. */
const MAX_GAP_BYTES = 64 * 1024;

export const hashOf = (bytes: Uint8Array): string => hash("sha256", bytes, "base64url");
export const totalSize = (contents: Array<{ size: number }>): number =>
  contents.reduce((sum, { size }) => sum + size, 0);

export function damaged(why: string): FumehoodError {
  return new FumehoodError("snapshot_damaged", `The snapshot cannot be read: ${why}`);
}

/** One owner's contents, each stored once under its hash. What one snapshot adds goes into a pack together. */
export class Blobs {
  constructor(
    readonly table: BlobTable,
    private readonly store: PackStore,
  ) {}

  /** Returns those that are not stored, each once. The others are kept from a collection that is under way. */
  async claim<Wanted extends Content>(contents: Wanted[]): Promise<Wanted[]> {
    const missing = new Map(contents.map((content) => [content.hash, content]));
    const stored = await this.table.claim([...missing.keys()]);
    const sizes = new Map<string, number>();
    for (const [pack, blobs] of Map.groupBy(stored, ({ pack }) => pack)) {
      if (await this.store.has(pack)) for (const { hash, size } of blobs) sizes.set(hash, size);
    }
    if (contents.some(({ hash, size }) => size !== (sizes.get(hash) ?? missing.get(hash)?.size)))
      throw invalidManifest();
    return [...missing.values()].filter(({ hash }) => !sizes.has(hash));
  }

  /** Stores contents that follow one another in `body`. Returns the hashes that they did not live up to. */
  async write(contents: Content[], body: Body, admit = (open: () => Promise<void>) => open()): Promise<Set<string>> {
    const [pack, bytes] = [randomUUID(), totalSize(contents)];
    const blobs: BlobRow[] = [];
    const untrue = new Set<string>();
    let start = 0;
    const checked = verified(contents, body, ({ hash, size }, isTrue) => {
      if (isTrue) blobs.push({ hash, pack, start, size });
      else untrue.add(hash);
      start += size;
    });

    // The row comes first, so that the collector finds a pack whose writer died.
    await admit(() => this.table.openPack(pack, bytes));
    try {
      await this.store.write(pack, checked);
    } catch (error) {
      await this.removePack(pack);
      if (FumehoodError.isInstance(error) || (error as Error).name === "AbortError") throw error;
      throw new FumehoodError("storage_failed", `The snapshot could not be stored: ${sentence(error)}`, {
        cause: error,
      });
    }
    await this.table.add(blobs);
    await this.table.closePack(pack, bytes, totalSize(blobs));
    return untrue;
  }

  /** The contents, one after another. */
  async *read(contents: Content[]): AsyncGenerator<Uint8Array> {
    let isWhole = true;
    const body = this.stretches(contents.filter(({ size }) => size > 0).map(({ hash }) => hash));
    try {
      for await (const piece of verified(contents, body, (_, isTrue) => (isWhole &&= isTrue))) {
        if (!isWhole) break;
        yield piece;
      }
    } catch (error) {
      throw FumehoodError.isInstance(error, "invalid_input") ? damaged("a stored file is cut short.") : error;
    }
    if (!isWhole) throw damaged("a stored file has been altered.");
  }

  async readEach(contents: Content[]): Promise<Buffer[]> {
    const all = Buffer.concat(await Array.fromAsync(this.read(contents)));
    let end = 0;
    return contents.map(({ size }) => {
      end += size;
      return all.subarray(end - size, end);
    });
  }

  async removePack(id: string): Promise<void> {
    await this.store.remove(id);
    await this.table.deletePack(id);
  }

  /** Neighbours in a pack are read together. */
  private async *stretches(hashes: string[]): AsyncGenerator<Uint8Array> {
    const places = new Map((await this.table.locate(hashes)).map((blob) => [blob.hash, blob]));
    const blobs = hashes.map((hash) => places.get(hash));
    if (!blobs.every((blob) => blob !== undefined)) throw damaged("some of its files are no longer stored.");
    for (let done = 0; done < blobs.length; ) {
      const run = [blobs[done] as BlobRow];
      while (follows(blobs[done + run.length], run.at(-1) as BlobRow)) run.push(blobs[done + run.length] as BlobRow);
      const { pack } = run[0] as BlobRow;
      let hasBegun = false;
      try {
        for await (const piece of this.stretch(run)) {
          hasBegun = true;
          yield piece;
        }
      } catch (error) {
        if (hasBegun || (await this.store.has(pack))) throw FumehoodError.from(error);
        // The collector may have moved them since they were looked up.
        const [moved] = await this.table.locate(hashes.slice(done, done + 1));
        if (moved?.pack === pack) throw damaged(`its pack ${pack} is missing.`);
        return yield* this.stretches(hashes.slice(done));
      }
      done += run.length;
    }
  }

  private async *stretch(run: BlobRow[]): AsyncGenerator<Uint8Array> {
    const [{ pack, start }, last] = [run[0] as BlobRow, run.at(-1) as BlobRow];
    let [position, next] = [start, 0];
    for await (const piece of this.store.read(pack, start, last.start + last.size - start)) {
      const end = position + piece.length;
      const parts: Buffer[] = [];
      for (let blob = run[next]; blob && blob.start < end; blob = run[++next]) {
        parts.push(piece.subarray(Math.max(0, blob.start - position), blob.start + blob.size - position));
        if (blob.start + blob.size > end) break;
      }
      position = end;
      yield totalSize(parts.map(({ length }) => ({ size: length }))) === piece.length ? piece : Buffer.concat(parts);
    }
  }
}

function follows(blob: BlobRow | undefined, last: BlobRow): boolean {
  const gap = blob?.pack === last.pack ? blob.start - last.start - last.size : -1;
  return gap >= 0 && gap <= MAX_GAP_BYTES;
}

/** Passes on exactly the stated sizes, and says of each content, before its last bytes go, whether it has its hash. */
async function* verified(
  contents: Content[],
  body: Body,
  onContent: (content: Content, isTrue: boolean) => unknown,
): AsyncGenerator<Uint8Array> {
  let [index, seen, digest] = [0, 0, newHash()];
  const take = (piece: Uint8Array): void => {
    let used = 0;
    for (let content = contents[index]; content; content = contents[++index]) {
      const part = piece.subarray(used, used + content.size - seen);
      digest.update(part);
      used += part.length;
      seen += part.length;
      if (seen < content.size) return;
      onContent(content, digest.digest("base64url") === content.hash);
      [seen, digest] = [0, newHash()];
    }
    if (used < piece.length) throw invalidManifest();
  };
  take(new Uint8Array());
  for await (const piece of body) {
    take(piece);
    yield piece;
  }
  if (index < contents.length) throw new FumehoodError("invalid_input", "The contents ended before their stated size.");
}
