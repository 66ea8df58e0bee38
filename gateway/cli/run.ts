import { fstatSync } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import type { ExecResult, Limits, Sandbox, TransferResult } from "../client/index.js";
import { BOUNDS } from "../protocol/bounds.js";
import { shellQuote } from "../protocol/shell-quote.js";
import { FAILED, printable, say } from "./output.js";
import { openTemporaryHood } from "./temporary-hood.js";

export interface RunOptions extends Partial<Limits> {
  dir: string;
  pull?: boolean;
  ignored?: boolean;
  env?: Record<string, string>;
  timeout?: number;
  image?: string;
  verbose?: boolean;
}

const TIMED_OUT = 124;
const LISTED = 5;

/** Returns the exit code. */
export async function run(words: string[], options: RunOptions): Promise<number> {
  const { dir, ignored, env, image, memoryMb, diskMb, cpus, processes } = options;
  const interrupt = new AbortController();
  const { signal } = interrupt;
  const stop = (name: NodeJS.Signals) => (): void => interrupt.abort(128 + constants.signals[name]);

  await using hood = await openTemporaryHood({ image, limits: { memoryMb, diskMb, cpus, processes } });
  // Once: a second Ctrl-C ends us at once, and the container then removes itself.
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.once(name, stop(name));
  for (const stream of [process.stdout, process.stderr]) stream.on("error", stop("SIGPIPE"));

  try {
    const box = await hood.sandbox({ env });
    report("not copied in", await box.push(dir, { ignored, signal }), options);
    const result = await execute(box, words, options, signal);
    if (signal.aborted) return signal.reason;
    if (result.notice) say(printable(result.notice));
    const pulled = !options.pull || (await pull(box, options));
    if (result.ending === "timeout") return TIMED_OUT;
    return pulled ? (result.exitCode ?? FAILED) : FAILED;
  } catch (error) {
    if (signal.aborted) return signal.reason;
    throw error;
  }
}

async function execute(box: Sandbox, words: string[], options: RunOptions, signal: AbortSignal): Promise<ExecResult> {
  // A terminal or /dev/null is not passed on, so that the command reads end of input.
  const stdin = fstatSync(0).isCharacterDevice() ? undefined : process.stdin;
  // A leading NAME=VALUE stays an assignment.
  const quote = (word: string): string =>
    word.replace(/^(\w+=)?(.*)$/s, (_, name = "", rest) => name + shellQuote(rest));
  try {
    return await box.exec(words.length === 1 ? (words[0] as string) : words.map(quote).join(" "), {
      stdin,
      signal,
      timeoutMs: options.timeout ? options.timeout * 1000 : BOUNDS.timeoutMs,
      onOutput: (_, stream, bytes) => new Promise((written) => process[stream].write(bytes, written)),
    });
  } finally {
    stdin?.destroy();
  }
}

/** False if some change could not be brought back. */
async function pull(box: Sandbox, options: RunOptions): Promise<boolean> {
  const result = await box.pull(options.dir, { ignored: options.ignored });
  const paths = [...result.written, ...result.removed.map((path) => `${path} (removed)`)];
  say(paths.length > 0 ? `pulled ${summarise(paths, options)}` : "nothing to pull");
  report("not pulled", result, options, { ignoredToo: true });
  if (result.conflicts.length === 0) return true;
  // The sandbox is about to be destroyed, and its side of each conflict with it.
  const rescue = await mkdtemp(join(tmpdir(), "fumehood-rescued-"));
  await box.pull(rescue);
  say(`the sandbox's own versions are in ${rescue}`);
  return false;
}

/** One line for each reason. What git ignores or owns is no surprise on the way in, so it takes --verbose. */
function report(what: string, { skipped }: TransferResult, options: RunOptions, { ignoredToo = false } = {}): void {
  const byReason = new Map<string, string[]>();
  for (const { path, reason } of skipped) {
    if (!byReason.get(reason)?.push(path)) byReason.set(reason, [path]);
  }
  for (const [reason, paths] of byReason) {
    const expected = /git's|cache/.test(reason) || (reason === "git ignores it" && !ignoredToo);
    if (options.verbose || !expected) say(`${what} (${printable(reason)}): ${summarise(paths, options)}`);
  }
}

function summarise(paths: string[], { verbose }: RunOptions): string {
  const shown = verbose ? paths : paths.slice(0, LISTED);
  const rest = paths.length - shown.length;
  return shown.map(printable).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}
