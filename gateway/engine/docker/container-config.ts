import type Docker from "dockerode";
import { MIB } from "../../protocol/bounds.js";
import { SKILLS, TMP } from "../../protocol/paths.js";
import { type ContainerSpec, INSTANCE_LABEL, SANDBOX_LABEL } from "../engine.js";

const CPU_PERIOD = 100_000;

/** Everything that confines a box is here. */
export function containerConfig(spec: ContainerSpec, instanceId: string): Docker.ContainerCreateOptions {
  const { memoryMb, cpus, processes } = spec.limits;
  const isGvisor = /runsc|gvisor/i.test(spec.runtime ?? "");
  const labels = { [INSTANCE_LABEL]: instanceId, [SANDBOX_LABEL]: spec.sandboxId };
  // These live in memory, inodes too. Were they allowed to fill it, the kernel would kill the executor.
  const inMemory = (share: number, access = "rw"): string =>
    `${access},exec,nosuid,nodev,mode=1777,size=${Math.floor(memoryMb * share)}m,nr_inodes=${Math.floor(memoryMb * share * 400)}`;

  return {
    Image: spec.image,
    Entrypoint: spec.command,
    Cmd: [],
    User: "1000:1000",
    WorkingDir: "/",
    Hostname: "sandbox",
    Labels: labels,
    // Without StdinOnce the executor's stdin outlives a gateway, and the next one can attach.
    OpenStdin: true,
    StdinOnce: false,
    // It makes a start much faster. Podman ignores it, hence NetworkMode too.
    NetworkDisabled: true,
    Healthcheck: { Test: ["NONE"] },
    HostConfig: {
      NetworkMode: "none",
      Runtime: spec.runtime,
      Init: true,
      AutoRemove: true,
      // The channel runs on stdout, so a log would hold every file and result.
      LogConfig: { Type: "none", Config: {} },
      ReadonlyRootfs: true,
      CapDrop: ["ALL"],
      SecurityOpt: ["no-new-privileges"],
      Memory: memoryMb * MIB,
      MemorySwap: memoryMb * MIB,
      // Unlike NanoCpus, a quota may exceed the host's cores.
      CpuPeriod: CPU_PERIOD,
      CpuQuota: Math.round(cpus * CPU_PERIOD),
      // gVisor takes several of the host's threads for each process, and dies without them. It counts them itself.
      PidsLimit: isGvisor ? 8 * processes + 128 : processes,
      Ulimits: [
        { Name: "core", Soft: 0, Hard: 0 },
        ...(isGvisor ? [{ Name: "nproc", Soft: processes, Hard: processes }] : []),
      ],
      Tmpfs: {
        [TMP]: inMemory(1 / 4, spec.readOnly.includes(TMP) ? "ro" : "rw"),
        "/dev/shm": inMemory(1 / 16),
        [SKILLS]: inMemory(1 / 16),
      },
      Mounts: spec.volumes.map(({ id, path }) => ({
        Type: "volume",
        Source: id,
        Target: path,
        ReadOnly: spec.readOnly.includes(path),
        // The engine silently makes a missing volume anew. Left without labels, such a one can be told from ours.
        VolumeOptions: {
          Labels: spec.newVolumes ? labels : {},
          NoCopy: !spec.newVolumes,
        } as Docker.MountSettings["VolumeOptions"],
      })),
    },
  };
}
