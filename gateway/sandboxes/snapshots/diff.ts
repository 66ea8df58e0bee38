import { BOUNDS } from "../../protocol/bounds.js";
import type { Output } from "../../protocol/operations.js";
import type { FileEntry, Skipped } from "../../protocol/schemas.js";
import { ContentReader } from "../../protocol/tree/contents.js";
import { isGitPath, sameEntry } from "../../protocol/tree/manifest.js";
import { bytesOf, type Change, contentOf, type Leaf, leaf, patchOf, summaryOf } from "../../protocol/tree/patch.js";
import { Pacer } from "../../protocol/waiting.js";
import { hashOf } from "./blobs.js";
import { isSpecial, shownPath } from "./box-tree.js";
import type { StoredTree } from "./stored-tree.js";

export interface Side {
  tree: StoredTree;
  read(files: FileEntry[]): AsyncIterable<Uint8Array>;
}

/** The patch has the workspace alone, and only what git can apply. What it lacks of that is listed as skipped. */
export async function diff(from: Side, to: Side): Promise<Output<"snapshot.diff">> {
  const [changes, patched, skipped] = [[] as Change[], [] as Change[], [] as Skipped[]];
  let room = BOUNDS.patchBytes;
  for (const { path: inTree, before, after } of await from.tree.compare(to.tree)) {
    const change = { path: shownPath(inTree), before: leaf(before), after: leaf(after) };
    const { path } = change;
    const unknown = [before, after].find((entry) => entry?.type === "skipped" && !isSpecial(entry));
    if (isGitPath(path)) continue;
    if (unknown?.type === "skipped") skipped.push({ path, reason: unknown.reason });
    if (unknown || sameEntry(change.before, change.after)) continue;
    changes.push(change);
    if (path.startsWith("/")) continue;
    if (bytesOf(change) > room) skipped.push({ path, reason: "the patch would be too large" });
    else {
      room -= bytesOf(change);
      patched.push(change);
    }
  }

  await using oldSide = contentsOf(
    from,
    patched.map(({ before }) => before),
  );
  await using newSide = contentsOf(
    to,
    patched.map(({ after }) => after),
  );
  const pacer = new Pacer();
  let patch = "";
  for (const change of patched) {
    if (pacer.due) await pacer.rest();
    const sides = [await oldSide.next(change.before), await newSide.next(change.after)];
    if (sides.every((side) => side !== undefined)) patch += await patchOf(change, sides, true);
    else skipped.push({ path: change.path, reason: "it changed while it was being read" });
  }
  return { files: changes.map(summaryOf), patch, skipped };
}

function contentsOf(
  side: Side,
  entries: Array<Leaf | undefined>,
): AsyncDisposable & { next(entry?: Leaf): Promise<Buffer | undefined> } {
  const body = side.read(entries.filter((entry) => entry?.type === "file"));
  const reader = new ContentReader(body);
  return {
    async next(entry) {
      const bytes = await contentOf(entry, (file) => reader.whole(file.size));
      return entry?.type !== "file" || hashOf(bytes) === entry.hash ? bytes : undefined;
    },
    [Symbol.asyncDispose]: async () => void (await body[Symbol.asyncIterator]().return?.()),
  };
}
