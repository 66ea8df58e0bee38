import type { Limits } from "../../gateway/protocol/schemas.js";
import { commandEnvironment } from "./environment.js";
import { Shell } from "./shell.js";

/** With two, one is ready while the other starts, so that even commands sent back to back wait for neither. */
const SPARES = 2;

/** Starts shells ahead of need, which takes bash's start-up out of each command. */
export class SpareShells {
  private readonly spares: Array<Promise<Shell | undefined>> = [];
  private turn = Promise.resolve();
  private readonly env: NodeJS.ProcessEnv;

  constructor(limits: Limits) {
    this.env = commandEnvironment(limits);
    this.spares.push(Shell.start(this.env));
  }

  /** Undefined if none can be started now. */
  async take(): Promise<Shell | undefined> {
    const spare = await this.spares.shift();
    if (spare?.alive) return spare;
    // One in each turn of the event loop, so that a burst of commands does not make the executor fall silent.
    this.turn = this.turn.then(() => new Promise((next) => setImmediate(next)));
    return this.turn.then(() => Shell.start(this.env));
  }

  /** Starting a process blocks the executor for a moment, so this waits until the reply has left. */
  refillSoon(): void {
    setImmediate(() => {
      while (this.spares.length < SPARES) this.spares.push(Shell.start(this.env));
    });
  }
}
