import { once } from "node:events";
import type { Limits, SandboxOptions } from "../../client/index.js";
import { type ClientFlags, connect, existing } from "../hoods.js";
import { interruptible } from "../interrupts.js";
import { say } from "../output.js";
import { printJson, printTable, time } from "../tables.js";

export type SpecFlags = Partial<Limits> &
  Pick<SandboxOptions, "env" | "from" | "image" | "workdir" | "runtime"> & { allow?: string[] };

export function specOf(flags: SpecFlags): SandboxOptions {
  const { env, from, image, workdir, runtime, allow, memoryMb, diskMb, cpus, processes } = flags;
  const limits = { memoryMb, diskMb, cpus, processes };
  return {
    env,
    from,
    image,
    workdir,
    runtime,
    network: allow && { allow },
    limits,
    onProgress: (line) => say(line.trim()),
  };
}

export async function list(flags: ClientFlags): Promise<void> {
  await using hood = await connect(flags);
  printTable(await hood.list(), flags, {
    NAME: ({ name }) => name,
    ID: ({ id }) => id,
    CONTAINER: ({ containerId }) => containerId?.slice(0, 12),
    "LAST USED": ({ lastUsedAt }) => time(lastUsedAt),
  });
}

export async function create(name: string, flags: ClientFlags & SpecFlags): Promise<void> {
  await using hood = await connect(flags);
  const box = await hood.sandbox(name, specOf(flags));
  if (flags.json) printJson(await box.info());
  else console.log(box.id);
}

export async function network(name: string, flags: ClientFlags & { allow?: string[]; none?: boolean }): Promise<void> {
  await using hood = await connect(flags);
  const box = await existing(hood, name);
  if (flags.allow ?? flags.none) await box.setNetwork({ allow: flags.allow ?? [] });
  const { network } = await box.info();
  if (flags.json) printJson(network);
  else if (network.allow.length > 0) console.log(network.allow.join("\n"));
  else say(`${name} may reach no host`);
}

/** One mistyped name destroys nothing. */
export async function remove(names: string[], flags: ClientFlags): Promise<void> {
  await using hood = await connect(flags);
  const boxes = await Promise.all(names.map((name) => existing(hood, name)));
  await Promise.all(boxes.map((box) => box.destroy()));
  if (flags.json) printJson(boxes.map(({ id, name }) => ({ id, name })));
}

export async function forward(
  name: string,
  ports: { local: number; remote: number },
  flags: ClientFlags,
): Promise<number> {
  await using hood = await connect(flags);
  const box = await existing(hood, name);
  const { host, port, url } = await box.forward(ports.remote, {
    localPort: ports.local,
    onError: ({ message }) => say(message),
  });
  return await interruptible(async (signal) => {
    if (flags.json) printJson({ host, port, url });
    else console.log(`${url} leads to port ${ports.remote} in the sandbox. Ctrl-C stops it.`);
    await once(signal, "abort");
    return 0;
  });
}
