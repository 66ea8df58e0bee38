import { ArrowLeft, Camera, History, Trash2 } from "lucide-preact";
import type { VNode } from "preact";
import type { SnapshotInfo } from "../../../protocol/operations/snapshots.js";
import type { Skipped } from "../../../protocol/schemas.js";
import { call } from "../../api/call.js";
import { go, here, type Route } from "../../route.js";
import { Button } from "../../ui/button.js";
import { ask } from "../../ui/dialog.js";
import { bytes, count, moment, plain } from "../../ui/format.js";
import { useLoad } from "../../ui/load.js";
import { Await, Empty, Time } from "../../ui/parts.js";
import { type Column, Table } from "../../ui/table.js";
import { toast } from "../../ui/toasts.js";
import { Diff, SkippedFiles } from "./diff.js";

const CAUSES: Record<SnapshotInfo["cause"], string> = {
  manual: "Taken on request",
  idle: "Before going idle",
  step: "An agent's step",
  restore: "Before a restore",
  fork: "Start of the fork",
};
/** A restore's own label is only the id of the snapshot that it went back to. */
const titleOf = ({ label, cause }: SnapshotInfo): string => plain((cause !== "restore" && label) || CAUSES[cause]);

function tell(done: string, { skipped }: { skipped: Skipped[] }): void {
  if (skipped.length > 0) ask({ title: done, text: <SkippedFiles skipped={skipped} /> });
  else toast(done);
}

function askToTake(sandbox: string): void {
  ask({
    title: "Take a snapshot",
    text: "It has the workspace and the home folder as they are now.",
    fields: [{ name: "label", label: "Label", placeholder: "Optional" }],
    action: "Take",
    run: async ({ label }) =>
      tell("The snapshot is taken.", await call("snapshot.create", { label: label || undefined }, { sandbox })),
  });
}

function askToRestore(sandbox: string, snapshot: SnapshotInfo): void {
  ask({
    title: `Restore “${titleOf(snapshot)}”?`,
    text: `The files go back to ${moment(snapshot.createdAt)}. The present is saved first, as another snapshot.`,
    action: "Restore",
    run: async () => tell("The files are restored.", await call("snapshot.restore", { id: snapshot.id }, { sandbox })),
  });
}

function askToRemove(sandbox: string, snapshot: SnapshotInfo): void {
  ask({
    title: `Remove “${titleOf(snapshot)}”?`,
    text: `The files can then no longer go back to ${moment(snapshot.createdAt)}.`,
    action: "Remove",
    isDangerous: true,
    run: () => call("snapshot.remove", { id: snapshot.id }, { sandbox }),
  });
}

const columnsOf = (sandbox: string): Column<SnapshotInfo>[] => [
  { title: "Snapshot", look: "main", cell: (one) => <a href={here({ from: one.id, to: "" })}>{titleOf(one)}</a> },
  { title: "Id", look: "extra", cell: ({ id }) => <code class="muted">{id}</code> },
  { title: "Files", look: "extra", cell: ({ files }) => count(files) },
  { title: "Size", look: "extra", cell: (one) => bytes(one.bytes) },
  { title: "Taken", cell: ({ createdAt }) => <Time ms={createdAt} /> },
  {
    ...{ title: "Actions", look: "tools" },
    cell: (one) => (
      <div class="actions">
        <Button label="Restore" icon={History} look="icon" onClick={() => askToRestore(sandbox, one)} />
        <Button label="Remove" icon={Trash2} look="icon" onClick={() => askToRemove(sandbox, one)} />
      </div>
    ),
  },
];

function Comparison(props: { sandbox: string; all: SnapshotInfo[]; from: SnapshotInfo; to?: string }): VNode {
  const { sandbox, all, from, to } = props;
  const choice = (side: "from" | "to", value = ""): VNode => (
    <select
      class="gap"
      aria-label={`Compare ${side}`}
      value={value}
      onChange={({ currentTarget }) => go(here({ [side]: currentTarget.value }), "replaceState")}
    >
      {side === "to" && <option value="">The present</option>}
      {all.map((one) => (
        <option key={one.id} value={one.id}>
          {titleOf(one)}, {moment(one.createdAt)}
        </option>
      ))}
    </select>
  );
  return (
    <>
      <div class="toolbar">
        <Button label="All snapshots" icon={ArrowLeft} look="icon" onClick={() => go(here({ from: "", to: "" }))} />
        {choice("from", from.id)}
        <span class="muted">to</span>
        {choice("to", to)}
        <Button label="Restore" icon={History} onClick={() => askToRestore(sandbox, from)} />
      </div>
      <Diff sandbox={sandbox} from={from.id} to={to} />
    </>
  );
}

export function Snapshots({ sandbox, query }: { sandbox: string; query: Route["query"] }): VNode {
  const loaded = useLoad((signal) => call("snapshot.list", {}, { sandbox, signal }), [sandbox], { everyMs: 5000 });
  function content({ snapshots }: { snapshots: SnapshotInfo[] }): VNode {
    const all = snapshots.toReversed();
    const from = all.find(({ id }) => id === query.from);
    if (from) return <Comparison sandbox={sandbox} all={all} from={from} to={query.to} />;
    return (
      <>
        <div class="toolbar">
          <p class="gap muted">{all.length > 0 && "Choose one to see what has changed since."}</p>
          <Button label="Take a snapshot" icon={Camera} look="primary" onClick={() => askToTake(sandbox)} />
        </div>
        {all.length > 0 ? (
          <Table label="Snapshots" columns={columnsOf(sandbox)} rows={all} keyOf={({ id }) => id} />
        ) : (
          <Empty icon={Camera} title="No snapshots yet">
            A snapshot lets you see what changed afterwards, and go back.
          </Empty>
        )}
      </>
    );
  }
  return <Await loaded={loaded}>{content}</Await>;
}
