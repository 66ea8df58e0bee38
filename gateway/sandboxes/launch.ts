import type { ContainerSpec } from "../engine/engine.js";
import type { ExecutorSettings } from "../protocol/operations/executor.js";
import { HOME, TOOLS, WORKSPACE } from "../protocol/paths.js";
import type { SandboxRow, Spec } from "../storage/sandbox-table.js";
import { refuseUnlisted, resolveSpec } from "./policy.js";
import type { Settings } from "./settings.js";

/** Threads count against the process limit. No V8 flag belongs here: it would void Node's code cache and slow the start. */
const NODE_FLAGS = ["--v8-pool-size=1"];

/** Equal for specs that the same container can serve. `env` is not part of it, as that travels with each command. */
export function containerKey(spec: Spec, settings: Settings): string {
  const { image, runtime, limits } = resolveSpec(spec, settings);
  return JSON.stringify([
    image,
    runtime,
    limits.memoryMb,
    limits.cpus,
    limits.processes,
    limits.diskMb,
    spec.readOnly ?? [],
  ]);
}

export function volumesOf(unique: string): Pick<SandboxRow, "workspaceVolume" | "homeVolume"> {
  return { workspaceVolume: `fumehood-${unique}-workspace`, homeVolume: `fumehood-${unique}-home` };
}

export function containerSpec(row: SandboxRow, settings: Settings): ContainerSpec {
  refuseUnlisted(row.spec, settings);
  const { image, runtime, limits } = resolveSpec(row.spec, settings);
  const { minFreeDiskMb, orphanTimeoutMs } = settings;
  const executor: ExecutorSettings = { sandboxId: row.id, limits, minFreeDiskMb, orphanTimeoutMs };
  return {
    sandboxId: row.id,
    image,
    runtime,
    limits,
    command: [`${TOOLS}/bin/executor`, ...NODE_FLAGS, `${TOOLS}/executor.cjs`, JSON.stringify(executor)],
    volumes: [
      { id: row.workspaceVolume, path: WORKSPACE },
      { id: row.homeVolume, path: HOME },
    ],
    readOnly: row.spec.readOnly ?? [],
    newVolumes: !row.volumesExist,
  };
}
