import type { Sandbox, TransferOptions, TransferResult } from "../../client/index.js";
import { type ClientFlags, connect, existing, existingOrNew } from "../hoods.js";
import { interruptible } from "../interrupts.js";
import { FAILED, printable, say } from "../output.js";
import { ProgressLine } from "../progress.js";
import { printJson, size } from "../tables.js";

export interface CopyFlags extends ClientFlags {
  ignored?: boolean;
  overwrite?: boolean;
  verbose?: boolean;
}

type Direction = "push" | "pull";
const LISTED = 5;

export const push = (name: string, folder: string, flags: CopyFlags): Promise<number> =>
  transfer("push", name, folder, flags);
export const pull = (name: string, folder: string, flags: CopyFlags): Promise<number> =>
  transfer("pull", name, folder, flags);

async function transfer(direction: Direction, name: string, folder: string, flags: CopyFlags): Promise<number> {
  await using hood = await connect(flags);
  const box = await (direction === "push" ? existingOrNew : existing)(hood, name);
  return await interruptible(async (signal) => {
    const result = await copy(box, direction, folder, flags, signal);
    if (flags.json) printJson(result);
    else if (direction === "push") tellChanges(direction, result, flags);
    if (result.conflicts.length === 0) return 0;
    say("--overwrite replaces what changed on both sides");
    return FAILED;
  });
}

/** Shows its progress, and then what was skipped. It says what a pull changed, since those are the user's files. */
export async function copy(
  box: Sandbox,
  direction: Direction,
  folder: string,
  flags: CopyFlags,
  signal?: AbortSignal,
): Promise<TransferResult> {
  const progress = new ProgressLine();
  const onProgress: TransferOptions["onProgress"] = ({ doneBytes, totalBytes }) => {
    if (doneBytes < totalBytes) progress.show(() => `${direction}ed ${size(doneBytes)} of ${size(totalBytes)}`);
  };
  const options = { ignored: flags.ignored, overwrite: flags.overwrite, signal, onProgress };
  const result = await box[direction](folder, options).finally(() => progress.clear());
  if (direction === "pull") tellChanges(direction, result, flags);
  tellSkipped(direction, result, flags);
  return result;
}

function tellChanges(direction: Direction, { written, removed }: TransferResult, flags: CopyFlags): void {
  const paths = [...written, ...removed.map((path) => `${path} (removed)`)];
  say(paths.length > 0 ? `${direction}ed ${summarise(paths, flags)}` : `nothing to ${direction}`);
}

/** One line for each reason. What git ignores or owns is no surprise on the way in, so it takes --verbose. */
function tellSkipped(direction: Direction, { skipped }: TransferResult, flags: CopyFlags): void {
  const byReason = new Map<string, string[]>();
  for (const { path, reason } of skipped) {
    if (!byReason.get(reason)?.push(path)) byReason.set(reason, [path]);
  }
  const what = direction === "push" ? "not copied in" : "not pulled";
  for (const [reason, paths] of byReason) {
    const expected = /git's|cache/.test(reason) || (reason === "git ignores it" && direction === "push");
    if (flags.verbose || !expected) say(`${what} (${printable(reason)}): ${summarise(paths, flags)}`);
  }
}

function summarise(paths: string[], { verbose }: CopyFlags): string {
  const shown = verbose ? paths : paths.slice(0, LISTED);
  const rest = paths.length - shown.length;
  return shown.map(printable).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}
