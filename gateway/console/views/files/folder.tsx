import { File, Folder as FolderIcon, FolderOpen, SearchX, Trash2 } from "lucide-preact";
import type { VNode } from "preact";
import type { Output } from "../../../protocol/operations.js";
import type { FileInfo } from "../../../protocol/schemas.js";
import { call } from "../../api/call.js";
import { Button } from "../../ui/button.js";
import { bytes, count, plain } from "../../ui/format.js";
import { useLoad } from "../../ui/load.js";
import { Await, Empty, Time } from "../../ui/parts.js";
import { type Column, Table } from "../../ui/table.js";
import { askToRemove } from "./actions.js";
import { baseOf, childOf, linkTo, type Place } from "./place.js";

type Match = Output<"files.grep">["matches"][number];

const MAX_MATCHES = 1000;
const isFolder = ({ type }: FileInfo): boolean => type === "directory";

const columnsOf = (sandbox: string): Column<FileInfo>[] => [
  {
    ...{ title: "Name", look: "main", sortBy: ({ path }) => path },
    cell: (entry) => (
      <a href={linkTo(entry.path)} class={entry.type}>
        {isFolder(entry) ? <FolderIcon /> : <File />}
        {plain(baseOf(entry.path))}
      </a>
    ),
  },
  {
    ...{ title: "Size", sortBy: (entry) => (isFolder(entry) ? -1 : entry.size) },
    cell: (entry) => <span class="muted">{isFolder(entry) ? "–" : bytes(entry.size)}</span>,
  },
  { title: "Mode", look: "extra", cell: ({ mode }) => <code class="muted">{mode.toString(8)}</code> },
  {
    title: "Modified",
    look: "extra",
    sortBy: (entry) => entry.modifiedAt,
    cell: (entry) => <Time ms={entry.modifiedAt} />,
  },
  {
    ...{ title: "Actions", look: "tools" },
    cell: (entry) => (
      <Button
        label={`Delete ${plain(baseOf(entry.path))}`}
        icon={Trash2}
        look="icon"
        onClick={() => askToRemove({ sandbox, path: entry.path }, isFolder(entry))}
      />
    ),
  },
];

export function Folder({ sandbox, path }: Place): VNode {
  async function load(signal: AbortSignal): Promise<FileInfo[]> {
    const { entries } = await call("files.list", { path }, { sandbox, signal });
    return entries.sort((a, b) => Number(isFolder(b)) - Number(isFolder(a)));
  }
  return (
    <Await loaded={useLoad(load, [sandbox, path])}>
      {(entries) =>
        entries.length > 0 ? (
          <Table label="Files" columns={columnsOf(sandbox)} rows={entries} keyOf={({ path }) => path} pageSize={200} />
        ) : (
          <Empty icon={FolderOpen} title="This folder is empty" />
        )
      }
    </Await>
  );
}

export function Matches({ sandbox, path, pattern }: Place & { pattern: string }): VNode {
  const input = { path, pattern, ignoreCase: true, maxCount: MAX_MATCHES };
  const loaded = useLoad((signal) => call("files.grep", input, { sandbox, signal }), [sandbox, path, pattern]);
  const nameOf = (file: string): string => (file === path ? baseOf(file) : file.replace(childOf(path, ""), ""));
  const columns: Column<Match>[] = [
    {
      title: "Place",
      cell: (match) => (
        <a class="clipped" href={linkTo(match.path, { line: String(match.line) })}>
          {plain(nameOf(match.path))}:{match.line}
        </a>
      ),
    },
    { title: "Line", look: "main", cell: ({ text }) => <code>{plain(text.trim().slice(0, 500))}</code> },
  ];
  return (
    <Await loaded={loaded}>
      {({ matches, truncated }) => (
        <>
          {truncated && <p class="muted">These are the first {count(matches.length)} matches.</p>}
          {matches.length > 0 ? (
            <Table label="Matches" columns={columns} rows={matches} keyOf={({ path, line }) => `${path}:${line}`} />
          ) : (
            <Empty icon={SearchX} title="No line has that text" />
          )}
        </>
      )}
    </Await>
  );
}
