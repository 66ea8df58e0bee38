import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { lstatSync, readdirSync, readlinkSync, type Stats } from "node:fs";
import { BOUNDS, KIB } from "../bounds.js";
import { FumehoodError } from "../errors.js";
import { fileError } from "../file-errors.js";
import type { TreeEntry } from "../schemas.js";
import { Pacer } from "../waiting.js";
import { readPieces } from "./contents.js";
import { isDraft } from "./pending-file.js";

export const newHash = (): ReturnType<typeof createHash> => createHash("sha256");

/** Each piece is hashed before another task can run, so all can share it. */
const hashing = Buffer.allocUnsafe(64 * KIB);

export const NOT_UTF8 = "its name is not UTF-8";
export const SPECIAL = "it is a pipe, socket or device";

export const skipped = (path: string, reason: string): TreeEntry => ({ type: "skipped", path, reason });

export interface WalkOptions {
  /** What the manifest calls the root. By default its children are named alone. */
  prefix?: string;
  /** A reason to list a path as skipped, `true` to leave it out altogether, or nothing to take it. */
  exclude?: (path: string) => string | boolean | undefined;
  /** Awaited before a folder's names are put to `exclude`. */
  onFolder?: (path: string, names: string[]) => Promise<void>;
}

/** Describes everything under `root`, a folder before what it holds. Links are described, never followed. */
export async function walk(root: string, { prefix = "", exclude, onFolder }: WalkOptions = {}): Promise<TreeEntry[]> {
  const entries: TreeEntry[] = [];
  const pacer = new Pacer();

  async function visit(folder: string, base: string, names: string[]): Promise<void> {
    await onFolder?.(base, names);
    for (const name of names.sort()) {
      const path = base ? `${base}/${name}` : name;
      const source = `${folder}/${name}`;
      const excluded = exclude?.(path);
      if (excluded === true || isDraft(name)) continue;
      let entry = excluded ? skipped(path, excluded) : await describe(source, path, pacer);
      let children: string[] = [];
      try {
        if (entry?.type === "directory") children = readdirSync(source);
      } catch (error) {
        entry = skipped(path, fileError(error, path).reason);
      }
      // Node reads a name's invalid bytes as U+FFFD, and then cannot find the file by it.
      if (!entry && name.includes("\uFFFD")) entry = skipped(path, NOT_UTF8);
      if (entry && entries.push(entry) > BOUNDS.treeEntries) throw tooManyEntries();
      if (children.length > 0) await visit(source, path, children);
    }
  }

  await visit(root, prefix, readdirSync(root));
  return entries;
}

export function tooManyEntries(): FumehoodError {
  return new FumehoodError("too_large", `The tree has more than ${BOUNDS.treeEntries} files and folders.`, {
    hint: "Remove or ignore those that need not travel.",
  });
}

/** The manifest entry, named `path`, for what is at `source`. Undefined if nothing is. */
export async function describe(source: string, path: string, pacer: Pacer): Promise<TreeEntry | undefined> {
  if (pacer.due) await pacer.rest();
  try {
    const stats = lstatSync(source, { throwIfNoEntry: false });
    return stats && (await entryFor(source, path, stats, pacer));
  } catch (error) {
    return skipped(path, fileError(error, path).reason);
  }
}

async function entryFor(source: string, path: string, stats: Stats, pacer: Pacer): Promise<TreeEntry> {
  const mode = stats.mode & 0o777;
  if (stats.isDirectory()) return { type: "directory", path, mode };
  if (stats.isSymbolicLink()) {
    const target = readlinkSync(source, "buffer");
    return isUtf8(target)
      ? { type: "symlink", path, target: String(target) }
      : skipped(path, "its target is not UTF-8");
  }
  if (!stats.isFile()) return skipped(path, SPECIAL);

  const hash = newHash();
  for (const piece of readPieces(source, stats.size, hashing)) {
    hash.update(piece);
    if (pacer.due) await pacer.rest();
  }
  const inode = stats.nlink > 1 ? `${stats.dev}:${stats.ino}` : undefined;
  return { type: "file", path, mode, size: stats.size, hash: hash.digest("base64url"), inode };
}

/** Whether two entries stand for the same thing. A skipped one is unknown, so it equals nothing. */
export function sameEntry(a: TreeEntry | undefined, b: TreeEntry | undefined): boolean {
  if (!a || !b) return a === b;
  if (a.type === "file" && b.type === "file") return a.hash === b.hash && a.mode === b.mode;
  if (a.type === "directory" && b.type === "directory") return a.mode === b.mode;
  return a.type === "symlink" && b.type === "symlink" && a.target === b.target;
}

/** Whether any part of `path` means `.git` on some disk: case, invisible marks and Windows' aliases included. */
export function isGitPath(path: string): boolean {
  return /(^|[/\\])(\.git[. ]*|git~\d)(:|[/\\]|$)/i.test(
    path.replace(/[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g, ""),
  );
}
