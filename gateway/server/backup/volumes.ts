import type { Config } from "../../config.js";
import type { ContainerSpec } from "../../engine/engine.js";
import { containerSpec } from "../../sandboxes/launch.js";
import type { SandboxRow } from "../../storage/sandbox-table.js";

export const DATABASE = "gateway.db";
export const memberOf = ({ id }: SandboxRow): string => `sandboxes/${id}.tar`;

export interface Progress {
  signal: AbortSignal;
  onSandbox(done: number, total: number): void;
}

/** On the default image and the gateway's own runtime, which the engine is sure to have. */
export function volumeSpec(row: SandboxRow, config: Config, image: string): ContainerSpec {
  return containerSpec(
    { ...row, spec: { limits: { ...config.limits, diskMb: row.spec.limits.diskMb }, env: {} } },
    { ...config, image },
  );
}
