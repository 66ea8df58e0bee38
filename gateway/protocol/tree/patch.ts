// Changes to files, in git's format.
import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { deflateSync } from "node:zlib";
import { MIB } from "../bounds.js";
import type { ChangedFile, FileEntry, TreeEntry } from "../schemas.js";

/** A larger file is treated as binary. */
export const MAX_TEXT_BYTES = 2 * MIB;
/** Past this many changed lines the search for the shortest patch takes seconds, and the file is shown as replaced. */
const MAX_EDITS = 2000;
const BASE85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const NOTHING: Buffer = Buffer.alloc(0);

/** What git knows of: it has no folders. */
export type Leaf = Extract<TreeEntry, { type: "file" | "symlink" }>;
export interface Change {
  path: string;
  before?: Leaf;
  after?: Leaf;
}

export const leaf = (entry?: TreeEntry): Leaf | undefined =>
  entry?.type === "file" || entry?.type === "symlink" ? entry : undefined;
const sizeOf = (entry?: Leaf): number => (entry?.type === "file" ? entry.size : 0);
export const bytesOf = ({ before, after }: Change): number => Math.max(sizeOf(before), sizeOf(after));
export const summaryOf = ({ path, before, after }: Change): ChangedFile => ({
  path,
  change: !before ? "added" : after ? "modified" : "removed",
});

/** To git, a link's content is its target. */
export async function contentOf(
  entry: Leaf | undefined,
  read: (file: FileEntry) => Buffer | Promise<Buffer>,
): Promise<Buffer> {
  return entry?.type === "file" ? read(entry) : Buffer.from(entry?.target ?? "");
}

const modeOf = (entry: Leaf): string =>
  entry.type === "symlink" ? "120000" : entry.mode & 0o100 ? "100755" : "100644";
const isText = (bytes: Buffer): boolean => bytes.length <= MAX_TEXT_BYTES && isUtf8(bytes) && !bytes.includes(0);

/**
 * `sides` has the contents before and after. Without them the file is only named, as a binary one is unless `binary`
 * is set. git cannot apply that.
 */
export async function patchOf(change: Change, sides?: Buffer[], binary = false): Promise<string> {
  const { path, before, after } = change;
  const [oldBytes = NOTHING, newBytes = NOTHING] = sides ?? [];
  if (before && after && before.type !== after.type) {
    const removal = await patchOf({ path, before }, sides && [oldBytes, NOTHING], binary);
    return removal + (await patchOf({ path, after }, sides && [NOTHING, newBytes], binary));
  }

  const [a, b] = [quoted(`a/${path}`), quoted(`b/${path}`)];
  const [from, to] = [before ? a : "/dev/null", after ? b : "/dev/null"];
  const lines: string[] = [];
  if (!before || !after) lines.push(`${before ? "deleted" : "new"} file mode ${modeOf((before ?? after) as Leaf)}`);
  else if (modeOf(before) !== modeOf(after)) lines.push(`old mode ${modeOf(before)}`, `new mode ${modeOf(after)}`);

  if (!sides || !oldBytes.equals(newBytes)) {
    // git ends a name that has a space with a tab.
    const [oldName, newName] = [from, to].map((name) => (name.includes(" ") ? `${name}\t` : name));
    if (sides?.every(isText)) lines.push(`--- ${oldName}`, `+++ ${newName}`, await hunks(`${oldBytes}`, `${newBytes}`));
    else if (!sides || !binary) lines.push(`Binary files ${from} and ${to} differ`);
    else lines.push(`index ${objectId(before && oldBytes)}..${objectId(after && newBytes)}`, literal(newBytes));
  }
  return lines.length > 0 ? `diff --git ${a} ${b}\n${lines.join("\n")}\n` : "";
}

/** As git writes a name that has special characters. */
function quoted(name: string): string {
  const escaped = name.replace(
    /["\\]|(?=[\0-\x7f])\p{Cc}/gu,
    (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
  return escaped === name ? name : `"${escaped}"`;
}

async function hunks(oldText: string, newText: string): Promise<string> {
  const { structuredPatch } = await import("diff");
  const shortest = structuredPatch("", "", oldText, newText, "", "", { context: 3, maxEditLength: MAX_EDITS });
  const range = (start: number, count: number): string => `${count === 0 ? start - 1 : start},${count}`;
  return (shortest?.hunks ?? [replacement(oldText, newText)])
    .flatMap((hunk) => [
      `@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@`,
      hunk.lines.join("\n"),
    ])
    .join("\n");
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

function objectId(bytes: Buffer | undefined): string {
  return bytes ? createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex") : "0".repeat(40);
}

/** Deflated, in lines of up to 52 bytes. Each is a letter for its length, and then git's own base 85. */
function literal(bytes: Buffer): string {
  const deflated = deflateSync(bytes, { level: 1 });
  const padded = Buffer.concat([deflated, Buffer.alloc(3)]);
  const lines = ["GIT binary patch", `literal ${bytes.length}`];
  for (let start = 0; start < deflated.length; start += 52) {
    const length = Math.min(52, deflated.length - start);
    const line = [BASE85[9 + length]];
    for (let offset = start; offset < start + length; offset += 4) {
      const word = padded.readUInt32BE(offset);
      for (const place of [85 ** 4, 85 ** 3, 85 ** 2, 85, 1]) line.push(BASE85[Math.floor(word / place) % 85]);
    }
    lines.push(line.join(""));
  }
  return `${lines.join("\n")}\n`;
}
