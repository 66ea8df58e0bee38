import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Sandbox } from "../../client/index.js";
import { FumehoodError } from "../../protocol/errors.js";
import { connectOrOpen, type LocalFlags } from "../hoods.js";
import { interruptible } from "../interrupts.js";
import { FAILED, say } from "../output.js";
import { type CommandFlags, execute } from "./exec.js";
import { type SpecFlags, specOf } from "./sandboxes.js";
import { type CopyFlags, copy } from "./transfer.js";

type RunFlags = CommandFlags & SpecFlags & CopyFlags & LocalFlags & { dir: string | false; pull?: boolean };

export async function run(words: string[], flags: RunFlags): Promise<number> {
  const { dir, pull, allow = [], allowPrivate = [] } = flags;
  if (pull && !dir) throw new FumehoodError("invalid_input", "--pull needs a folder.", { hint: "Leave out --no-dir." });
  await using hood = await connectOrOpen(flags);
  return await interruptible(async (signal) => {
    const box = await hood.sandbox(specOf({ ...flags, allow: [...allow, ...allowPrivate] }));
    if (dir) await copy(box, "push", dir, flags, signal);
    const code = await execute(box, words, flags, signal);
    return signal.aborted || !pull || !dir || (await pullOrRescue(box, dir, flags)) ? code : FAILED;
  });
}

/** False if some change could not be brought back. */
async function pullOrRescue(box: Sandbox, dir: string, flags: RunFlags): Promise<boolean> {
  if ((await copy(box, "pull", dir, flags)).conflicts.length === 0) return true;
  // The sandbox is about to be destroyed, and its side of each conflict with it.
  const rescue = await mkdtemp(join(tmpdir(), "fumehood-rescued-"));
  await box.pull(rescue);
  say(`the sandbox's own versions are in ${rescue}`);
  return false;
}
