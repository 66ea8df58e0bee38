import { Boxes, HardDrive, Plus, SearchX } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { MIB } from "../../../protocol/bounds.js";
import type { Resources } from "../../../protocol/operations/stats.js";
import type { SandboxInfo } from "../../../protocol/schemas.js";
import { call } from "../../api/call.js";
import { go, here, href, type Route } from "../../route.js";
import { Button } from "../../ui/button.js";
import { bytes, contains, count, plain, plural } from "../../ui/format.js";
import { useLoad } from "../../ui/load.js";
import { Await, Choices, Empty, Heading, Meter, SearchBox, Tile, Time } from "../../ui/parts.js";
import { type Column, Table } from "../../ui/table.js";
import { askToCreate } from "./actions.js";
import { nameOf, percent, STATES, STATS_EVERY_MS, type State, StateBadge, stateOf } from "./state.js";

type Row = SandboxInfo & Partial<Resources> & { state: State };

const rank = ({ state }: Row): number => Object.keys(STATES).indexOf(state);

function usage(
  title: string,
  field: keyof Resources,
  limitOf: (row: Row) => number,
  format: typeof bytes,
): Column<Row> {
  function cell(row: Row): VNode {
    const used = row[field];
    if (typeof used !== "number") return <span class="usage muted">–</span>;
    return (
      <span class="usage">
        {format(used)}
        <Meter label={title} share={used / limitOf(row)} />
      </span>
    );
  }
  return { title, cell, sortBy: (row) => row[field] ?? -1, look: field === "memoryBytes" ? undefined : "extra" };
}

const COLUMNS: Column<Row>[] = [
  {
    ...{ title: "Name", look: "main", sortBy: nameOf },
    cell: (row) => <a href={href(["sandboxes", row.id])}>{plain(nameOf(row))}</a>,
  },
  { title: "State", sortBy: (row) => -rank(row), cell: ({ state }) => <StateBadge state={state} /> },
  usage("CPU", "cpus", ({ limits }) => limits.cpus, percent),
  usage("Memory", "memoryBytes", ({ limits }) => limits.memoryMb * MIB, bytes),
  usage("Disk", "diskBytes", ({ limits }) => limits.diskMb * MIB, bytes),
  {
    ...{ title: "Network", look: "extra", sortBy: ({ network }) => network.allow.length },
    cell: ({ network: { allow } }) => (
      <span class="muted" title={allow.join("\n")}>
        {allow.length > 0 ? plural(allow.length, "host") : "closed"}
      </span>
    ),
  },
  { title: "Last used", look: "extra", sortBy: (row) => row.lastUsedAt, cell: (row) => <Time ms={row.lastUsedAt} /> },
];

async function loadRows(signal: AbortSignal): Promise<Row[]> {
  const [all, live] = await Promise.all([
    call("sandbox.list", {}, { signal }),
    call("stats.sandboxes", {}, { signal }),
  ]);
  const stats = new Map(live.sandboxes.map((one) => [one.id, one]));
  const isStopped = (row: Row): number => Number(row.state === "stopped");
  // Not by activity, or rows would trade places under the pointer.
  return all.sandboxes
    .map((info): Row => ({ ...info, ...stats.get(info.id)?.resources, state: stateOf(info, stats.get(info.id)) }))
    .sort((a, b) => isStopped(a) - isStopped(b) || b.createdAt - a.createdAt);
}

function Totals({ rows }: { rows: Row[] }): VNode {
  const sum = (field: keyof Resources): number => rows.reduce((total, row) => total + (row[field] ?? 0), 0);
  const running = rows.filter(({ state }) => state !== "stopped" && state !== "starting").length;
  return (
    <div class="tiles">
      <Tile label="Running" value={count(running)} of={`of ${count(rows.length)}`} />
      <Tile label="Commands" value={count(sum("runningJobs"))} of="under way" />
      <Tile label="CPU" value={sum("cpus").toFixed(2)} of="cores" />
      <Tile label="Memory" value={bytes(sum("memoryBytes"))} />
    </div>
  );
}

export function Sandboxes({ query: { state, find = "" } }: Route): VNode {
  const loaded = useLoad(loadRows, [], { everyMs: STATS_EVERY_MS });
  const [measured, setMeasured] = useState(new Map<string, number>());
  // The engine walks every volume for this, so it is done only when asked for.
  async function measure(): Promise<void> {
    setMeasured(new Map((await call("usage", {})).sandboxes.map(({ id, bytes }) => [id, bytes])));
  }

  function list(all: Row[]): VNode {
    if (all.length === 0) {
      return (
        <Empty icon={Boxes} title="No sandboxes yet">
          Make one here, start a thread, or run <code>fumehood exec</code>.
        </Empty>
      );
    }
    const rows = all
      .filter((row) => row.state === (state ?? row.state) && contains(`${row.name ?? ""} ${row.id}`, find))
      .map((row) => ({ ...row, diskBytes: row.diskBytes ?? measured.get(row.id) }));
    const choices = Object.keys(STATES).filter((one) => one !== "running" || all.some((row) => row.state === one));
    const states = [undefined, ...choices].map((one) => ({
      ...{ to: here({ state: one }), text: one ?? "all", isCurrent: one === state },
    }));
    return (
      <>
        <Totals rows={all} />
        <div class="toolbar">
          <SearchBox
            label="Filter by name or id"
            value={find}
            onInput={(text) => go(here({ find: text }), "replaceState")}
          />
          <Choices look="segments" label="State" links={states} />
          <span class="gap" />
          <span class="extra">
            <Button label="Measure disks" icon={HardDrive} onClick={measure} />
          </span>
        </div>
        {rows.length > 0 ? (
          <Table label="Sandboxes" columns={COLUMNS} rows={rows} keyOf={({ id }) => id} />
        ) : (
          <Empty icon={SearchX} title="No sandbox matches" />
        )}
      </>
    );
  }

  return (
    <>
      <Heading title="Sandboxes" note="A stopped sandbox keeps its files, and starts again when it is used.">
        <Button label="New sandbox" icon={Plus} look="primary" onClick={askToCreate} />
      </Heading>
      <Await loaded={loaded}>{list}</Await>
    </>
  );
}
