import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

export interface Served extends AsyncDisposable {
  child: ChildProcess;
  output: { stdout: string; stderr: string };
  url: string;
  /** The admin's, on a data folder's first start. */
  token?: string;
  /** Resolves with its exit code. */
  stop(signal?: NodeJS.Signals): Promise<number | null>;
}

/** Starts a real `fumehood serve` on a free port. `through` is a command that becomes it, such as nsenter. */
export async function serve(
  dataDir: string,
  config: object = {},
  { cli = CLI, env = {}, through = [] as string[] } = {},
): Promise<Served> {
  const file = join(dataDir, "config.json");
  mkdirSync(dataDir, { recursive: true });
  writeFileSync(file, JSON.stringify({ port: 0, ...config }));
  const [program = "", ...words] = [
    ...through,
    process.execPath,
    cli,
    "serve",
    "--data-dir",
    dataDir,
    "--config",
    file,
  ];
  const child = spawn(program, words, { env: { ...process.env, ...env } });
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].on("data", (piece) => {
      output[stream] += piece;
    });
  }
  const ended = once(child, "close").then(([code]): number | null => code);
  while (!output.stderr.includes("listening on")) {
    const next = await Promise.race([once(child.stderr, "data"), ended]);
    if (!Array.isArray(next)) throw new Error(`The gateway ended with ${next}: ${output.stderr}`);
  }
  const stop = (signal?: NodeJS.Signals): Promise<number | null> => {
    child.kill(signal);
    return ended;
  };
  return {
    ...{ child, output, stop },
    url: /listening on (\S+)/.exec(output.stderr)?.[1] as string,
    token: /FUMEHOOD_TOKEN=(\S+)/.exec(output.stderr)?.[1],
    [Symbol.asyncDispose]: () => stop().then(() => {}),
  };
}
