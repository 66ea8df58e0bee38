import { isUtf8 } from "node:buffer";
import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { MIB } from "../../protocol/bounds.js";
import { FumehoodError } from "../../protocol/errors.js";
import type { Dispatch } from "../../protocol/operations.js";
import type { FileEntry, Skipped, TreeEntry } from "../../protocol/schemas.js";
import { ContentReader } from "../../protocol/tree/contents.js";
import { download } from "../content.js";
import type { TransferOptions } from "./plan.js";
import { planPull } from "./pull.js";

export interface DiffOptions extends Pick<TransferOptions, "ignored" | "signal"> {
  /** By default the one that was last pushed. */
  folder?: string;
}

export interface Diff {
  /** In git's format. A file that is not text, or is past the limits, is named without its lines. */
  patch: string;
  files: Array<{ path: string; change: "added" | "modified" | "removed" }>;
  /** What a pull would leave alone, and those of them that changed on both sides. */
  skipped: Skipped[];
  conflicts: string[];
}

const MAX_FILE_BYTES = 2 * MIB;
const MAX_TOTAL_BYTES = 32 * MIB;
/** Past this many changed lines the search for the shortest patch takes seconds, and the file is shown as replaced. */
const MAX_EDITS = 2000;

type Leaf = Extract<TreeEntry, { type: "file" | "symlink" }>;
const leaf = (entry?: TreeEntry): Leaf | undefined =>
  entry?.type === "file" || entry?.type === "symlink" ? entry : undefined;
const modeOf = (entry: Leaf): string =>
  entry.type === "symlink" ? "120000" : entry.mode & 0o100 ? "100755" : "100644";
const sizeOf = (entry?: Leaf): number => (entry?.type === "file" ? entry.size : 0);

/** What a pull would change. The old side of each file is read from the folder. */
export async function diff(dispatch: Dispatch, options: DiffOptions): Promise<Diff> {
  const { plan, host } = await planPull(dispatch, options.folder ?? (await lastPushed(dispatch)), options);
  const { result } = plan.outcome([]);
  const written = new Map(plan.changes.write.map((entry) => [entry.path, leaf(entry)]));
  const changes: Array<{ path: string; before?: Leaf; after?: Leaf; isShown: boolean }> = [];
  let room = MAX_TOTAL_BYTES;
  for (const path of [...result.written, ...result.removed].sort()) {
    const [before, after] = [leaf(await host.describe(path)), written.get(path)];
    const bytes = Math.max(sizeOf(before), sizeOf(after));
    const isShown = bytes <= Math.min(MAX_FILE_BYTES, room);
    if (isShown) room -= bytes;
    if (before || after) changes.push({ path, before, after, isShown });
  }

  const files = changes.flatMap(({ after, isShown }) => (isShown && after?.type === "file" ? [after] : []));
  const stream = download((call) => dispatch("tree.contents", { files }, call), options.signal).on("error", () => {});
  const contents = new ContentReader(stream);
  const fromBox = async ({ size }: FileEntry): Promise<Buffer> => {
    const pieces: Uint8Array[] = [];
    await contents.next(size);
    await contents.read((piece) => pieces.push(piece));
    return Buffer.concat(pieces);
  };
  const contentOf = async (
    entry: Leaf | undefined,
    read: (file: FileEntry) => Buffer | Promise<Buffer>,
  ): Promise<Buffer> => (entry?.type === "file" ? read(entry) : Buffer.from(entry?.target ?? ""));

  let patch = "";
  try {
    for (const { path, before, after, isShown } of changes) {
      const fromHost = (): Buffer => readFileSync(`${host.root}/${path}`);
      const sides = isShown ? [await contentOf(before, fromHost), await contentOf(after, fromBox)] : undefined;
      patch += await patchOf(path, before, after, sides);
    }
  } finally {
    stream.destroy();
  }
  return {
    ...{ patch, skipped: result.skipped, conflicts: result.conflicts },
    files: changes.map(({ path, before, after }) => ({
      path,
      change: !before ? "added" : after ? "modified" : "removed",
    })),
  };
}

async function lastPushed(dispatch: Dispatch): Promise<string> {
  const { origin } = await dispatch("baseline.lastPushed", {});
  if (origin?.startsWith(`${hostname()}:`)) return origin.slice(hostname().length + 1);
  throw new FumehoodError("invalid_input", "The sandbox's last push, if any, was not from this machine.", {
    hint: "Name the folder to compare with: diff({ folder }).",
  });
}

/** As git writes a name that has special characters. */
function quoted(name: string): string {
  const escaped = name.replace(
    /["\\]|(?=[\0-\x7f])\p{Cc}/gu,
    (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
  return escaped === name ? name : `"${escaped}"`;
}

async function patchOf(
  path: string,
  before: Leaf | undefined,
  after: Leaf | undefined,
  sides?: Buffer[],
): Promise<string> {
  const { structuredPatch } = await import("diff");
  const [a, b] = [quoted(`a/${path}`), quoted(`b/${path}`)];
  const lines = [`diff --git ${a} ${b}`];
  if (!before || !after) lines.push(`${before ? "deleted" : "new"} file mode ${modeOf((before ?? after) as Leaf)}`);
  else if (modeOf(before) !== modeOf(after)) lines.push(`old mode ${modeOf(before)}`, `new mode ${modeOf(after)}`);

  const [from, to] = [before ? a : "/dev/null", after ? b : "/dev/null"];
  const [oldText = "", newText = ""] = sides?.map(String) ?? [];
  if (!sides?.every((bytes) => isUtf8(bytes) && !bytes.includes(0)))
    lines.push(`Binary files ${from} and ${to} differ`);
  else if (oldText !== newText) {
    const shortest = structuredPatch("", "", oldText, newText, "", "", { context: 3, maxEditLength: MAX_EDITS });
    lines.push(`--- ${from}`, `+++ ${to}`);
    for (const hunk of shortest?.hunks ?? [replacement(oldText, newText)]) {
      const range = (start: number, count: number): string => `${count === 0 ? start - 1 : start},${count}`;
      lines.push(
        `@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@`,
        hunk.lines.join("\n"),
      );
    }
  }
  return `${lines.join("\n")}\n`;
}

function replacement(
  oldText: string,
  newText: string,
): Record<`${"old" | "new"}${"Start" | "Lines"}`, number> & { lines: string[] } {
  const marked = (mark: string, text: string): string[] =>
    (text.match(/[^\n]*\n|[^\n]+/g) ?? []).map(
      (line) => mark + (line.endsWith("\n") ? line.slice(0, -1) : `${line}\n\\ No newline at end of file`),
    );
  const [removed, added] = [marked("-", oldText), marked("+", newText)];
  return { oldStart: 1, oldLines: removed.length, newStart: 1, newLines: added.length, lines: [...removed, ...added] };
}
