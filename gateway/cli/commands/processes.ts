import type { Process } from "../../client/index.js";
import { FumehoodError } from "../../protocol/errors.js";
import { type ClientFlags, connect, existing } from "../hoods.js";
import { interruptible } from "../interrupts.js";
import { say } from "../output.js";
import { outcome, printJson, printTable, time } from "../tables.js";
import { conclude, write } from "./exec.js";

export async function list(name: string, flags: ClientFlags): Promise<void> {
  await using hood = await connect(flags);
  printTable(await (await existing(hood, name)).processes(), flags, {
    ID: ({ id }) => id,
    STATE: ({ ending, exitCode }) => outcome(ending, exitCode),
    STARTED: ({ startedAt }) => time(startedAt),
    COMMAND: ({ command, terminal }) => (terminal ? `${command} (terminal)` : command),
  });
}

export async function logs(
  name: string,
  given: string | undefined,
  flags: ClientFlags & { follow?: boolean; offset?: number },
): Promise<number> {
  await using hood = await connect(flags);
  const box = await existing(hood, name);
  const id = given ?? (await box.processes()).at(-1)?.id;
  if (!id) {
    throw new FumehoodError("process_not_found", "The sandbox has no processes.", {
      hint: "Start one with `fumehood exec --detach`.",
    });
  }
  const process = box.process(id);
  return await interruptible(async (signal) => {
    let { offset: expected = 0 } = flags;
    const from = { offset: expected, signal };
    for await (const { bytes, ...page } of flags.follow ? process.follow(from) : [await process.logs(from)]) {
      if (page.offset > expected) say(`${page.offset - expected} bytes of the log are no longer kept`);
      expected = page.next;
      if (flags.json) printJson(page, 0);
      else await write("stdout", bytes);
    }
    return flags.follow ? conclude(await process.wait({ signal })) : 0;
  });
}

export async function kill(name: string, id: string, flags: ClientFlags & { signal: string }): Promise<void> {
  await using hood = await connect(flags);
  const signal = flags.signal.toUpperCase().replace(/^(SIG)?/, "SIG") as Parameters<Process["signal"]>[0];
  await (await existing(hood, name)).process(id).signal(signal);
  if (flags.json) printJson({ id, signal });
}
