import { chmodSync, linkSync, lstatSync, mkdirSync, rmdirSync, type Stats, symlinkSync, unlinkSync } from "node:fs";
import { sep } from "node:path";
import { FumehoodError } from "../errors.js";
import { errnoOf, fileError } from "../file-errors.js";
import { ancestorsOf } from "../paths.js";
import type { FileEntry, Skipped, TreeChanges, TreeEntry } from "../schemas.js";
import { Pacer } from "../waiting.js";
import { ContentReader, carriedFiles } from "./contents.js";
import { newHash } from "./manifest.js";
import { PendingFile } from "./pending-file.js";

/** Why one path is left as it is, while the others go on. */
class Refusal extends Error {}

/** Errors that concern one path. Any other, such as a full disk, ends the whole transfer. */
const PATH_ERRNOS = new Set(["EACCES", "EPERM", "ENAMETOOLONG", "EINVAL", "EILSEQ", "EEXIST"]);

/**
 * Makes `changes` under `root`, and returns those that it would not make. The changes may come from a hostile box:
 * nothing is written through a link, and a file lands only if its content has the stated hash. With `force`, a folder's mode
 * does not keep its owner out.
 */
export async function applyChanges(
  root: string,
  changes: TreeChanges,
  body: AsyncIterable<Uint8Array>,
  { force = false } = {},
): Promise<Skipped[]> {
  const tree = new TreeWriter(root, new ContentReader(body), force);
  const carried = new Set<TreeEntry>(carriedFiles(changes.write));
  const skipped: Skipped[] = [];
  const pacer = new Pacer();

  async function attempt(path: string, change: () => unknown): Promise<void> {
    if (pacer.due) await pacer.rest();
    try {
      await change();
    } catch (error) {
      if (error instanceof Refusal) skipped.push({ path, reason: error.message });
      else if (PATH_ERRNOS.has(errnoOf(error) ?? "")) skipped.push({ path, reason: fileError(error, path).reason });
      else throw fileError(error, path);
    }
  }

  try {
    for (const path of changes.remove.toSorted().reverse()) await attempt(path, () => tree.remove(path));
    for (const entry of changes.write) await attempt(entry.path, () => tree.write(entry, carried.has(entry)));
  } finally {
    // Last, since a read-only folder would have refused its own files.
    for (const path of [...tree.folderModes.keys()].sort().reverse())
      await attempt(path, () => tree.setFolderMode(path));
  }
  return skipped;
}

class TreeWriter {
  readonly folderModes = new Map<string, number>();
  /** Paths known to be real folders. Forgotten whenever one is removed, as a disk may have several names for it. */
  private readonly folders = new Set<string>();
  private readonly writtenInodes = new Map<string, FileEntry>();

  constructor(
    private readonly root: string,
    private readonly contents: ContentReader,
    private readonly force: boolean,
  ) {}

  remove(path: string): void {
    const existing = this.inspect(path);
    if (existing) this.clear(path, existing);
  }

  async write(entry: TreeEntry, carried: boolean): Promise<void> {
    if (entry.type === "skipped") return;
    if (entry.type === "file" && carried) await this.contents.next(entry.size);
    const target = this.locate(entry.path);
    const existing = this.inspect(entry.path, { makeParents: true });
    if (entry.type === "file" && carried) return this.writeFile(entry, existing);
    if (entry.type === "directory") this.folderModes.set(entry.path, entry.mode);
    if (entry.type === "directory" && existing?.isDirectory()) return;

    const original = entry.type === "file" ? this.writtenInodes.get(entry.inode as string) : undefined;
    if (entry.type === "file" && (original?.hash !== entry.hash || !this.inspect(original.path)?.isFile())) {
      throw new Refusal("it is a hard link to a file that was skipped");
    }
    if (original?.path === entry.path) return;
    if (existing) this.clear(entry.path, existing);
    if (original) linkSync(this.locate(original.path), target);
    else if (entry.type === "symlink") symlinkSync(entry.target, target);
    else mkdirSync(target);
  }

  setFolderMode(path: string): void {
    if (this.inspect(path)?.isDirectory()) chmodSync(this.locate(path), this.folderModes.get(path) as number);
  }

  private async writeFile(entry: FileEntry, existing: Stats | undefined): Promise<void> {
    if (existing?.isDirectory()) this.clear(entry.path, existing);
    const file = new PendingFile(this.locate(entry.path), entry);
    await file.fill(async (append) => {
      const hash = newHash();
      await this.contents.read((piece) => {
        hash.update(piece);
        append(piece);
      });
      if (hash.digest("base64url") !== entry.hash) throw new Refusal("it changed while it was being copied");
    });
    if (entry.inode) this.writtenInodes.set(entry.inode, entry);
  }

  /** What is at `path`, once every folder above it is known to be a real one. */
  private inspect(path: string, { makeParents = false } = {}): Stats | undefined {
    for (const folder of ancestorsOf(path)) {
      if (this.folders.has(folder)) continue;
      const stats = lstatSync(this.locate(folder), { throwIfNoEntry: false });
      if (!stats?.isDirectory()) {
        if (!makeParents) return undefined;
        if (stats) throw new Refusal(`'${folder}' is a link or a file, not a folder`);
        mkdirSync(this.locate(folder));
      } else if (this.force && (stats.mode & 0o700) !== 0o700) {
        chmodSync(this.locate(folder), stats.mode | 0o700);
        this.folderModes.getOrInsert(folder, stats.mode);
      }
      this.folders.add(folder);
    }
    return lstatSync(this.locate(path), { throwIfNoEntry: false });
  }

  private clear(path: string, existing: Stats): void {
    try {
      (existing.isDirectory() ? rmdirSync : unlinkSync)(this.locate(path));
    } catch (error) {
      throw errnoOf(error) === "ENOTEMPTY" ? new Refusal("the folder holds other files") : error;
    }
    if (existing.isDirectory()) this.folders.clear();
  }

  private locate(path: string): string {
    if (sep !== "/" && /[\\:]/.test(path)) throw new FumehoodError("invalid_input", `'${path}' is no name on Windows.`);
    return `${this.root}/${path}`;
  }
}
