import { type Dirent, readdirSync, statSync } from "node:fs";
import picomatch from "picomatch/posix.js";
import { BOUNDS } from "../../gateway/protocol/bounds.js";
import { FumehoodError, sentence } from "../../gateway/protocol/errors.js";
import { errnoOf, fileError } from "../../gateway/protocol/file-errors.js";
import type { Output, Parsed } from "../../gateway/protocol/operations.js";
import { Pacer } from "../../gateway/protocol/waiting.js";

const KERNEL_FOLDERS = new Set(["/proc", "/sys", "/dev"]);

/** Lists links without entering them, so that it cannot loop. It looks inside `.git` only if the pattern names it. */
export async function glob(
  { pattern: given, path }: Parsed<"files.glob">,
  signal: AbortSignal,
): Promise<Output<"files.glob">> {
  const foldersOnly = given.endsWith("/");
  const pattern = given.replace(/^(\.?\/)+|\/+$/g, "") || "*";
  const matcher = compile(pattern);
  const { base, negated } = picomatch.scan(pattern, { unescape: true });
  const depth = /\*\*|\{.*\/.*\}/.test(pattern) || negated ? Number.POSITIVE_INFINITY : pattern.split("/").length;
  const root = path === "/" ? "/" : `${path}/`;
  statSync(root);

  // The part of the pattern that is plain names needs no search.
  const start = negated ? "" : base === pattern ? base.slice(0, base.lastIndexOf("/") + 1) : base && `${base}/`;
  if (start.split("/").includes("..")) {
    throw new FumehoodError("invalid_input", "A pattern cannot go up with '..'.", { hint: "Search from that folder." });
  }
  const folders = [{ prefix: start, level: start.split("/").length }];
  const paths: string[] = [];
  const pacer = new Pacer();
  let chars = 0;
  let unreadable: FumehoodError | undefined;

  for (let folder = folders.pop(); folder; folder = folders.pop()) {
    if (pacer.due) await pacer.rest();
    signal.throwIfAborted();
    let entries: Dirent[] = [];
    try {
      entries = readdirSync(root + folder.prefix, { withFileTypes: true });
    } catch (error) {
      if (errnoOf(error) !== "ENOENT" && errnoOf(error) !== "ENOTDIR")
        unreadable = fileError(error, root + folder.prefix);
    }
    for (const entry of entries) {
      const relative = folder.prefix + entry.name;
      const isFolder = entry.isDirectory();
      if ((isFolder || !foldersOnly) && (relative === pattern || matcher.test(relative))) {
        chars += root.length + relative.length;
        if (paths.length === BOUNDS.results || chars > BOUNDS.resultsChars)
          return { paths: paths.sort(), truncated: true };
        paths.push(root + relative + (isFolder ? "/" : ""));
      }
      if (!isFolder || folder.level >= depth || KERNEL_FOLDERS.has(root + relative)) continue;
      if (entry.name !== ".git" || /\.git\b/.test(pattern))
        folders.push({ prefix: `${relative}/`, level: folder.level + 1 });
    }
  }
  if (unreadable && paths.length === 0) throw unreadable;
  return { paths: paths.sort(), truncated: unreadable !== undefined };
}

function compile(pattern: string): RegExp {
  try {
    // With the flag `s`, a wildcard matches a newline in a name too.
    return picomatch.makeRe(pattern, { dot: true, posix: true, strictBrackets: true, debug: true, flags: "s" });
  } catch (error) {
    throw new FumehoodError("invalid_input", `The pattern '${pattern}' is invalid: ${sentence(error)}`);
  }
}
