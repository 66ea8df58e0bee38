import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

export const CLI = resolve("dist/cli/main.js");

/** Starts a real `fumehood serve` on a free port. `token` is there on a data folder's first start. */
export async function serve(dataDir: string, config: object = {}, { cli = CLI, env = {} } = {}) {
  const file = join(dataDir, "config.json");
  writeFileSync(file, JSON.stringify({ port: 0, ...config }));
  const child = spawn(process.execPath, [cli, "serve", "--data-dir", dataDir, "--config", file], {
    detached: true,
    env: { ...process.env, ...env },
  });
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].on("data", (piece) => {
      output[stream] += piece;
    });
  }
  const ended = once(child, "close").then(([code]) => code);
  while (!output.stderr.includes("listening on")) {
    const next = await Promise.race([once(child.stderr, "data"), ended]);
    if (!Array.isArray(next)) throw new Error(`The gateway ended with ${next}: ${output.stderr}`);
  }
  return {
    child,
    output,
    ended,
    url: /listening on (\S+)/.exec(output.stderr)[1],
    token: /FUMEHOOD_TOKEN=(\S+)/.exec(output.stderr)?.[1],
    stop(signal: NodeJS.Signals = "SIGTERM") {
      child.kill(signal);
      return ended;
    },
  };
}
