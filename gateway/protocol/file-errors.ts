import { type ErrorCode, FumehoodError, sentence } from "./errors.js";

const MAX_PATH_CHARS = 4096;

const BY_ERRNO: Record<string, [ErrorCode, string]> = {
  ENOENT: ["file_not_found", "was not found"],
  EISDIR: ["is_directory", "is a directory"],
  ENOTDIR: ["not_directory", "has a file where a directory should be"],
  EEXIST: ["not_directory", "has a file where a directory should be"],
  EACCES: ["permission_denied", "cannot be accessed: permission denied"],
  EPERM: ["permission_denied", "cannot be accessed: permission denied"],
  EROFS: ["read_only", "is on a read-only file system"],
  ENOSPC: ["disk_full", "cannot be written: no space is left"],
  ENXIO: ["not_regular_file", "is not a regular file"],
  ERR_INVALID_ARG_VALUE: ["invalid_input", "holds a NUL character"],
  ELOOP: ["invalid_input", "leads through too many links"],
  ENAMETOOLONG: ["invalid_input", "is too long a name"],
};

export function errnoOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** Turns the error of a file system call on `path` into ours. */
export function fileError(error: unknown, path: string): FumehoodError {
  if (FumehoodError.isInstance(error)) return error;
  const known = BY_ERRNO[errnoOf(error) ?? ""];
  if (known) return new FumehoodError(known[0], `'${path.slice(0, MAX_PATH_CHARS)}' ${known[1]}.`);
  return new FumehoodError("failed", `'${path}': ${sentence(error)}`);
}
