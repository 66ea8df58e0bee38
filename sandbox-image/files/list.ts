import { lstatSync, readdirSync, type Stats, statSync } from "node:fs";
import { posix } from "node:path";
import { BOUNDS } from "../../gateway/protocol/bounds.js";
import { FumehoodError } from "../../gateway/protocol/errors.js";
import { errnoOf } from "../../gateway/protocol/file-errors.js";
import type { Output, Parsed } from "../../gateway/protocol/operations.js";
import type { FileInfo } from "../../gateway/protocol/schemas.js";

export function stat(path: string): FileInfo {
  let stats: Stats;
  try {
    stats = statSync(path);
  } catch {
    // A link that dangles or loops.
    stats = lstatSync(path);
  }
  return { path, type: typeOf(stats), size: stats.size, mode: stats.mode & 0o7777, modifiedAt: stats.mtimeMs };
}

function typeOf(stats: Stats): FileInfo["type"] {
  if (stats.isFile()) return "file";
  if (stats.isDirectory()) return "directory";
  return stats.isSymbolicLink() ? "symlink" : "other";
}

export function list({ path }: Parsed<"files.list">): Output<"files.list"> {
  if (!statSync(path).isDirectory()) {
    throw new FumehoodError("not_directory", `'${path}' is not a directory.`, { hint: "Name a directory instead." });
  }
  const paths = readdirSync(path).map((name) => posix.join(path, name));
  if (paths.length > BOUNDS.results || paths.reduce((sum, { length }) => sum + length, 0) > BOUNDS.resultsChars) {
    throw new FumehoodError("too_large", `'${path}' has too many entries to list (${paths.length}).`, {
      hint: "Use glob with a pattern.",
    });
  }
  const entries = paths.sort().map((child): FileInfo => {
    try {
      return stat(child);
    } catch (error) {
      if (errnoOf(error) !== "ENOENT") throw error;
      // Just removed, or named in something other than UTF-8.
      return { path: child, type: "other", size: 0, mode: 0, modifiedAt: 0 };
    }
  });
  return { entries };
}
