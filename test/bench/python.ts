import { strict as assert } from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { installPython, inVenv, PYTHON_PACKAGE } from "../support/python.js";
import { start } from "./gateway.js";
import { client, row, table, theirs, wanted } from "./harness.js";

const ROWS = [
  ["`execute` of a trivial command", "execute", 6],
  ["`aexecute` of a trivial command", "aexecute", 6],
  ["read", "read", 10],
  ["`aread`", "aread", 10],
  ["ls", "ls", 10],
  ["write", "write", 10],
  ["edit", "edit", 10],
] as const;

/** Both sides are called and timed in Python, where the baseline is Python's BaseSandbox. */
export async function python() {
  table("From Python");
  if (!ROWS.some(([name]) => wanted(name))) return;
  await installPython();
  await using gateway = await start();
  const child = spawn(
    inVenv("python"),
    [`${PYTHON_PACKAGE}/bench/rounds.py`, client.url.replace("unix://", ""), theirs.id],
    {
      env: { ...process.env, FUMEHOOD_URL: gateway.url, FUMEHOOD_TOKEN: gateway.token, FUMEHOOD_USER: "" },
      stdio: ["pipe", "pipe", "inherit"],
    },
  );
  const ended = once(child, "close");
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  try {
    for (const [name, method, target] of ROWS) {
      await row(child, name, target, { batches: 10, each: 10 }, async (side) => {
        child.stdin.write(`${JSON.stringify([side === theirs ? "theirs" : "ours", method])}\n`);
        const { value, done } = await answers.next();
        assert.ok(!done, "The Python side ended.");
        return Number(value);
      });
    }
  } finally {
    child.stdin.end();
    await ended;
  }
}
