import { spawn } from "node:child_process";
import { constants, openSync, writeFileSync } from "node:fs";
import { Socket } from "node:net";
import { constants as os, setPriority } from "node:os";
import { TOOLS } from "../../gateway/protocol/paths.js";
import { shellQuote } from "../../gateway/protocol/shell-quote.js";
import { image, workdir } from "../settings.js";
import { OutputPipe } from "./output-pipe.js";
import { signal, tagCommand } from "./processes.js";

export interface Command {
  command: string;
  cwd: string;
  env?: Record<string, string>;
  mergeOutput?: boolean;
  stdin: boolean;
  /** Marks the shell and all its descendants; see processes.ts. */
  tag: number;
}

/** A fresh bash that has started and waits for its one command. The other half is rootfs/.fumehood/shell.sh. */
export class Shell {
  alive = true;
  /** There once it runs a command that has input. */
  stdin?: Socket;
  readonly stdout: OutputPipe;
  readonly stderr: OutputPipe;

  private constructor(
    readonly pid: number,
    private readonly control: Socket,
    /** As a shell would report it: 128 plus the number of a fatal signal. */
    readonly exitCode: Promise<number>,
  ) {
    // Whatever a command does to the processor or to memory, the executor must still be able to end it.
    setPriority(pid, 19);
    writeFileSync(`/proc/${pid}/oom_score_adj`, "1000");
    // Not 1 and 2: for the moment that bash takes to say it is ready, 1 is the control socket.
    this.stdout = new OutputPipe(pid, 4);
    this.stderr = new OutputPipe(pid, 5);
    void exitCode.then(() => {
      this.alive = false;
    });
  }

  /** Undefined if no shell could be started, as happens at the process limit. */
  static start(env: NodeJS.ProcessEnv): Promise<Shell | undefined> {
    return new Promise<{ pid: number; control: Socket; exitCode: Promise<number> }>((resolve, reject) => {
      // The command stays out of argv, where it would be limited to 128 KiB and `pkill -f` would match it.
      const child = spawn(`${TOOLS}/bin/bash`, ["-c", 'eval "unset __command; $__command"'], {
        argv0: "bash",
        cwd: "/",
        env: { ...env, BASH_ENV: `${TOOLS}/shell.sh` },
        detached: true,
        stdio: ["ignore", "ignore", "ignore", "pipe"],
      }).on("error", reject);
      const exitCode = new Promise<number>((exited) =>
        child.on("exit", (code, signal) => exited(code ?? 128 + (os.signals[signal as NodeJS.Signals] ?? 0))),
      );
      void exitCode.then(reject);
      const control = child.stdio[3] as Socket;
      control.on("error", reject).once("data", () => resolve({ pid: child.pid as number, control, exitCode }));
    })
      .then(({ pid, control, exitCode }) => new Shell(pid, control, exitCode))
      .catch(() => undefined);
  }

  /** False if the shell died before it took the command, as a spare does when an earlier command kills it. */
  async run({ command, cwd, env = {}, mergeOutput, stdin, tag }: Command): Promise<boolean> {
    if (this.control.destroyed || (stdin && !this.openStdin())) return false;
    // An earlier command may also have stopped it.
    signal(this.pid, "SIGCONT");
    const script = [
      tagCommand(tag),
      // Tools like ripgrep read stdin instead of the folder if it is a pipe, even an empty one.
      `exec ${stdin ? "" : "</dev/null"} ${mergeOutput ? "2>&1" : ""}`,
      // After a `chmod -R 644 .` no command could start, not even the one to undo it.
      `[[ -x ${shellQuote(workdir)} ]] || ${TOOLS}/bin/chmod u+rwx ${shellQuote(workdir)}`,
      `cd ${shellQuote(cwd)} || exit`,
      "unset OLDPWD",
      ...Object.entries({ ...image.withheld, ...env }).map(([name, value]) => `export ${name}=${shellQuote(value)}`),
      // Images activate an environment this way.
      image.withheld.BASH_ENV ? `. "\${BASH_ENV/#\\~/$HOME}" 2>/dev/null` : "",
      `__command=${shellQuote(command)}`,
    ];
    this.control.end(script.join("\n"));
    return new Promise((resolve) => this.control.on("data", () => resolve(true)).on("close", () => resolve(false)));
  }

  private openStdin(): boolean {
    try {
      const fd = openSync(`/proc/${this.pid}/fd/0`, constants.O_WRONLY | constants.O_NONBLOCK);
      // A command need not read all its input.
      this.stdin = new Socket({ fd, readable: false, writable: true }).on("error", () => {});
      void this.exitCode.then(() => this.stdin?.destroy());
      return true;
    } catch {
      signal(this.pid, "SIGKILL");
      return false;
    }
  }
}
