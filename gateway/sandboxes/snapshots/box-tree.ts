import { download } from "../../protocol/download.js";
import { FumehoodError } from "../../protocol/errors.js";
import { ancestorsOf, HOME, WORKSPACE } from "../../protocol/paths.js";
import { type FileEntry, type Skipped, scannedEntry, type TreeEntry } from "../../protocol/schemas.js";
import { carriedFiles } from "../../protocol/tree/contents.js";
import { receiveLines } from "../../protocol/tree/lines.js";
import { SPECIAL } from "../../protocol/tree/manifest.js";
import { type Root, splitRoot } from "../../protocol/tree/roots.js";
import type { SandboxRow } from "../../storage/sandbox-table.js";
import type { Container } from "../container.js";
import { type Blobs, totalSize } from "./blobs.js";
import type { Changes, Difference, StoredTree } from "./stored-tree.js";

const DEADLINE_MS = 30 * 60_000;

export const folderOf = (root: Root, { spec }: SandboxRow): string =>
  root === "home" ? HOME : (spec.workdir ?? WORKSPACE);

/** As users are shown it: relative to the workspace, or absolute in the home folder. */
export function shownPath(path: string): string {
  const { root, rest } = splitRoot(path);
  return root === "home" ? `${HOME}/${rest}` : rest;
}

export const isSpecial = (entry?: TreeEntry): boolean => entry?.type === "skipped" && entry.reason === SPECIAL;

/** The files in a running container, as a snapshot sees them. */
export class BoxTree {
  constructor(
    private readonly container: Container,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** What changed since the scan that gave this token, or else the whole tree. */
  async scan(since: string | null): Promise<{ changes: Changes; whole: boolean; token: string }> {
    const { entries, result } = await receiveLines(scannedEntry, (sink) =>
      this.container.call("snapshot.scan", { since }, { sink, signal: this.signal, deadlineMs: DEADLINE_MS }),
    );
    const changes: Changes = new Map();
    for (const [path, entry] of entries) changes.set(path, entry.type === "removed" ? undefined : entry);
    return { changes, token: result.token, whole: result.whole || since === null };
  }

  async *read(entries: FileEntry[]): AsyncGenerator<Buffer> {
    const files = entries.map(({ path, size }) => ({ path, size }));
    yield* download((call) =>
      this.container.call(
        "snapshot.read",
        { files },
        {
          ...call,
          signal: AbortSignal.any([call.signal, this.signal].filter(Boolean) as AbortSignal[]),
          deadlineMs: DEADLINE_MS,
        },
      ),
    );
  }

  /** Makes one root's side `before` into its side `after`. Returns what it left as it was. */
  async apply(root: Root, differences: Difference[], target: StoredTree, blobs: Blobs): Promise<Skipped[]> {
    const { remove, write, left } = plan(differences);
    if (write.some((entry) => entry.type === "file" && entry.inode)) await addOtherLinks(write, target);
    const carried = carriedFiles(write);
    const replaced = carriedFiles(differences.flatMap(({ before }) => before ?? []));
    const input = {
      root,
      remove: remove.map((path) => splitRoot(path).rest),
      write: write.map((entry) => ({ ...entry, path: splitRoot(entry.path).rest })),
      growthBytes: totalSize(carried) - totalSize(replaced),
    };
    const { skipped } = await this.container
      .call("snapshot.apply", input, { body: blobs.read(carried), signal: this.signal, deadlineMs: DEADLINE_MS })
      .catch((error) => Promise.reject(FumehoodError.from(error)));
    return [...left, ...skipped.map(({ path, reason }) => ({ path: shownPath(`${root}/${path}`), reason }))];
  }
}

/** What a snapshot skipped is unknown, and is never removed. A pipe or a socket is no loss. */
function plan(differences: Difference[]): { remove: string[]; write: TreeEntry[]; left: Skipped[] } {
  const [remove, write, left] = [[] as string[], [] as TreeEntry[], [] as Skipped[]];
  const unknown = new Set<string>();
  for (const { path, before, after } of differences) {
    if (unknown.size > 0 && ancestorsOf(path).some((folder) => unknown.has(folder))) continue;
    const gap = after ?? (isSpecial(before) ? undefined : before);
    if (gap?.type === "skipped") left.push({ path: shownPath(path), reason: `no snapshot has it: ${gap.reason}` });
    if (gap?.type === "skipped" && !isSpecial(gap)) unknown.add(path);
    else if (after && after.type !== "skipped") write.push(after);
    else if (before) remove.push(path);
  }
  return { remove, write, left };
}

/** A file that is written is a new one, so all of its hard links have to be made again. */
async function addOtherLinks(write: TreeEntry[], target: StoredTree): Promise<void> {
  const paths = new Set(write.map(({ path }) => path));
  const inodes = new Set(write.flatMap((entry) => (entry.type === "file" && entry.inode) || []));
  for (const entry of await target.entries()) {
    if (entry.type === "file" && inodes.has(entry.inode as string) && !paths.has(entry.path)) write.push(entry);
  }
}
