import { type Duplex, PassThrough } from "node:stream";
import { pipeline } from "node:stream/promises";
import type Docker from "dockerode";
import type { Body } from "../../protocol/bytes.js";
import { FumehoodError } from "../../protocol/errors.js";
import { TOOLS } from "../../protocol/paths.js";
import type { AttachHandlers, ContainerSpec, Engine } from "../engine.js";
import { containerConfig } from "./container-config.js";

const LIMITS = { memoryMb: 1024, cpus: 2, processes: 64, diskMb: 0 };
const STDERR_CHARS = 2000;
const SUCCESS = "it succeeded\n";

/** Each is given the volumes' paths, relative to the root. */
export const SCRIPTS = {
  // tar exits with 1 if a file changed while it was read, and the archive is whole all the same. The engine's archive
  // API would end it early, and report nothing.
  pack: 'tar --create --sparse --format=posix --numeric-owner "$@" || test $? = 1',
  unpack: "tar --extract --numeric-owner",
  own: 'chown --recursive --no-dereference 1000:1000 "$@" && chmod u+rwx "$@"',
  // Another process may be at it too, or have died half way.
  tools: `flock "$1" sh -c 'test -e $0/complete || { cp -a ${TOOLS}/. $0 && sync -f $0 && touch $0/complete; }' "$1"`,
};

export type Volumes = Pick<ContainerSpec, "sandboxId" | "volumes" | "newVolumes">;

/** A container that runs one of the scripts on some volumes, as root. */
export function helperConfig(
  spec: Volumes & Pick<ContainerSpec, "image" | "runtime">,
  instanceId: string,
  script: string,
): Docker.ContainerCreateOptions {
  const paths = spec.volumes.map(({ path }) => path.slice(1));
  const command = ["/bin/sh", "-c", `{ ${script}; } && printf '${SUCCESS}' >&2`, "sh", ...paths];
  const config = containerConfig({ ...spec, command, limits: LIMITS, readOnly: [] }, instanceId);
  const onlyReads = script === SCRIPTS.pack;
  return {
    ...config,
    // Without the instance's label, so that no sweep takes it for a stray. It ends by itself.
    Labels: {},
    // The image's own PATH starts with a folder that the sandbox can write.
    Env: ["PATH=/usr/bin:/bin"],
    // To read files whatever their mode, and to give them back their owner.
    User: "0:0",
    StdinOnce: true,
    HostConfig: {
      ...config.HostConfig,
      CapAdd: onlyReads ? ["DAC_OVERRIDE"] : ["DAC_OVERRIDE", "CHOWN", "FOWNER", "FSETID"],
      Mounts: config.HostConfig?.Mounts?.map((mount) => ({ ...mount, ReadOnly: onlyReads })),
    },
  };
}

/** Starts such a container, and yields its output. It throws at the end unless the script succeeded. */
export async function* runHelper(
  engine: Pick<Engine, "start" | "remove"> & { attach(id: string, handlers: AttachHandlers): Promise<Duplex> },
  id: string,
  input?: Body,
): AsyncGenerator<Buffer> {
  const output = new PassThrough();
  let said = "";
  let socket: Duplex | undefined;
  try {
    socket = await engine.attach(id, {
      onStdout: (bytes) => output.write(bytes) || socket?.pause(),
      onStderr(bytes) {
        said = (said + bytes).slice(-STDERR_CHARS);
      },
      onEnd: () => output.end(),
    });
    output.on("drain", () => socket?.resume());
    await engine.start(id);
    // If the input fails, tar finds its archive cut short. If tar fails, it says why.
    if (input) pipeline(input, socket).catch(() => {});
    yield* output;
    if (!said.endsWith(SUCCESS))
      throw new FumehoodError("engine_failed", `Work on a sandbox's volumes failed: ${said.trim()}.`);
  } finally {
    socket?.destroy();
    await engine.remove(id);
  }
}
