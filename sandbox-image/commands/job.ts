import type { Socket } from "node:net";
import type { IncomingCall } from "../../gateway/protocol/channel.js";
import type { Parsed } from "../../gateway/protocol/operations.js";
import type { ExecResult, Limits } from "../../gateway/protocol/schemas.js";
import { outOfMemoryKills } from "../limits/cgroup.js";
import { HeadAndTail } from "./head-and-tail.js";
import { LiveOutput } from "./live-output.js";
import { killTagged, signal } from "./processes.js";
import type { Shell } from "./shell.js";

export interface JobHost {
  readonly limits: Limits;
  /** Waits for a shell, and gives up once the job is stopped. */
  shellFor(job: Job): Promise<Shell | undefined>;
  /** The last chance to stop the job, before its result is fixed. */
  beforeResult(): Promise<void> | undefined;
}

type Request = Parsed<"job.start"> & { cwd: string };
const KILLED = 137;

/** One command, from its start to its result. It runs whether or not anyone follows it. */
export class Job {
  readonly result: Promise<ExecResult>;
  finished = false;
  stopped?: { ending: ExecResult["ending"]; killed: Promise<void> };
  /** Sentences for the result's notice. */
  readonly notices: string[] = [];
  private shell?: Shell;
  private readonly stdout = new HeadAndTail();
  private readonly stderr = new HeadAndTail();
  private readonly live?: LiveOutput;

  constructor(
    readonly tag: number,
    request: Request,
    stdin: AsyncIterable<Buffer>,
    private readonly host: JobHost,
  ) {
    if (request.live) this.live = new LiveOutput((hold) => this.holdBack(hold));
    this.result = this.run(request, stdin);
  }

  async follow(offset: number | undefined, call: IncomingCall): Promise<ExecResult> {
    if (offset === undefined || (await this.live?.follow(offset, call)) !== false) return this.result;
    const result = await this.result;
    const gap = "Part of the live output was dropped while the connection was down.";
    return { ...result, notice: result.notice ? `${result.notice} ${gap}` : gap };
  }

  stop(ending: ExecResult["ending"], notice: string): void {
    if (this.finished || this.stopped) return;
    this.notices.push(notice);
    this.stopped = { ending, killed: killTagged(this.tag) };
    // The shell may not have set its tag yet.
    if (this.shell?.alive) signal(-this.shell.pid, "SIGKILL");
  }

  private async run(request: Request, stdin: AsyncIterable<Buffer>): Promise<ExecResult> {
    const started = process.hrtime.bigint();
    const killsBefore = outOfMemoryKills();
    const timer = setTimeout(() => {
      this.stop("timeout", `The command ran for more than ${request.timeoutMs} ms and was killed. Raise timeoutMs.`);
    }, request.timeoutMs);

    let exitCode: number | null = null;
    try {
      while (exitCode === null && !this.stopped) {
        this.shell = await this.host.shellFor(this);
        if (this.shell) exitCode = await this.runIn(this.shell, request, stdin);
      }
    } finally {
      clearTimeout(timer);
      await this.host.beforeResult();
      this.finished = true;
      await this.stopped?.killed;
      this.live?.end();
    }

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
  private async runIn(shell: Shell, request: Request, stdin: AsyncIterable<Buffer>): Promise<number | null> {
    shell.stdout.onData = (bytes) => this.record(this.stdout, bytes);
    shell.stderr.onData = (bytes) => this.record(this.stderr, bytes);
    if (this.stopped) signal(shell.pid, "SIGKILL");
    const taken = !this.stopped && (await shell.run({ ...request, tag: this.tag }));
    if (taken && shell.stdin) void this.feed(stdin, shell.stdin);
    const exitCode = await shell.exitCode;
    shell.stdout.finish();
    shell.stderr.finish();
    return taken ? exitCode : null;
  }

  private async feed(stdin: AsyncIterable<Buffer>, input: Socket): Promise<void> {
    try {
      for await (const bytes of stdin) await new Promise((written) => input.write(bytes, written));
      input.destroy();
    } catch {
      // Closing the pipe would pass half the input off as the whole.
      this.stop("cancelled", "The command was killed because its input was cut off.");
    }
  }

  private record(kept: HeadAndTail, bytes: Buffer): void {
    kept.append(bytes);
    this.live?.append(bytes, kept === this.stderr);
  }

  private holdBack(hold: boolean): void {
    for (const pipe of [this.shell?.stdout, this.shell?.stderr]) {
      if (pipe?.onData) pipe[hold ? "pause" : "resume"]();
    }
  }
}
