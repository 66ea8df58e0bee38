import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Sandbox } from "../../client/index.js";
import { connect, openTemporaryHood, wantsGateway } from "../hoods.js";
import { interruptible } from "../interrupts.js";
import { FAILED, say } from "../output.js";
import { type CommandFlags, execute } from "./exec.js";
import { type SpecFlags, specOf } from "./sandboxes.js";
import { type CopyFlags, copy } from "./transfer.js";

type RunFlags = CommandFlags & SpecFlags & CopyFlags & { dir: string; pull?: boolean };

export async function run(words: string[], flags: RunFlags): Promise<number> {
  await using hood = await (wantsGateway(flags) ? connect(flags) : openTemporaryHood());
  return await interruptible(async (signal) => {
    const box = await hood.sandbox(specOf(flags));
    await copy(box, "push", flags.dir, flags, signal);
    const code = await execute(box, words, flags, signal);
    return signal.aborted || !flags.pull || (await pullOrRescue(box, flags)) ? code : FAILED;
  });
}

/** False if some change could not be brought back. */
async function pullOrRescue(box: Sandbox, flags: RunFlags): Promise<boolean> {
  if ((await copy(box, "pull", flags.dir, flags)).conflicts.length === 0) return true;
  // The sandbox is about to be destroyed, and its side of each conflict with it.
  const rescue = await mkdtemp(join(tmpdir(), "fumehood-rescued-"));
  await box.pull(rescue);
  say(`the sandbox's own versions are in ${rescue}`);
  return false;
}
