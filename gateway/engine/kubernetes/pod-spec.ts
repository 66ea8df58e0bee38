import type { V1Container, V1Pod, V1PodSpec, V1Volume, V1VolumeMount } from "@kubernetes/client-node";
import { SKILLS, TMP, TOOLS } from "../../protocol/paths.js";
import type { Limits } from "../../protocol/schemas.js";
import { type ContainerSpec, INSTANCE_LABEL, SANDBOX_LABEL } from "../engine.js";
import { WITHHELD } from "../withheld.js";
import type { PodSettings } from "./settings.js";

export const CONTAINER = "sandbox";
/** On pods that are no sandbox's container, and that end by themselves. */
export const HELPER_LABEL = "fumehood.helper";
/** The exit codes of rootfs/.fumehood/claim.sh. */
export const [FOLDER_MISSING, COPY_FAILED] = [3, 4];
const USER = 1000;
/** A bash that takes no start-up file or option from the image's variables. */
export const SHELL = [`${TOOLS}/lib/init`, "-p"];
export const SOCAT = `${TOOLS}/lib/relay`;
const SOCKET = "fumehood";
/** Joins an exec's stdio to the executor's socket, which a pod that has just started may not have yet. */
export const RELAY = [SOCAT, "-b131072", "-t0", "STDIO", `ABSTRACT-CONNECT:${SOCKET},retry=3000,interval=0.01`];

/** A sandbox's volumes are folders in one claim, since a node can attach only a few dozen disks. */
export const claimOf = ({ volumes }: Pick<ContainerSpec, "volumes">): string => volumes[0]?.id as string;

/** A command as a container's first process. */
export const underInit = (command: string[]): string[] => [...SHELL, `${TOOLS}/pod.sh`, ...command];

/** With `pod`, all that confines a box. Together they meet the `restricted` Pod Security level. */
export function container(
  { memoryMb, cpus }: Pick<Limits, "memoryMb" | "cpus">,
  { requests }: PodSettings,
  own: V1Container,
): V1Container {
  const amounts = (cores: number, mb: number): Record<string, string> => ({
    cpu: `${Math.round(cores * 1000)}m`,
    memory: `${mb}Mi`,
  });
  return {
    imagePullPolicy: "IfNotPresent",
    workingDir: "/",
    resources: {
      limits: amounts(cpus, memoryMb),
      requests: amounts(Math.min(cpus, requests.cpus), Math.min(memoryMb, requests.memoryMb)),
    },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
    // The kubelet mounts a file here that anyone may write, on the node's disk. This folder is closed to the box.
    terminationMessagePath: "/root/.termination-log",
    terminationMessagePolicy: "FallbackToLogsOnError",
    ...own,
  };
}

export function pod(settings: PodSettings, name: string, labels: Record<string, string>, own: V1PodSpec): V1Pod {
  const { nodeSelector, tolerations, priorityClassName, annotations, instanceId } = settings;
  return {
    metadata: {
      generateName: `fumehood-${name}-`,
      labels: { ...settings.labels, ...labels, [INSTANCE_LABEL]: instanceId },
      annotations,
    },
    spec: {
      ...{ nodeSelector, tolerations, priorityClassName },
      imagePullSecrets: settings.imagePullSecrets.map((name) => ({ name })),
      hostname: "sandbox",
      restartPolicy: "Never",
      // 0 would remove the pod's record while its processes still ran.
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      // A lookup then fails at once, instead of waiting for a server that the policy keeps away.
      dnsPolicy: "None",
      dnsConfig: { nameservers: ["127.0.0.1"] },
      securityContext: {
        ...{ runAsNonRoot: true, runAsUser: USER, runAsGroup: USER, fsGroup: USER },
        // Otherwise each start would make every file writable by the group.
        fsGroupChangePolicy: "OnRootMismatch",
        seccompProfile: { type: "RuntimeDefault" },
      },
      ...own,
    },
  };
}

export function sandboxPod(spec: ContainerSpec, settings: PodSettings): V1Pod {
  return podWithVolumes(spec, settings, [...spec.command, SOCKET]);
}

export function podWithVolumes(spec: ContainerSpec, settings: PodSettings, command: string[], labels = {}): V1Pod {
  const { image, limits, volumes, readOnly, sandboxId } = spec;
  // Were these allowed to fill the memory, the kernel would kill the executor.
  const inMemory = Object.entries({ [TMP]: 1 / 4, "/dev/shm": 1 / 16, [SKILLS]: 1 / 16 }).map(([path, share]) => ({
    path,
    name: path.split("/").at(-1) as string,
    emptyDir: { medium: "Memory", sizeLimit: `${Math.floor(limits.memoryMb * share)}Mi` },
  }));
  const tools = toolsFor(spec, settings);

  const prepare = container(limits, settings, {
    name: "claim",
    image,
    command: [...SHELL, `${TOOLS}/claim.sh`, spec.newVolumes ? "new" : "old", ...volumes.map(({ path }) => path)],
    volumeMounts: [{ name: "claim", mountPath: "/.claim" }, ...tools.mounts],
  });
  const writable: V1VolumeMount[] = [
    ...volumes.map(({ path }, index) => ({ name: "claim", subPath: `volume-${index}`, mountPath: path })),
    ...inMemory.map(({ name, path }) => ({ name, mountPath: path })),
  ];
  const main = container(limits, settings, {
    name: CONTAINER,
    image,
    command: underInit(command),
    env: [{ name: "FUMEHOOD_WITHHELD", value: WITHHELD.join(" ") }],
    volumeMounts: [
      ...writable.map((mount) => ({ ...mount, readOnly: readOnly.includes(mount.mountPath) })),
      ...tools.mounts,
    ],
  });

  return pod(
    settings,
    sandboxId,
    { ...labels, [SANDBOX_LABEL]: sandboxId },
    {
      runtimeClassName: spec.runtime,
      initContainers: [...tools.copiers, prepare],
      containers: [main],
      volumes: [
        { name: "claim", persistentVolumeClaim: { claimName: claimOf(spec) } },
        ...inMemory.map(({ name, emptyDir }) => ({ name, emptyDir })),
        ...tools.volumes,
      ],
    },
  );
}

/** Any other image gets a copy of the default image's executor and tools. */
function toolsFor(
  { image, limits }: ContainerSpec,
  settings: PodSettings,
): { copiers: V1Container[]; volumes: V1Volume[]; mounts: V1VolumeMount[] } {
  if (image === settings.image) return { copiers: [], volumes: [], mounts: [] };
  const copier = container(limits, settings, {
    name: "tools",
    image: settings.image,
    command: ["/bin/cp", "-dR", `${TOOLS}/.`, "/mnt"],
    volumeMounts: [{ name: "tools", mountPath: "/mnt" }],
  });
  return {
    copiers: [copier],
    volumes: [{ name: "tools", emptyDir: {} }],
    mounts: [{ name: "tools", mountPath: TOOLS, readOnly: true }],
  };
}
