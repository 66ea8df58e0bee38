import { posix } from "node:path";
import { resolvePath, writableFolders } from "../protocol/paths.js";

/**
 * Models write `/workspace/src/*.py` as a pattern as readily as a path. If the pattern leads into one of `folders`,
 * absolutely or from `path`, this makes that folder the path and the rest the pattern.
 */
export function anchor(pattern: string, path: string, folders: string[]): { pattern: string; path: string } {
  const spellings = [pattern, posix.join(path, pattern)];
  for (const folder of folders.toSorted((a, b) => b.length - a.length)) {
    const whole = spellings.find(
      (spelling, index) => spelling.startsWith(`${folder}/`) && (index === 0 || folder.length > path.length),
    );
    if (whole) return { pattern: whole.slice(folder.length + 1), path: folder };
  }
  return { pattern, path };
}

/** The same for a sandbox. The tools pass "/" when the model names no path, and it does not mean the whole image. */
export function anchorInBox(
  pattern: string,
  path: string,
  workdir: string,
  more: string[] = [],
): ReturnType<typeof anchor> {
  const search = anchor(pattern, resolvePath(path, workdir), [...writableFolders(workdir), ...more]);
  return search.path === "/" ? { ...search, path: workdir } : search;
}
