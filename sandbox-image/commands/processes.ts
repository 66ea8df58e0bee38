import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export function processIds(): number[] {
  return readdirSync("/proc").map(Number).filter(Number.isInteger);
}

/** In KiB. No program takes such a limit on its memory for a real one. */
const BOUNDLESS = 2 ** 40;

/**
 * Marks a shell with a unique value of a limit that the kernel ignores. Every descendant inherits it, whether or not it
 * leaves the session or clears its environment. gVisor refuses the first, and scripts are likelier to set the second.
 */
export const tagCommand = (tag: number): string => `ulimit -x ${tag} 2>/dev/null || ulimit -m ${BOUNDLESS + tag}`;

/** The processes of each command, by its tag. */
export function processesByTag(): Map<number, number[]> {
  const families = new Map<number, number[]>();
  for (const pid of processIds()) {
    const tag = tagOf(pid);
    if (tag === undefined) continue;
    if (!families.get(tag)?.push(pid)) families.set(tag, [pid]);
  }
  return families;
}

function tagOf(pid: number): number | undefined {
  try {
    const limits = readFileSync(`/proc/${pid}/limits`, "utf8");
    const locks = Number(/^Max file locks +\S+ +(\d+)/m.exec(limits)?.[1]);
    const resident = Number(/^Max resident set +\S+ +(\d+)/m.exec(limits)?.[1]) / 1024 - BOUNDLESS;
    return [locks, resident].find((tag) => tag > 0);
  } catch {
    // It has exited.
  }
}

/** Kills every process that has one of these tags, and waits a while for them to go. */
export async function killTagged(...tags: number[]): Promise<void> {
  const find = (): number[] => [...processesByTag()].flatMap(([tag, pids]) => (tags.includes(tag) ? pids : []));

  // Stop them all first: a process that is killed outright frees a slot for a fork loop to fill.
  const stopped = new Set<number>();
  for (let known = -1; known < stopped.size; ) {
    known = stopped.size;
    for (const pid of find()) if (signal(pid, "SIGSTOP")) stopped.add(pid);
  }
  let left = [...stopped];
  for (let round = 0; left.length > 0 && round < 100; round++) {
    for (const pid of left) signal(pid, "SIGKILL");
    await sleep(round + 1);
    left = find();
  }
}

/** False if the process has gone. */
export function signal(pid: number, name: NodeJS.Signals): boolean {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}
