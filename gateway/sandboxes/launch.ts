import type { ContainerSpec } from "../engine/engine.js";
import type { ExecutorSettings } from "../protocol/operations.js";
import { HOME, TOOLS, WORKSPACE } from "../protocol/paths.js";
import type { SandboxRow, Spec } from "../storage/sandbox-table.js";
import type { Settings } from "./settings.js";

/** Few threads and a small young generation: both count against the sandbox's limits. */
const NODE_FLAGS = ["--v8-pool-size=1", "--max-semi-space-size=2"];

/** Equal for specs that the same container can serve. `env` is not part of it, as that travels with each command. */
export function containerKey({ image, limits }: Spec, settings: Settings): string {
  return JSON.stringify([image ?? settings.image, limits.memoryMb, limits.cpus, limits.processes, limits.diskMb]);
}

export function volumesOf(sandboxId: string): Pick<SandboxRow, "workspaceVolume" | "homeVolume"> {
  return { workspaceVolume: `fumehood-${sandboxId}-workspace`, homeVolume: `fumehood-${sandboxId}-home` };
}

export function containerSpec(row: SandboxRow, settings: Settings): ContainerSpec {
  const { image = settings.image, limits } = row.spec;
  const { minFreeDiskMb, orphanTimeoutMs } = settings;
  const executor: ExecutorSettings = { sandboxId: row.id, limits, minFreeDiskMb, orphanTimeoutMs };
  return {
    sandboxId: row.id,
    image,
    limits,
    command: [`${TOOLS}/bin/executor`, ...NODE_FLAGS, `${TOOLS}/executor.cjs`, JSON.stringify(executor)],
    volumes: [
      { id: row.workspaceVolume, path: WORKSPACE },
      { id: row.homeVolume, path: HOME },
    ],
    newVolumes: !row.volumesExist,
  };
}
