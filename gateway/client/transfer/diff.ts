import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { BOUNDS } from "../../protocol/bounds.js";
import { download } from "../../protocol/download.js";
import { FumehoodError } from "../../protocol/errors.js";
import type { Dispatch, Input } from "../../protocol/operations.js";
import type { ChangedFile, FileEntry, Skipped } from "../../protocol/schemas.js";
import { ContentReader } from "../../protocol/tree/contents.js";
import {
  bytesOf,
  type Change,
  contentOf,
  leaf,
  MAX_TEXT_BYTES,
  patchOf,
  summaryOf,
} from "../../protocol/tree/patch.js";
import type { TransferOptions } from "./plan.js";
import { planPull } from "./pull.js";

export interface DiffOptions extends Pick<TransferOptions, "ignored" | "signal"> {
  /** Compare with what was last pushed from this folder or pulled to it. */
  folder?: string;
}

export interface Diff {
  /** In git's format. Against a folder, a file that is not text or is past the limits is named without its lines. */
  patch: string;
  files: ChangedFile[];
  /** What is left out, and against a folder, those of them that changed on both sides. */
  skipped: Skipped[];
  conflicts: string[];
}

export async function diffSnapshots(
  dispatch: Dispatch,
  input: Input<"snapshot.diff">,
  signal?: AbortSignal,
): Promise<Diff> {
  return { ...(await dispatch("snapshot.diff", input, { signal })), conflicts: [] };
}

/** Since the last push, snapshot or restore, whichever came last. */
export async function diff(dispatch: Dispatch, options: DiffOptions): Promise<Diff> {
  if (options.folder !== undefined) return diffFolder(dispatch, options.folder, options);
  const { origin, hasLaterSnapshot } = await dispatch("baseline.lastPushed", {});
  if (hasLaterSnapshot) return diffSnapshots(dispatch, {}, options.signal);
  if (origin?.startsWith(`${hostname()}:`)) return diffFolder(dispatch, origin.slice(hostname().length + 1), options);
  throw new FumehoodError(
    "invalid_input",
    "The sandbox has no snapshot, and no push from this machine, to compare with.",
    {
      hint: "Take a snapshot, or name a folder: diff({ folder }).",
    },
  );
}

/** What a pull would change. The old side of each file is read from the folder. */
async function diffFolder(dispatch: Dispatch, folder: string, options: DiffOptions): Promise<Diff> {
  const { plan, host } = await planPull(dispatch, folder, options);
  const { result } = plan.outcome([]);
  const written = new Map(plan.changes.write.map((entry) => [entry.path, leaf(entry)]));
  const changes: Array<Change & { isShown: boolean }> = [];
  let room = BOUNDS.patchBytes;
  for (const path of [...result.written, ...result.removed].sort()) {
    const [before, after] = [leaf(await host.describe(path)), written.get(path)];
    const bytes = bytesOf({ path, before, after });
    const isShown = bytes <= Math.min(MAX_TEXT_BYTES, room);
    if (isShown) room -= bytes;
    if (before || after) changes.push({ path, before, after, isShown });
  }

  const files = changes.flatMap(({ after, isShown }) => (isShown && after?.type === "file" ? [after] : []));
  const stream = download((call) => dispatch("tree.contents", { files }, call), options.signal).on("error", () => {});
  const contents = new ContentReader(stream);
  const fromBox = ({ size }: FileEntry): Promise<Buffer> => contents.whole(size);

  let patch = "";
  try {
    for (const { path, before, after, isShown } of changes) {
      const fromHost = (): Buffer => readFileSync(`${host.root}/${path}`);
      const sides = isShown ? [await contentOf(before, fromHost), await contentOf(after, fromBox)] : undefined;
      patch += await patchOf({ path, before, after }, sides);
    }
  } finally {
    stream.destroy();
  }
  return { patch, files: changes.map(summaryOf), skipped: result.skipped, conflicts: result.conflicts };
}
