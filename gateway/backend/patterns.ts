import { posix } from "node:path";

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
