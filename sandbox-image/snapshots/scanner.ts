import { hash, randomUUID } from "node:crypto";
import { lstatSync, readdirSync, type Stats } from "node:fs";
import { BOUNDS } from "../../gateway/protocol/bounds.js";
import { fileError } from "../../gateway/protocol/file-errors.js";
import type { ScannedEntry, TreeEntry } from "../../gateway/protocol/schemas.js";
import { describe, NOT_UTF8, skipped, tooManyEntries } from "../../gateway/protocol/tree/manifest.js";
import { isDraft } from "../../gateway/protocol/tree/pending-file.js";
import { Pacer } from "../../gateway/protocol/waiting.js";
import { isLocked, unlock } from "./locked.js";
import { mappedForWriting } from "./mapped-files.js";

/** The logs of spawned processes, which go on through a restore. */
const LEFT_OUT = "home/.fumehood";
/** With a name after it, a longer path would be past what Linux takes. */
const MAX_FOLDER_BYTES = 3700;

/** A path as it was last seen. */
interface Known {
  entry: TreeEntry;
  /** The number of the scan that found it so. */
  since: number;
  inode: number;
  /** While these two are the same, it has not changed. NaN if that cannot be relied on. */
  changedAt: number;
  children?: Map<string, Known | undefined>;
}

interface Walk {
  number: number;
  after: number;
  startedAt: number;
  found: ScannedEntry[];
  count: number;
  /** The first path of each file that has several. */
  links: Map<number, string>;
  mapped?: Set<number>;
  pacer: Pacer;
}

/**
 * Finds what changed since an earlier scan, for one lstat of each path. It goes by the inode's change time, which no
 * program can set.
 */
export class Scanner {
  /** What the last scan found closed to its own owner, outermost first. */
  locked: string[] = [];
  private readonly id = randomUUID();
  private readonly tops = new Map<string, Known["children"]>();
  private readonly removed = new Map<string, number>();
  private scans = 0;
  /** Removals up to this scan are forgotten. */
  private oldest = 0;

  constructor(
    private readonly roots: Record<string, string>,
    private readonly maxFileBytes: number,
  ) {}

  /** If `since` is not a token that it still knows, it gives the whole tree. */
  async scan(since: string | null): Promise<{ found: ScannedEntry[]; token: string; whole: boolean }> {
    const [id, earlier] = since?.split(":") ?? [];
    const whole = id !== this.id || Number(earlier) < this.oldest;
    const number = ++this.scans;
    const after = whole ? 0 : Number(earlier);
    const walk: Walk = {
      number,
      after,
      startedAt: Date.now(),
      found: [],
      count: 0,
      links: new Map(),
      pacer: new Pacer(),
    };
    this.locked = [];
    for (const [name, folder] of Object.entries(this.roots)) {
      const children = this.relist(readdirSync(folder), name, this.tops.get(name), walk);
      this.tops.set(name, children);
      await this.visit(folder, name, children, walk);
    }
    this.oldest = whole ? number : after;
    for (const [path, when] of this.removed) {
      if (when <= this.oldest) this.removed.delete(path);
      else walk.found.push({ type: "removed", path });
    }
    return { found: walk.found, token: `${this.id}:${number}`, whole };
  }

  private async visit(folder: string, base: string, children: Known["children"], walk: Walk): Promise<void> {
    for (const [name, before] of children ?? []) {
      if (walk.pacer.due) await walk.pacer.rest();
      const source = `${folder}/${name}`;
      const path = before?.entry.path ?? `${base}/${name}`;
      const stats = statOf(source);
      if (!stats) {
        this.vanished(name, path, children as Map<string, Known>, walk);
        continue;
      }
      const isSame = before?.changedAt === stats.ctimeMs && before.inode === stats.ino;
      if (isSame && stats.nlink === 1 && !before.children) this.report(before, walk);
      else await this.inspect(source, path, stats, isSame, before, walk, (known) => children?.set(name, known));
    }
  }

  private async inspect(
    source: string,
    path: string,
    stats: Stats,
    isSame: boolean,
    before: Known | undefined,
    walk: Walk,
    keep: (known: Known) => void,
  ): Promise<void> {
    if (isLocked(stats)) this.locked.push(source);
    using _ = isLocked(stats) ? unlock([source]) : undefined;
    const changedAt = isSame || this.isSettled(stats, walk) ? stats.ctimeMs : Number.NaN;
    let { entry, names } = isSame && before ? { entry: before.entry } : await this.read(source, path, stats, walk);
    if (entry.type === "file") {
      // Named after a path, so that it is the same in every container.
      const first = stats.nlink > 1 ? walk.links.getOrInsert(stats.ino, path) : undefined;
      entry = { ...entry, inode: first && hash("sha256", first, "base64url") };
    }
    const children = isSame ? before?.children : this.relist(names ?? [], path, before?.children, walk);
    const known = this.updated(before, entry, walk);
    Object.assign(known, {
      inode: stats.ino,
      changedAt: entry.type === "skipped" ? Number.NaN : changedAt,
      children: entry.type === "directory" ? children : undefined,
    });
    keep(known);
    this.report(known, walk);
    if (known.children) await this.visit(source, path, known.children, walk);
  }

  private async read(
    source: string,
    path: string,
    stats: Stats,
    { pacer }: Walk,
  ): Promise<{ entry: TreeEntry; names?: string[] }> {
    const mode = stats.mode & 0o777;
    if (stats.size > this.maxFileBytes) return { entry: skipped(path, "it is larger than the sandbox's disk limit") };
    if (!stats.isDirectory()) {
      const entry = (await describe(source, path, pacer)) ?? skipped(path, "it was being removed");
      return { entry: entry.type === "file" ? { ...entry, mode, modifiedAt: millisecondOf(source, stats) } : entry };
    }
    if (Buffer.byteLength(source) > MAX_FOLDER_BYTES) return { entry: skipped(path, "its path is too long") };
    try {
      return { entry: { type: "directory", path, mode }, names: readdirSync(source) };
    } catch (error) {
      return { entry: skipped(path, fileError(error, source).reason) };
    }
  }

  /**
   * Whether the next change is sure to show. It is not if it could fall within the same tick of the disk's clock, or
   * if a process has the file mapped and can write to a page without the kernel noticing.
   */
  private isSettled({ ctimeMs, ino }: Stats, walk: Walk): boolean {
    const tickMs = ctimeMs % 1000 === 0 ? 2000 : 20;
    walk.mapped ??= mappedForWriting();
    return ctimeMs < walk.startedAt - tickMs && !walk.mapped.has(ino);
  }

  private relist(names: string[], base: string, before: Known["children"], walk: Walk): Known["children"] {
    const wanted = names.filter((name) => `${base}/${name}` !== LEFT_OUT && !isDraft(name)).sort();
    const children = new Map(wanted.map((name) => [name, before?.get(name)]));
    for (const [name, known] of before ?? []) if (!children.has(name)) this.bury(known, walk);
    return children;
  }

  private vanished(name: string, path: string, children: Map<string, Known | undefined>, walk: Walk): void {
    const before = children.get(name);
    // Node reads a name's invalid bytes as U+FFFD, and then cannot find the file by it.
    const known = name.includes("\uFFFD") ? this.updated(before, skipped(path, NOT_UTF8), walk) : undefined;
    if (known) this.report(known, walk);
    else this.bury(before, walk);
    children.set(name, known);
  }

  private updated(before: Known | undefined, entry: TreeEntry, { number }: Walk): Known {
    if (before && (before.entry === entry || JSON.stringify(before.entry) === JSON.stringify(entry))) return before;
    this.removed.delete(entry.path);
    return { entry, since: number, inode: 0, changedAt: Number.NaN, children: undefined };
  }

  private report({ entry, since }: Known, walk: Walk): void {
    if (++walk.count > BOUNDS.treeEntries) throw tooManyEntries();
    if (since > walk.after) walk.found.push(entry);
  }

  private bury(known: Known | undefined, walk: Walk): void {
    if (known) this.removed.set(known.entry.path, walk.number);
    for (const child of known?.children?.values() ?? []) this.bury(child, walk);
  }
}

/** As a double, the last hundred nanoseconds of a millisecond round up to the next. */
function millisecondOf(source: string, { mtimeMs }: Stats): number {
  if (!Number.isInteger(mtimeMs)) return Math.floor(mtimeMs);
  const exact = lstatSync(source, { ...IF_THERE, bigint: true });
  return exact && exact.mtimeNs < BigInt(mtimeMs) * 1_000_000n ? mtimeMs - 1 : mtimeMs;
}

const IF_THERE = { throwIfNoEntry: false } as const;

/** Undefined too if a command has just closed or replaced the folder above it. */
function statOf(source: string): Stats | undefined {
  try {
    return lstatSync(source, IF_THERE);
  } catch {
    return undefined;
  }
}
