import { fstatSync } from "node:fs";
import type { ExecResult, Sandbox } from "../../client/index.js";
import { BOUNDS } from "../../protocol/bounds.js";
import { shellQuote } from "../../protocol/shell-quote.js";
import { type ClientFlags, connect, existingOrNew } from "../hoods.js";
import { interruptible } from "../interrupts.js";
import { FAILED, printable, say } from "../output.js";
import { printJson } from "../tables.js";

export interface CommandFlags extends ClientFlags {
  cwd?: string;
  env?: Record<string, string>;
  timeout?: number;
}

const TIMED_OUT = 124;
/** Left unquoted, so that `ps` and the audit trail show the command as it was typed. */
const PLAIN = /^[\w@%+=:,./-]+$/;

/** One word is a line for bash. Several are passed on as they are, and a leading NAME=VALUE stays an assignment. */
export function commandLine(words: string[]): string {
  const quote = (word: string): string =>
    word.replace(/^(\w+=)?(.*)$/s, (_, name = "", rest) => name + (PLAIN.test(rest) ? rest : shellQuote(rest)));
  return words.length === 1 ? (words[0] as string) : words.map(quote).join(" ");
}

/** Says what the result has to tell, and returns the exit code to pass on. */
export function conclude({ notice, ending, exitCode }: ExecResult): number {
  if (notice) say(printable(notice));
  return ending === "timeout" ? TIMED_OUT : (exitCode ?? FAILED);
}

export function write(stream: "stdout" | "stderr", bytes: Uint8Array): Promise<unknown> {
  return new Promise((written) => process[stream].write(bytes, written));
}

/** Runs the command with our own input and output. */
export async function execute(
  box: Sandbox,
  words: string[],
  flags: CommandFlags,
  signal: AbortSignal,
): Promise<number> {
  const { cwd, env, timeout, json } = flags;
  // A terminal or /dev/null is not passed on, so that the command reads end of input.
  const stdin = fstatSync(0).isCharacterDevice() ? undefined : process.stdin;
  try {
    const result = await box.exec(commandLine(words), {
      ...{ cwd, env, stdin, signal },
      timeoutMs: timeout ? timeout * 1000 : BOUNDS.timeoutMs,
      onOutput: json ? undefined : (_, stream, bytes) => write(stream, bytes),
    });
    if (json) printJson(result);
    return signal.aborted ? FAILED : conclude(result);
  } finally {
    stdin?.destroy();
  }
}

export async function exec(name: string, words: string[], flags: CommandFlags & { detach?: boolean }): Promise<number> {
  await using hood = await connect(flags);
  const box = await existingOrNew(hood, name);
  if (!flags.detach) return await interruptible((signal) => execute(box, words, flags, signal));
  const { cwd, env, timeout } = flags;
  const { id } = await box.spawn(commandLine(words), { cwd, env, stdin: false, timeoutMs: timeout && timeout * 1000 });
  if (flags.json) printJson({ id });
  else console.log(id);
  return 0;
}
