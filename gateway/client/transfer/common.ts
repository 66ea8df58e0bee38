import { mkdtemp, realpath, rm, stat } from "node:fs/promises";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import type { Body } from "../../protocol/bytes.js";
import { FumehoodError } from "../../protocol/errors.js";
import { fileError } from "../../protocol/file-errors.js";
import type { Dispatch, Input } from "../../protocol/operations.js";
import { treeEntry } from "../../protocol/schemas.js";
import { receiveLines } from "../../protocol/tree/lines.js";
import type { Manifest, TransferOptions } from "./plan.js";

/** The folder's real path, and the name under which the gateway keeps what was last pushed from or pulled to it. */
export async function locateFolder(folder: string): Promise<{ root: string; origin: string }> {
  try {
    const root = await realpath(folder);
    if ((await stat(root)).isDirectory()) return { root, origin: `${hostname()}:${root}` };
    throw new FumehoodError("not_directory", `'${folder}' is not a directory.`, { hint: "Name a folder instead." });
  } catch (error) {
    throw fileError(error, folder);
  }
}

export async function withScratchFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "fumehood-"));
  return work(folder).finally(() => rm(folder, { recursive: true, force: true }));
}

export async function* withProgress(
  contents: Body,
  files: Array<{ size: number }>,
  { onProgress }: TransferOptions,
): AsyncGenerator<Uint8Array> {
  const totalBytes = files.reduce((sum, { size }) => sum + size, 0);
  let doneBytes = 0;
  for await (const piece of contents) {
    doneBytes += piece.length;
    onProgress?.({ doneBytes, totalBytes });
    yield piece;
  }
}

export async function boxManifest(
  dispatch: Dispatch,
  input: Input<"tree.manifest">,
  signal: AbortSignal | undefined,
): Promise<Manifest> {
  return (await receiveLines(treeEntry, (sink) => dispatch("tree.manifest", input, { sink, signal }))).entries;
}
