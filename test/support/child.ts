import { spawn } from "node:child_process";
import { once } from "node:events";
import { onTestFinished } from "vitest";

/** Runs Node in the checkout, where "fumehood" is the build, as it is for a user. */
export function startNode(args: string[], { env = {}, ...options }: Record<string, unknown> = {}) {
  // In a session of its own, or a test that freezes it could have it hung up on along with its process group.
  const child = spawn(process.execPath, args, {
    detached: true,
    ...options,
    env: { ...process.env, ...(env as object) },
  });
  const output = { stdout: "", stderr: "" };
  const bytes: Buffer[] = [];
  child.stdout.on("data", (piece) => bytes.push(piece));
  for (const stream of ["stdout", "stderr"]) {
    child[stream].on("data", (piece) => {
      output[stream] += piece;
    });
  }
  const ended = once(child, "close").then(([code]) => ({ code, ...output, bytes: Buffer.concat(bytes) }));
  const kill = (signal: NodeJS.Signals = "SIGKILL") => {
    child.kill(signal);
    return ended;
  };
  onTestFinished(() => kill().then(() => {}));

  async function printed(text: string, stream = "stdout") {
    while (!output[stream].includes(text)) {
      const early = await Promise.race([once(child[stream], "data").then(() => undefined), ended]);
      if (early && !output[stream].includes(text)) throw new Error(`It ended before printing ${text}: ${early.stderr}`);
    }
    return output[stream];
  }
  return { child, ended, kill, printed };
}

export function startScript(source: string, options?: Record<string, unknown>) {
  return startNode(["--input-type=module", "-e", source], options);
}

/** The start of a script that has its own gateway as `hood`. */
export function opening(options: object) {
  return `import { Fumehood } from "fumehood"; const hood = await Fumehood.open(${JSON.stringify(options)});`;
}
