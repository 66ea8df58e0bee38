import {
  accessSync,
  constants,
  lstatSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  rmdirSync,
  unlinkSync,
} from "node:fs";
import { posix } from "node:path";
import { BOUNDS } from "../../gateway/protocol/bounds.js";
import { FumehoodError } from "../../gateway/protocol/errors.js";
import { errnoOf, fileError } from "../../gateway/protocol/file-errors.js";
import type { Output, Parsed } from "../../gateway/protocol/operations.js";
import { isWithin, resolvePath, SKILLS_COPY, TMP, writableFolders } from "../../gateway/protocol/paths.js";
import { ContentReader, notRegular } from "../../gateway/protocol/tree/contents.js";
import { PendingFile } from "../../gateway/protocol/tree/pending-file.js";
import { Pacer } from "../../gateway/protocol/waiting.js";
import type { DiskWatch } from "../limits/disk-watch.js";
import { workdir } from "../settings.js";

const MAX_LINKS = 40;

function refuseOutsideWritable(path: string): void {
  if (![...writableFolders(workdir), SKILLS_COPY].some((folder) => isWithin(path, folder))) {
    throw new FumehoodError("read_only", `'${path}' is outside the sandbox's writable folders.`, {
      hint: `Write under ${workdir} (or /tmp or the home folder).`,
    });
  }
}

/** Starts a write as a shell's `>` would do it: through links, keeping the mode. It also makes missing folders. */
export function beginWrite(path: string, mode?: number, links = 0): PendingFile {
  refuseOutsideWritable(path);
  const existing = lstatSync(path, { throwIfNoEntry: false });
  if (existing?.isSymbolicLink() && links < MAX_LINKS) {
    return beginWrite(posix.resolve(realpathSync.native(posix.dirname(path)), readlinkSync(path)), mode, links + 1);
  }
  if (existing) {
    if (!existing.isFile()) throw notRegular(path, existing);
    accessSync(path, constants.W_OK);
    return new PendingFile(path, { mode: mode ?? existing.mode & 0o7777 });
  }
  try {
    return new PendingFile(path, { mode });
  } catch (error) {
    if (errnoOf(error) !== "ENOENT") throw error;
    mkdirSync(posix.dirname(path), { recursive: true });
    return new PendingFile(path, { mode });
  }
}

export async function write(
  { path, overwrite = true }: Parsed<"files.write">,
  body: AsyncIterable<Buffer>,
  disk: DiskWatch,
): Promise<Output<"files.write">> {
  if (!overwrite && lstatSync(path, { throwIfNoEntry: false })) {
    throw new FumehoodError("file_changed", `'${path}' already exists.`, { hint: "Edit it, or use another path." });
  }
  await beginWrite(path).fill(async (append) => {
    for await (const piece of body) {
      if (!isWithin(path, TMP)) await disk.reserve(piece.length);
      append(piece);
    }
  });
  return {};
}

export async function writeMany(
  { files, mode }: Parsed<"files.writeMany">,
  body: AsyncIterable<Buffer>,
  disk: DiskWatch,
): Promise<Output<"files.writeMany">> {
  await disk.reserveFiles(files);
  const contents = new ContentReader(body);
  const failures: Output<"files.writeMany">["failures"] = [];
  for (const [index, file] of files.entries()) {
    await contents.next(file.size);
    const path = resolvePath(file.path, workdir);
    try {
      await beginWrite(path, mode).fill((append) => contents.read(append));
    } catch (error) {
      if (failures.push({ index, error: fileError(error, path) }) > BOUNDS.results) throw fileError(error, path);
    }
  }
  return { failures };
}

export async function remove({ path }: Parsed<"files.remove">): Promise<Output<"files.remove">> {
  if (writableFolders(workdir).some((folder) => isWithin(folder, path))) {
    throw new FumehoodError("permission_denied", `'${path}' cannot be removed.`, { hint: "Remove what is inside it." });
  }
  refuseOutsideWritable(path);
  await removeTree(Buffer.from(path), lstatSync(path).isDirectory(), new Pacer());
  return {};
}

/** `rmSync` would keep a large tree's executor silent for so long that the gateway gives it up. */
async function removeTree(path: Buffer, isFolder: boolean, pacer: Pacer): Promise<void> {
  if (pacer.due) await pacer.rest();
  if (!isFolder) return unlinkSync(path);
  for (const name of readdirSync(path, "buffer")) {
    const child = Buffer.concat([path, Buffer.from("/"), name]);
    await removeTree(child, lstatSync(child).isDirectory(), pacer);
  }
  rmdirSync(path);
}
