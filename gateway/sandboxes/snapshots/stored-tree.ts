import { crc32, zstdCompressSync, zstdDecompressSync } from "node:zlib";
import { BOUNDS } from "../../protocol/bounds.js";
import { byPath } from "../../protocol/paths.js";
import type { TreeEntry } from "../../protocol/schemas.js";
import { tooManyEntries } from "../../protocol/tree/manifest.js";
import { Pacer } from "../../protocol/waiting.js";
import { type Blobs, type Content, damaged, hashOf, totalSize } from "./blobs.js";

/** A stretch of the manifest, in the order of paths. */
export interface Chunk extends Content {
  first: string;
  entries: number;
  files: number;
  bytes: number;
  skipped: number;
}

export interface Difference {
  path: string;
  before?: TreeEntry;
  after?: TreeEntry;
}

/** By path. Undefined is a removal. */
export type Changes = Map<string, TreeEntry | undefined>;

/** Where a chunk starts depends on that path alone, so that equal parts of two trees make equal chunks. */
const startsChunk = (path: string): boolean => crc32(path) % 128 === 0;
const encode = (value: unknown): Buffer => zstdCompressSync(JSON.stringify(value));
const decode = <T>(bytes: Buffer): T => JSON.parse(zstdDecompressSync(bytes).toString());
const isSame = (a?: TreeEntry, b?: TreeEntry): boolean => JSON.stringify(a) === JSON.stringify(b);

/** A manifest, kept as blobs: an index of chunks. A change to one file makes one new chunk and a new index. */
export class StoredTree {
  constructor(
    private readonly blobs: Blobs,
    readonly chunks: Chunk[] = [],
    /** The chunks that are only in memory so far. */
    private readonly unstored = new Map<string, Buffer>(),
  ) {}

  static async load(blobs: Blobs, root: string | null): Promise<StoredTree> {
    if (!root) return new StoredTree(blobs);
    const found = await blobs.table.locate([root]);
    if (found.length === 0) throw damaged("its manifest is no longer stored.");
    return new StoredTree(blobs, decode((await blobs.readEach(found))[0] as Buffer));
  }

  total(what: "entries" | "files" | "bytes"): number {
    return this.chunks.reduce((sum, chunk) => sum + chunk[what], 0);
  }

  /** What has to be stored for it to be loaded again. The last is its root. */
  serialize(): Array<Content & { content: Buffer }> {
    const fresh = this.chunks.flatMap(({ hash }) => this.unstored.get(hash) ?? []);
    return [...fresh, encode(this.chunks)].map((content) => ({ content, hash: hashOf(content), size: content.length }));
  }

  async entries(chunks = this.chunks): Promise<TreeEntry[]> {
    const stored = (await this.blobs.readEach(chunks.filter(({ hash }) => !this.unstored.has(hash)))).values();
    const [lists, pacer] = [[] as TreeEntry[][], new Pacer()];
    for (const { hash } of chunks) {
      if (pacer.due) await pacer.rest();
      lists.push(decode(this.unstored.get(hash) ?? (stored.next().value as Buffer)));
    }
    return lists.flat();
  }

  /** With `whole`, `changes` is all that there is. Also returns the entries that this tree does not have as they are. */
  async with(changes: Changes, whole = false): Promise<{ tree: StoredTree; added: TreeEntry[] }> {
    const touched = whole ? this.chunks : this.touchedBy(changes);
    const entries = new Map((await this.entries(touched)).map((entry) => [entry.path, entry]));
    const added = [...changes.values()].filter((entry) => entry && !isSame(entry, entries.get(entry.path)));
    if (whole) entries.clear();
    for (const [path, entry] of changes) {
      if (entry) entries.set(path, entry);
      else entries.delete(path);
    }

    const groups: TreeEntry[][] = [];
    for (const entry of [...entries.values()].sort(byPath)) {
      if (groups.length === 0 || startsChunk(entry.path)) groups.push([]);
      groups.at(-1)?.push(entry);
    }
    const [chunks, unstored] = [[...new Set(this.chunks).difference(new Set(touched))], new Map(this.unstored)];
    const [known, pacer] = [new Set(touched.map(({ hash }) => hash)), new Pacer()];
    for (const group of groups) {
      if (pacer.due) await pacer.rest();
      const content = encode(group);
      const chunk = summarise(group, content);
      chunks.push(chunk);
      if (!known.has(chunk.hash)) unstored.set(chunk.hash, content);
    }
    chunks.sort((a, b) => (a.first < b.first ? -1 : 1));
    const tree = new StoredTree(this.blobs, chunks, unstored);
    if (tree.total("entries") > BOUNDS.treeEntries) throw tooManyEntries();
    return { tree, added: (added as TreeEntry[]).sort(byPath) };
  }

  /** In the order of paths. Chunks that both have are not read. */
  async compare(other: StoredTree): Promise<Difference[]> {
    const differences = new Map<string, Difference>();
    for (const before of await this.entriesBeyond(other)) differences.set(before.path, { path: before.path, before });
    for (const after of await other.entriesBeyond(this)) {
      const before = differences.get(after.path)?.before;
      if (isSame(before, after)) differences.delete(after.path);
      else differences.set(after.path, { path: after.path, before, after });
    }
    return [...differences.values()].sort(byPath);
  }

  private entriesBeyond(other: StoredTree): Promise<TreeEntry[]> {
    const shared = new Set(other.chunks.map(({ hash }) => hash));
    return this.entries(this.chunks.filter(({ hash }) => !shared.has(hash)));
  }

  /** A chunk that loses its first entry joins the one before it. */
  private touchedBy(changes: Changes): Chunk[] {
    const { chunks } = this;
    const touched = new Set<number>();
    for (const [path, entry] of changes) {
      let [low, high] = [0, chunks.length - 1];
      while (low < high) {
        const middle = (low + high + 1) >> 1;
        if ((chunks[middle] as Chunk).first <= path) low = middle;
        else high = middle - 1;
      }
      touched.add(low);
      if (!entry && chunks[low]?.first === path) touched.add(low - 1);
    }
    return chunks.filter((_, index) => touched.has(index));
  }
}

function summarise(entries: TreeEntry[], content: Buffer): Chunk {
  const files = entries.filter((entry) => entry.type === "file");
  return {
    first: (entries[0] as TreeEntry).path,
    hash: hashOf(content),
    size: content.length,
    entries: entries.length,
    files: files.length,
    bytes: totalSize(files),
    skipped: entries.filter(({ type }) => type === "skipped").length,
  };
}
