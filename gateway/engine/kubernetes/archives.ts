import type { V1Pod } from "@kubernetes/client-node";
import type { ContainerSpec } from "../engine.js";
import { HELPER_LABEL, podWithVolumes } from "./pod-spec.js";
import type { PodSettings } from "./settings.js";

const BUSY = "/tmp/busy";

/** Each is given the volumes' paths, relative to the root. */
export const SCRIPTS = {
  // A restricted pod has no root to read what its user may not. Such files are opened meanwhile, and saved that way.
  // tar exits with 1 if a file changed while it was read, and the archive is whole all the same.
  pack: `closed=( -type d ! -perm -u=rx -o -type f ! -perm -u=r )
    readarray -d '' opened < <(find "$@" \\( "\${closed[@]}" \\) -printf '%#m\\0%p\\0' -exec chmod u+rX {} \\;)
    tar --create --sparse --format=posix --numeric-owner "$@"; status=$?
    for ((at = \${#opened[@]} - 2; at >= 0; at -= 2)); do chmod "\${opened[@]:at:2}"; done
    ((status <= 1))`,
  unpack: "tar --extract --preserve-permissions --no-same-owner",
};

/** The image's own PATH starts with a folder that the sandbox can write. */
const shell = (script: string): string[] => ["/usr/bin/env", "PATH=/usr/bin:/bin", "bash", "-c", script, "bash"];

export function archiveCommand({ volumes }: ContainerSpec, script: string): string[] {
  return ["/usr/bin/flock", BUSY, ...shell(script), ...volumes.map(({ path }) => path.slice(1))];
}

/** A pod in which to run one of the scripts. It waits a minute for that, and ends once it is over. */
export function archivePod(spec: ContainerSpec, settings: PodSettings, nodeName?: string): V1Pod {
  const own = { ...spec, image: settings.image, readOnly: [], limits: { ...spec.limits, memoryMb: 512, cpus: 1 } };
  const pod = podWithVolumes(own, settings, shell(`sleep 60; flock ${BUSY} true`), { [HELPER_LABEL]: "archive" });
  if (pod.spec && nodeName) {
    const onNode = { matchFields: [{ key: "metadata.name", operator: "In", values: [nodeName] }] };
    pod.spec.affinity = {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onNode] } },
    };
  }
  return pod;
}
