import { StringDecoder } from "node:string_decoder";
import { KIB } from "../../gateway/protocol/bounds.js";
import { FumehoodError } from "../../gateway/protocol/errors.js";
import type { ExecutorSettings } from "../../gateway/protocol/operations/executor.js";
import type { Output, Parsed } from "../../gateway/protocol/operations.js";
import { TOOLS } from "../../gateway/protocol/paths.js";
import { shellQuote } from "../../gateway/protocol/shell-quote.js";
import { abortable, Wakeup } from "../../gateway/protocol/waiting.js";
import type { Job, JobOutput } from "../commands/job.js";
import { JobInput } from "../commands/job-input.js";
import type { Jobs } from "../commands/jobs.js";
import { signal } from "../commands/processes.js";
import { LogWriter, pruneLogs, readLog } from "./log-files.js";
import { foregroundGroup, inTerminal, resize } from "./terminal.js";

/** Like a real terminal, one whose output is not read holds its programs back. Ctrl-C then shows at once. */
const MAX_UNREAD_TERMINAL_BYTES = 256 * KIB;
/** A reader asks at least every 30 s. */
const LONGEST_POLL_MS = 30_000;

/** A running job whose output goes to a log. */
class Spawned implements JobOutput {
  readonly job: Job;
  readonly log: LogWriter;
  readonly changed = new Wakeup();
  readonly isTerminal: boolean;
  ended = false;
  private readUpTo = 0;
  private readonly unread?: NodeJS.Timeout;

  constructor(request: Parsed<"job.spawn">, jobs: Jobs, settings: ExecutorSettings) {
    const { id, terminal } = request;
    this.isTerminal = terminal !== undefined;
    this.log = new LogWriter(id, settings.limits);
    // Unlike the shell that evaluates it, this one becomes the command's last program, which then gets the signals.
    const command = `exec -a bash ${TOOLS}/bin/bash -c ${shellQuote(request.command)}`;
    const stdin = request.stdin || this.isTerminal;
    this.job = jobs.add({ ...request, stdin, command: terminal ? inTerminal(command, terminal) : command }, () => this);
    const hangUp = (): void => this.job.stop("cancelled", "The terminal was closed because nobody was reading it.");
    if (terminal) this.unread = setTimeout(hangUp, settings.orphanTimeoutMs + LONGEST_POLL_MS);
  }

  append(bytes: Buffer): void {
    this.log.append(bytes);
    this.pace();
    this.changed.notify();
  }

  end(): void {
    this.ended = true;
    clearTimeout(this.unread);
    this.log.close();
    this.changed.notify();
  }

  noteRead(offset: number): void {
    this.readUpTo = Math.max(this.readUpTo, offset);
    this.unread?.refresh();
    this.pace();
  }

  private pace(): void {
    if (this.isTerminal) this.job.holdBack(this.log.size - this.readUpTo > MAX_UNREAD_TERMINAL_BYTES);
  }
}

/** The operations on spawned processes. An id that is not running here is that of one that has ended. */
export class SpawnedProcesses {
  private readonly running = new Map<string, Spawned>();

  constructor(
    private readonly jobs: Jobs,
    private readonly settings: ExecutorSettings,
  ) {}

  spawn(request: Parsed<"job.spawn">): Output<"job.spawn"> {
    pruneLogs((id) => this.running.has(id), this.settings.limits);
    const spawned = new Spawned(request, this.jobs, this.settings);
    this.running.set(request.id, spawned);
    const forget = (): boolean => this.running.delete(request.id);
    spawned.job.result.then(forget, forget);
    return {};
  }

  async logs({ id, offset, waitMs, encoding }: Parsed<"process.logs">): Promise<Output<"process.logs">> {
    const spawned = this.running.get(id);
    spawned?.noteRead(offset);
    if (spawned && !spawned.ended && spawned.log.size <= offset) await spawned.changed.next(waitMs);

    const { bytes, ...page } = readLog(id, offset, spawned?.log.size);
    const ended = spawned?.ended ?? true;
    const isLast = ended && page.offset + bytes.length >= page.size;
    const whole = encoding === "utf8" && !isLast ? wholeCharacters(bytes) : bytes;
    return { ...page, data: whole.toString(encoding), next: page.offset + whole.length, ended };
  }

  async write({ id, end }: Parsed<"process.write">, body: AsyncIterable<Buffer>): Promise<Output<"process.write">> {
    await (this.running.get(id)?.job.input ?? JobInput.closed()).append(body, end);
    return {};
  }

  async signal({ id, signal: name }: Parsed<"process.signal">, abort: AbortSignal): Promise<Output<"process.signal">> {
    const { job, isTerminal } = this.running.get(id) ?? {};
    if (name === "SIGKILL") job?.stop("cancelled", "The process was killed.");
    else if (job) {
      const group = await abortable(isTerminal ? foregroundGroup(job) : job.started, abort);
      if (group && !job.finished) signal(-group, name);
    }
    return {};
  }

  async resize({ id, ...size }: Parsed<"process.resize">): Promise<Output<"process.resize">> {
    const spawned = this.running.get(id);
    if (spawned?.isTerminal === false) {
      throw new FumehoodError("invalid_input", "The process has no terminal.", { hint: "Start it with terminal()." });
    }
    if (spawned) await resize(spawned.job, size);
    return {};
  }
}

/** Leaves a character that is cut short for the next page. */
function wholeCharacters(bytes: Buffer): Buffer {
  const decoder = new StringDecoder();
  decoder.write(bytes.subarray(-4));
  return decoder.end()
    ? bytes.subarray(
        0,
        bytes.findLastIndex((byte) => byte >= 0xc0),
      )
    : bytes;
}
