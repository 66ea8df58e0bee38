import { mkdtemp, realpath, rm, stat } from "node:fs/promises";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import { BOUNDS } from "../../protocol/bounds.js";
import type { Body } from "../../protocol/bytes.js";
import { FumehoodError } from "../../protocol/errors.js";
import { fileError } from "../../protocol/file-errors.js";
import type { Dispatch, Input } from "../../protocol/operations.js";
import { treeEntry } from "../../protocol/schemas.js";
import { tooManyEntries } from "../../protocol/tree/manifest.js";
import type { Manifest, TransferOptions } from "./plan.js";

const MAX_LINE_BYTES = 128 * 1024;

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

/** The workspace's manifest. It comes from the box, so each entry is checked as it arrives. */
export async function boxManifest(
  dispatch: Dispatch,
  input: Input<"tree.manifest">,
  signal: AbortSignal | undefined,
): Promise<Manifest> {
  const manifest: Manifest = new Map();
  const invalid = (): FumehoodError =>
    new FumehoodError("failed", "The sandbox sent a manifest that is not valid.", { hint: "Nothing was copied." });
  let rest: Buffer = Buffer.alloc(0);
  let received = 0;

  const sink = (bytes: Buffer): void => {
    received += bytes.length;
    rest = Buffer.concat([rest, bytes]);
    for (let end = rest.indexOf("\n"); end >= 0; end = rest.indexOf("\n")) {
      try {
        const entry = treeEntry.parse(JSON.parse(rest.toString("utf8", 0, end)));
        manifest.set(entry.path, entry);
      } catch {
        throw invalid();
      }
      rest = rest.subarray(end + 1);
    }
    if (rest.length > MAX_LINE_BYTES) throw invalid();
    if (manifest.size > BOUNDS.treeEntries || received > BOUNDS.requestBytes) throw tooManyEntries();
  };
  await dispatch("tree.manifest", input, { sink, signal });
  if (rest.length > 0) throw invalid();
  return manifest;
}
