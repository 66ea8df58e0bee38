import type { VNode } from "preact";
import type { Output } from "../../../protocol/operations.js";
import type { SandboxInfo } from "../../../protocol/schemas.js";
import { Badge, type Tone } from "../../ui/parts.js";

export type Stats = Output<"stats.sandboxes">["sandboxes"][number];
export type State = Stats["state"] | "running" | "stopped";

export const STATS_EVERY_MS = 2000;
/** From the most active to the least. */
export const STATES: Record<State, Tone> = {
  busy: "live",
  starting: "warn",
  idle: "good",
  running: "good",
  stopped: "quiet",
};

/** Of several gateways, only the one that holds a container has figures for it. */
export const stateOf = ({ containerId }: SandboxInfo, stats?: Stats): State =>
  stats?.state ?? (containerId ? "running" : "stopped");
export const nameOf = ({ name, id }: Pick<SandboxInfo, "name" | "id">): string => name ?? id;
export const percent = (cpus: number): string => `${Math.round(cpus * 100)}%`;

export function StateBadge({ state }: { state: State }): VNode {
  return <Badge tone={STATES[state]}>{state}</Badge>;
}
