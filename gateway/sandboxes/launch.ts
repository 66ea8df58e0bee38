import type { ContainerSpec } from "../engine/engine.js";
import type { ExecutorSettings } from "../protocol/operations/executor.js";
import { HOME, TOOLS, WORKSPACE } from "../protocol/paths.js";
import type { SandboxRow, Spec } from "../storage/sandbox-table.js";
import { refuseUnlisted, resolveSpec } from "./policy.js";
import type { Settings } from "./settings.js";

/** Threads count against the process limit. No V8 flag belongs here: it would void Node's code cache and slow the start. */
const NODE_FLAGS = ["--v8-pool-size=1"];
/** With its own loader and libraries, so that it runs on any image. */
const NODE = [`${TOOLS}/lib/executor`, "--library-path", `${TOOLS}/lib`, `${TOOLS}/lib/runtime`];

/** Equal for specs that the same container can serve. `env` travels with each command, and `allow` stays out here. */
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
    spec.workdir,
  ]);
}

export function volumesOf(unique: string): Pick<SandboxRow, "workspaceVolume" | "homeVolume"> {
  return { workspaceVolume: `fumehood-${unique}-workspace`, homeVolume: `fumehood-${unique}-home` };
}

export function containerSpec(row: SandboxRow, settings: Settings): ContainerSpec {
  refuseUnlisted(row.spec, settings);
  const { image, runtime, limits } = resolveSpec(row.spec, settings);
  const { minFreeDiskMb, orphanTimeoutMs } = settings;
  const { workdir = WORKSPACE } = row.spec;
  const executor: ExecutorSettings = { sandboxId: row.id, workdir, limits, minFreeDiskMb, orphanTimeoutMs };
  return {
    sandboxId: row.id,
    image,
    runtime,
    limits,
    command: [...NODE, ...NODE_FLAGS, `${TOOLS}/executor.cjs`, JSON.stringify(executor)],
    volumes: [
      { id: row.workspaceVolume, path: workdir },
      { id: row.homeVolume, path: HOME },
    ],
    readOnly: row.spec.readOnly ?? [],
    newVolumes: !row.volumesExist,
  };
}
