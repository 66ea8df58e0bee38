import { type Duplex, PassThrough } from "node:stream";
import { pipeline } from "node:stream/promises";
import type Docker from "dockerode";
import type { Body } from "../../protocol/bytes.js";
import { FumehoodError } from "../../protocol/errors.js";
import type { AttachHandlers, ContainerSpec, Engine } from "../engine.js";
import { containerConfig } from "./container-config.js";

const LIMITS = { memoryMb: 1024, cpus: 2, processes: 64, diskMb: 0 };
const STDERR_CHARS = 2000;
const SUCCESS = "tar succeeded\n";
/** tar exits with 1 if a file changed while it was read. The archive is whole all the same. */
const SCRIPTS = {
  create: 'tar --create --sparse --format=posix --numeric-owner --directory=/ "$@" || test $? = 1',
  extract: "tar --extract --numeric-owner --directory=/",
};

/**
 * A container that runs GNU tar on a sandbox's volumes. The engine's archive API would not do: when a file shrinks as
 * it is read, that ends the archive early and reports nothing.
 */
export function tarConfig(
  spec: ContainerSpec,
  instanceId: string,
  mode: keyof typeof SCRIPTS,
): Docker.ContainerCreateOptions {
  const script = `{ ${SCRIPTS[mode]}; } && printf '${SUCCESS}' >&2`;
  const command = ["/bin/sh", "-c", script, "sh", ...spec.volumes.map(({ path }) => path.slice(1))];
  const config = containerConfig({ ...spec, command, limits: LIMITS }, instanceId);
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
      CapAdd: mode === "create" ? ["DAC_OVERRIDE"] : ["DAC_OVERRIDE", "CHOWN", "FOWNER", "FSETID"],
      Mounts: config.HostConfig?.Mounts?.map((mount) => ({ ...mount, ReadOnly: mode === "create" })),
    },
  };
}

/** Starts such a container, and yields its output. It throws at the end unless tar succeeded. */
export async function* runTar(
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
      throw new FumehoodError("engine_failed", `tar failed on a sandbox's files: ${said.trim()}.`);
  } finally {
    socket?.destroy();
    await engine.remove(id);
  }
}
