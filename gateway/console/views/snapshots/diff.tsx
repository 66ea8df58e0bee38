import { parsePatch, type StructuredPatchHunk } from "diff";
import { ChevronRight, Download, Equal } from "lucide-preact";
import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Output } from "../../../protocol/operations.js";
import type { Skipped } from "../../../protocol/schemas.js";
import { call } from "../../api/call.js";
import { Button } from "../../ui/button.js";
import { download } from "../../ui/download.js";
import { plain, plural } from "../../ui/format.js";
import { useLoad } from "../../ui/load.js";
import { Await, Badge, Empty } from "../../ui/parts.js";

type Changes = Output<"snapshot.diff">;

interface Line {
  kind: "added" | "removed" | "same" | "note";
  text: string;
  before?: number;
  after?: number;
}

/** A patch may have tens of megabytes, so more than this is drawn only when it is asked for. */
const SHOWN = { files: 100, openFiles: 10, lines: 400, lineChars: 2000 };
const TONES = { added: "good", removed: "bad", modified: "warn" } as const;
const KINDS: Record<string, Line["kind"]> = { "+": "added", "-": "removed", " ": "same" };

/** A file that became a link, or the reverse, has two parts. Binary ones have no lines. */
function hunksByPath(patch: string): Map<string, StructuredPatchHunk[]> {
  const parts = patch.split(/(?<=\n)(?=diff --git )/).filter((part) => !part.includes("\nGIT binary patch\n"));
  const files = Map.groupBy(
    parts.flatMap((part) => parsePatch(part)),
    ({ oldFileName = "", newFileName = "" }) =>
      (newFileName === "/dev/null" ? oldFileName : newFileName).slice("a/".length),
  );
  return new Map(files.entries().map(([path, found]) => [path, found.flatMap(({ hunks }) => hunks)]));
}

function* linesOf(hunks: StructuredPatchHunk[]): Generator<Line> {
  for (const [index, { oldStart, newStart, lines }] of hunks.entries()) {
    if (index > 0) yield { kind: "note", text: "⋯" };
    let [before, after] = [oldStart, newStart];
    for (const text of lines) {
      const kind = KINDS[text.charAt(0)] ?? "note";
      const [isBefore, isAfter] = [kind === "same" || kind === "removed", kind === "same" || kind === "added"];
      yield { kind, text, before: isBefore ? before++ : undefined, after: isAfter ? after++ : undefined };
    }
  }
}

function Hunks({ hunks }: { hunks: StructuredPatchHunk[] }): VNode {
  const [limit, setLimit] = useState(SHOWN.lines);
  const lines = linesOf(hunks)
    .take(limit + 1)
    .toArray();
  if (lines.length === 0)
    return (
      <p class="notice">
        No lines to show: it is binary, empty, too large or outside the workspace, or only its mode changed.
      </p>
    );
  return (
    <div class="patch">
      {lines.slice(0, limit).map(({ kind, text, before, after }, index) => (
        <div key={index} class={kind} data-before={before} data-after={after}>
          <span>{plain(text.length > SHOWN.lineChars ? `${text.slice(0, SHOWN.lineChars)} […]` : text)}</span>
        </div>
      ))}
      {lines.length > limit && <Button label="Show more lines" onClick={() => setLimit(limit + 5 * SHOWN.lines)} />}
    </div>
  );
}

function ChangedFile(props: Changes["files"][number] & { hunks?: StructuredPatchHunk[]; startsOpen: boolean }): VNode {
  const { path, change, hunks = [], startsOpen } = props;
  const [isOpen, setOpen] = useState(startsOpen && hunks.length > 0);
  return (
    <div class="call changed">
      <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <ChevronRight />
        <code class="clipped gap">{plain(path)}</code>
        <Badge tone={TONES[change]}>{change}</Badge>
      </button>
      {isOpen && <Hunks hunks={hunks} />}
    </div>
  );
}

export function SkippedFiles({ skipped }: { skipped: Skipped[] }): VNode {
  return (
    <ul class="skipped" aria-label="Left out">
      {skipped.map(({ path, reason }) => (
        <li key={path}>
          <code>{plain(path)}</code> was left out: {plain(reason)}
        </li>
      ))}
    </ul>
  );
}

function ChangedFiles({ files, patch, skipped }: Changes): VNode {
  const [limit, setLimit] = useState(SHOWN.files);
  const hunks = useMemo(() => hunksByPath(patch), [patch]);
  if (files.length + skipped.length === 0) return <Empty icon={Equal} title="No file differs" />;
  return (
    <>
      <div class="toolbar">
        <h2 class="gap">{plural(files.length, "file")} changed</h2>
        {patch && (
          <Button label="Download the patch" icon={Download} onClick={() => download("changes.patch", [patch])} />
        )}
      </div>
      {skipped.length > 0 && <SkippedFiles skipped={skipped} />}
      <div class="answer">
        {files.slice(0, limit).map((file, index) => (
          <ChangedFile key={file.path} {...file} hunks={hunks.get(file.path)} startsOpen={index < SHOWN.openFiles} />
        ))}
        {files.length > limit && <Button label="Show more files" onClick={() => setLimit(limit + SHOWN.files)} />}
      </div>
    </>
  );
}

/** Without `to`, it compares with the present. */
export function Diff({ sandbox, from, to }: { sandbox: string; from: string; to?: string }): VNode {
  const loaded = useLoad((signal) => call("snapshot.diff", { from, to }, { sandbox, signal }), [sandbox, from, to]);
  return <Await loaded={loaded}>{(changes) => <ChangedFiles {...changes} />}</Await>;
}
