import { execFileSync } from "node:child_process";
import { readFileSync, readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { TOOLS } from "../../gateway/protocol/paths.js";
import type { TerminalSize } from "../../gateway/protocol/schemas.js";
import { shellQuote } from "../../gateway/protocol/shell-quote.js";
import type { Job } from "../commands/job.js";
import { processesByTag } from "../commands/processes.js";

const SEARCHES = 200;

/** util-linux's `script` gives a real pseudo-terminal with no native addon. */
export function inTerminal(command: string, { columns, rows }: TerminalSize): string {
  const inside = shellQuote(`${TOOLS}/bin/stty rows ${rows} cols ${columns}; ${command}`);
  return `unset PAGER GIT_TERMINAL_PROMPT; export TERM=\${TERM/#dumb/xterm-256color}; exec ${TOOLS}/bin/script -qefc ${inside} /dev/null`;
}

const stty = (device: string, ...settings: Array<string | number>): string =>
  execFileSync(`${TOOLS}/bin/stty`, ["-F", device, ...settings.map(String)], {
    encoding: "utf8",
    stdio: "pipe",
    timeout: 2000,
  });

/** The job's terminal and a process on it, once it has its first size. Undefined if the job ends first. */
async function findTerminal(job: Job): Promise<{ device: string; pid: number } | undefined> {
  for (let search = 0; search < SEARCHES && !job.finished; search++) {
    for (const pid of (processesByTag().get(job.tag) ?? []).sort((a, b) => a - b)) {
      try {
        const device = readlinkSync(`/proc/${pid}/fd/0`);
        if (device.startsWith("/dev/pts/") && stty(device, "size") !== "0 0\n") return { device, pid };
      } catch {
        // It has exited.
      }
    }
    await sleep(10);
  }
}

export async function resize(job: Job, { columns, rows }: TerminalSize): Promise<void> {
  const terminal = await findTerminal(job);
  if (terminal) stty(terminal.device, "rows", rows, "cols", columns);
}

/** The process group that Ctrl-C would reach. */
export async function foregroundGroup(job: Job): Promise<number | undefined> {
  const terminal = await findTerminal(job);
  const stat = terminal && readFileSync(`/proc/${terminal.pid}/stat`, "utf8");
  const group = Number(stat?.slice(stat.lastIndexOf(")")).split(" ")[6]);
  return group > 1 ? group : undefined;
}
