import { startPythonBench } from "../support/python.js";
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
  await using gateway = await start();
  await using rounds = await startPythonBench(["rounds.py", client.url.replace("unix://", ""), theirs.id], gateway);
  for (const [name, method, target] of ROWS) {
    await row(rounds, name, target, { batches: 10, each: 10 }, (side) =>
      rounds.ask(JSON.stringify([side === theirs ? "theirs" : "ours", method])),
    );
  }
}
