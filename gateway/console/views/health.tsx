import type { VNode } from "preact";
import type { Period } from "../../protocol/operations/stats.js";
import type { Output } from "../../protocol/operations.js";
import { call } from "../api/call.js";
import { here, type Route } from "../route.js";
import { Chart, COLOURS, type Series } from "../ui/chart.js";
import { count, duration } from "../ui/format.js";
import { useLoad } from "../ui/load.js";
import { Await, Choices, Heading, Meter, Tile } from "../ui/parts.js";

const MINUTES = [5, 15, 60];

function Figures({ stats, minutes }: { stats: Output<"stats.gateway">; minutes: number }): VNode {
  const { maxContainers, periodMs } = stats;
  const spanMs = minutes * 60_000;
  const now = stats.periods.at(-1) as Period;
  const periods = stats.periods.filter(({ startedAt }) => startedAt >= now.startedAt - spanMs);
  const times = periods.map(({ startedAt }) => startedAt);
  const common = { times, spanMs };
  const series = (label: string, colour: string, pick: (period: Period) => number | null): Series => ({
    ...{ label, colour, values: periods.map(pick) },
  });
  const latency = (kind: "commands" | "fileCalls"): Series[] => [
    series("median", COLOURS.teal, (period) => period[kind].p50Ms),
    series("p95", COLOURS.violet, (period) => period[kind].p95Ms),
  ];
  const total = (pick: (period: Period) => number): string => count(periods.reduce((sum, one) => sum + pick(one), 0));
  const pool = [
    series("in use", COLOURS.teal, (one) => one.containers),
    series("pooled", COLOURS.violet, (one) => one.pooled),
  ];
  const calls = [
    series("commands", COLOURS.teal, (one) => one.commands.count),
    series("file calls", COLOURS.violet, (one) => one.fileCalls.count),
  ];
  const counted = { ...common, format: count, isStepped: true };
  return (
    <>
      <div class="tiles">
        <Tile label="Containers" value={count(now.containers)} of={`of ${count(maxContainers)}`}>
          <Meter label="Containers" share={now.containers / maxContainers} />
        </Tile>
        <Tile label="Pool" value={count(now.pooled)} of="ready" />
        <Tile label="Waiting" value={count(now.queued)} of="for a container" />
        <Tile label="Commands" value={total((one) => one.commands.count)} of={`in ${minutes} min`} />
      </div>
      <div class="charts">
        <Chart {...counted} title="Pool" series={pool} />
        <Chart {...counted} title="Queue" series={[series("waiting", COLOURS.amber, (one) => one.queued)]} />
        <Chart {...common} title="Latency of commands" series={latency("commands")} format={duration} />
        <Chart {...common} title="Latency of file calls" series={latency("fileCalls")} format={duration} />
        <Chart {...counted} title={`Calls in ${duration(periodMs)}`} series={calls} />
        <Chart {...counted} title="Faults" series={[series("calls", COLOURS.red, (one) => one.faults)]} />
      </div>
    </>
  );
}

export function Health({ query }: Route): VNode {
  const loaded = useLoad((signal) => call("stats.gateway", {}, { signal }), [], { everyMs: 2500 });
  const minutes = MINUTES.find((one) => one === Number(query.minutes)) ?? 5;
  const spans = MINUTES.map((one) => ({
    to: here({ minutes: String(one) }),
    text: `${one} min`,
    isCurrent: one === minutes,
  }));
  return (
    <>
      <Heading title="Gateway" note="All tenants together. Latency includes any wait for a container.">
        <Choices look="segments" label="Span" links={spans} />
      </Heading>
      <Await loaded={loaded}>{(stats) => <Figures stats={stats} minutes={minutes} />}</Await>
    </>
  );
}
