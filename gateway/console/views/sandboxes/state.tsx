import type { VNode } from "preact";
import type { Output } from "../../../protocol/operations.js";
import type { SandboxInfo } from "../../../protocol/schemas.js";
import { Badge, type Tone } from "../../ui/parts.js";

export type Stats = Output<"stats.sandboxes">["sandboxes"][number];
export type State = Stats["state"] | "stopped";

export const STATS_EVERY_MS = 2000;
/** From the most active to the least. */
export const STATES: Record<State, Tone> = { busy: "live", starting: "warn", idle: "good", stopped: "quiet" };

export const nameOf = ({ name, id }: Pick<SandboxInfo, "name" | "id">): string => name ?? id;
export const percent = (cpus: number): string => `${Math.round(cpus * 100)}%`;

export function StateBadge({ state }: { state: State }): VNode {
  return <Badge tone={STATES[state]}>{state}</Badge>;
}
