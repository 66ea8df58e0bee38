import { Pencil } from "lucide-preact";
import { type ComponentChildren, Fragment, type VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { MIB } from "../../../protocol/bounds.js";
import type { Resources } from "../../../protocol/operations/stats.js";
import type { SandboxInfo } from "../../../protocol/schemas.js";
import { Button } from "../../ui/button.js";
import { Chart, COLOURS } from "../../ui/chart.js";
import { bytes, count, moment } from "../../ui/format.js";
import { Meter, Tile, Time } from "../../ui/parts.js";
import { askForHosts } from "./actions.js";
import { percent, STATS_EVERY_MS, type Stats } from "./state.js";

const SPAN_MS = 2 * 60_000;

function Use(props: { label: string; used?: number | null; limit: number; format(value: number): string }): VNode {
  const { label, used, limit, format } = props;
  return (
    <Tile label={label} value={typeof used === "number" ? format(used) : "–"} of={`of ${format(limit)}`}>
      <Meter label={label} share={(used ?? 0) / limit} />
    </Tile>
  );
}

/** The gateway keeps no history of a sandbox, so these begin when the page is opened. */
function Charts({ resources }: { resources?: Resources | null }): VNode {
  const [samples, setSamples] = useState<Array<Partial<Resources> & { at: number }>>([]);
  useEffect(() => {
    setSamples((last) => [...last.slice(-SPAN_MS / STATS_EVERY_MS), { ...resources, at: Date.now() }]);
  }, [resources]);
  const common = { times: samples.map(({ at }) => at), spanMs: SPAN_MS };
  const series = (field: keyof Resources, colour: string) => [
    { label: "in use", colour, values: samples.map((sample) => sample[field] ?? null) },
  ];
  return (
    <div class="charts">
      <Chart {...common} title="CPU over time" series={series("cpus", COLOURS.teal)} format={percent} unit={0.05} />
      <Chart
        {...common}
        title="Memory over time"
        series={series("memoryBytes", COLOURS.violet)}
        format={bytes}
        unit={MIB}
      />
    </div>
  );
}

export function Overview({ sandbox, stats }: { sandbox: SandboxInfo; stats?: Stats }): VNode {
  const { limits, network, readOnly } = sandbox;
  const used = stats?.resources;
  const facts: Record<string, ComponentChildren> = {
    Image: <code>{sandbox.image}</code>,
    Workspace: <code>{sandbox.workdir}</code>,
    Network: (
      <>
        {network.allow.length > 0
          ? network.allow.map((host) => (
              <code key={host} class="chip">
                {host}
              </code>
            ))
          : "Closed"}
        <Button label="Change the allowed hosts" icon={Pencil} look="icon" onClick={() => askForHosts(sandbox)} />
      </>
    ),
    "Read-only folders": readOnly.join(", ") || "None",
    Created: moment(sandbox.createdAt),
    "Last used": <Time ms={sandbox.lastUsedAt} />,
  };
  return (
    <>
      <div class="tiles">
        <Use label="CPU" used={used?.cpus} limit={limits.cpus} format={percent} />
        <Use label="Memory" used={used?.memoryBytes} limit={limits.memoryMb * MIB} format={bytes} />
        <Use label="Disk" used={used?.diskBytes} limit={limits.diskMb * MIB} format={bytes} />
        <Use label="Processes and threads" used={used?.processes} limit={limits.processes} format={count} />
      </div>
      {stats && <Charts resources={used} />}
      <dl class="card facts">
        {Object.entries(facts).map(([name, value]) => (
          <Fragment key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </Fragment>
        ))}
      </dl>
    </>
  );
}
