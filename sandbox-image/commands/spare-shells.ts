import { accessSync, constants } from "node:fs";
import { availableParallelism } from "node:os";
import { HOME, TMP } from "../../gateway/protocol/paths.js";
import type { Limits } from "../../gateway/protocol/schemas.js";
import { Shell } from "./shell.js";

/** With two, one is ready while the other starts, so that even commands sent back to back wait for neither. */
const SPARES = 2;

/** Starts shells ahead of need, which takes bash's start-up out of each command. */
export class SpareShells {
  private readonly spares: Array<Promise<Shell | undefined>> = [];
  private readonly env: NodeJS.ProcessEnv;

  constructor(limits: Limits) {
    // `nproc` and its kin see the host's cores, not the container's quota.
    const cores = String(Math.min(Math.ceil(limits.cpus), availableParallelism()));
    this.env = {
      ...process.env,
      HOME,
      // Without it, each bash would look the user up as it starts.
      SHELL: "/bin/bash",
      OMP_NUM_THREADS: cores,
      PYTHON_CPU_COUNT: cores,
      PYTEST_XDIST_AUTO_NUM_WORKERS: cores,
      // Python and many others cannot work without somewhere to put temporary files.
      ...(!isWritable(TMP) && { TMPDIR: "/dev/shm" }),
      PAGER: "cat",
      GIT_TERMINAL_PROMPT: "0",
    };
    this.spares.push(Shell.start(this.env));
  }

  /** Undefined if none can be started now. */
  async take(): Promise<Shell | undefined> {
    const spare = await this.spares.shift();
    return spare?.alive ? spare : Shell.start(this.env);
  }

  /** Starting a process blocks the executor for a moment, so this waits until the reply has left. */
  refillSoon(): void {
    setImmediate(() => {
      while (this.spares.length < SPARES) this.spares.push(Shell.start(this.env));
    });
  }
}

function isWritable(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
