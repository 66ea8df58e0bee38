import type { ExecResult, Limits } from "../../gateway/protocol/schemas.js";
import { outOfMemoryKills } from "../limits/cgroup.js";
import { closedFolders } from "./environment.js";
import { HeadAndTail } from "./head-and-tail.js";
import { JobInput } from "./job-input.js";
import { killTagged, signal } from "./processes.js";
import type { Command, Shell } from "./shell.js";

export interface JobHost {
  readonly limits: Limits;
  /** Waits for a shell, and gives up once the job is stopped. */
  shellFor(job: Job): Promise<Shell | undefined>;
  /** The last chance to stop the job, before its result is fixed. */
  beforeResult(): Promise<void> | undefined;
}

/** Gets all of a job's output, of which the result keeps only the start and the end. */
export interface JobOutput {
  append(bytes: Buffer, stderr: boolean): void;
  end(): void;
}

export type JobRequest = Omit<Command, "tag"> & { timeoutMs?: number };
const [NOT_RUNNABLE, NOT_FOUND, KILLED] = [126, 127, 137];

/** One command, from its start to its result. It runs whether or not anyone follows it. */
export class Job {
  readonly result: Promise<ExecResult>;
  readonly input?: JobInput;
  readonly output?: JobOutput;
  finished = false;
  stopped?: { ending: ExecResult["ending"]; killed: Promise<void> };
  /** Sentences for the result's notice. */
  readonly notices: string[] = [];
  private shell?: Shell;
  private readonly stdout = new HeadAndTail();
  private readonly stderr = new HeadAndTail();
  private onStarted!: (group: number | undefined) => void;
  /** The job's process group, once it has one. */
  readonly started = new Promise<number | undefined>((resolve) => {
    this.onStarted = resolve;
  });

  constructor(
    readonly tag: number,
    request: JobRequest,
    outputFor: (job: Job) => JobOutput | undefined,
    private readonly host: JobHost,
  ) {
    if (request.stdin) this.input = new JobInput();
    this.output = outputFor(this);
    this.result = this.run(request);
  }

  stop(ending: ExecResult["ending"], notice: string): void {
    if (this.finished || this.stopped) return;
    this.notices.push(notice);
    this.stopped = { ending, killed: killTagged(this.tag) };
    // The shell may not have set its tag yet.
    if (this.shell?.alive) signal(-this.shell.pid, "SIGKILL");
  }

  holdBack(hold: boolean): void {
    for (const pipe of [this.shell?.stdout, this.shell?.stderr]) {
      if (pipe?.onData) pipe[hold ? "pause" : "resume"]();
    }
  }

  private async run(request: JobRequest): Promise<ExecResult> {
    const started = process.hrtime.bigint();
    const killsBefore = outOfMemoryKills();
    const { timeoutMs } = request;
    const timeOut = (): void =>
      this.stop("timeout", `The command ran for more than ${timeoutMs} ms and was killed. Raise timeoutMs.`);
    const timer = timeoutMs === undefined ? undefined : setTimeout(timeOut, timeoutMs);

    let exitCode: number | null = null;
    try {
      while (exitCode === null && !this.stopped) {
        this.shell = await this.host.shellFor(this);
        if (this.shell) exitCode = await this.runIn(this.shell, request);
      }
    } finally {
      clearTimeout(timer);
      await this.host.beforeResult();
      this.finished = true;
      await this.stopped?.killed;
      this.onStarted(undefined);
      this.input?.close();
      this.output?.end();
    }

    if (exitCode === NOT_FOUND || exitCode === NOT_RUNNABLE) this.notices.push(...closedFolders());
    let ending = this.stopped?.ending ?? "exited";
    if (outOfMemoryKills() > killsBefore) {
      // The count is the whole container's, and `hog | cat` still exits with 0.
      if (ending === "exited" && exitCode === KILLED) ending = "out_of_memory";
      const who = ending === "out_of_memory" ? "The command" : "A process";
      const { memoryMb } = this.host.limits;
      this.notices.push(`${who} used more than the sandbox's ${memoryMb} MB and was killed. Raise limits.memoryMb.`);
    }
    return {
      exitCode: this.stopped ? null : exitCode,
      stdout: this.stdout.toString(),
      stderr: this.stderr.toString(),
      truncated: this.stdout.truncated || this.stderr.truncated,
      durationMs: Number(process.hrtime.bigint() - started) / 1e6,
      ending,
      notice: this.notices.join(" ") || undefined,
    };
  }

  /** Null if the shell never took the command. */
  private async runIn(shell: Shell, request: JobRequest): Promise<number | null> {
    shell.stdout.onData = (bytes) => this.record(this.stdout, bytes);
    shell.stderr.onData = (bytes) => this.record(this.stderr, bytes);
    if (this.stopped) signal(shell.pid, "SIGKILL");
    const taken = !this.stopped && (await shell.run({ ...request, tag: this.tag }));
    if (taken) {
      this.onStarted(shell.pid);
      this.input?.connect(shell.stdin);
    }
    const exitCode = await shell.exitCode;
    shell.stdout.finish();
    shell.stderr.finish();
    return taken ? exitCode : null;
  }

  private record(kept: HeadAndTail, bytes: Buffer): void {
    kept.append(bytes);
    this.output?.append(bytes, kept === this.stderr);
  }
}
