import { MIB } from "../../gateway/protocol/bounds.js";
import type { IncomingCall } from "../../gateway/protocol/channel.js";
import { FumehoodError } from "../../gateway/protocol/errors.js";
import type { Parsed } from "../../gateway/protocol/operations.js";
import { OUTPUT_GAP, withNotice } from "../../gateway/protocol/results.js";
import type { ExecResult } from "../../gateway/protocol/schemas.js";
import type { Job } from "./job.js";
import type { Jobs } from "./jobs.js";
import { LiveOutput } from "./live-output.js";

const MAX_LINGERING_BYTES = 8 * MIB;
const MAX_LINGERING_JOBS = 64;

/** Jobs as a caller sees them: started, and followed to their result across any number of connections. */
export class FollowedJobs {
  /** That the gateway has a result does not mean that its client has all the output. So that stays a while longer. */
  private readonly lingering = new Map<string, { job: Job; bytes: number; timer: NodeJS.Timeout }>();

  constructor(
    private readonly jobs: Jobs,
    private readonly patienceMs: number,
  ) {}

  start(request: Parsed<"job.start">, call: IncomingCall): Promise<ExecResult> {
    const { id, live } = request;
    this.acknowledge(request.acknowledge);
    const outputFor = (job: Job): LiveOutput | undefined =>
      live ? new LiveOutput((hold) => job.holdBack(hold)) : undefined;
    if (!this.jobs.get(id)) this.jobs.add(request, outputFor);
    return this.follow({ id, offset: live ? 0 : undefined, inputOffset: 0 }, call);
  }

  async follow({ id, offset, inputOffset }: Parsed<"job.follow">, call: IncomingCall): Promise<ExecResult> {
    const job = this.jobs.get(id) ?? this.lingering.get(id)?.job;
    if (!job) throw new FumehoodError("sandbox_lost", "The command's container was lost before its result came back.");
    if (inputOffset !== undefined) {
      const kill = (): void => job.stop("cancelled", "The command was killed because its input was cut off.");
      job.input?.feed(call.body, inputOffset, this.patienceMs, kill);
    }
    const live = job.output instanceof LiveOutput ? job.output : undefined;
    if (offset === undefined) live?.abandon();
    else if ((await live?.follow(offset, call)) === false) return withNotice(await job.result, OUTPUT_GAP);
    return job.result;
  }

  acknowledge(ids: string[]): void {
    for (const id of ids) {
      const job = this.jobs.get(id);
      if (job?.output instanceof LiveOutput && job.output.keptBytes > 0) this.linger(id, job, job.output.keptBytes);
    }
    this.jobs.forget(ids);
  }

  private linger(id: string, job: Job, bytes: number): void {
    const { lingering } = this;
    lingering.set(id, { job, bytes, timer: setTimeout(() => lingering.delete(id), this.patienceMs) });
    let total = [...lingering.values()].reduce((sum, entry) => sum + entry.bytes, 0);
    for (const [oldest, entry] of lingering) {
      if (total <= MAX_LINGERING_BYTES && lingering.size <= MAX_LINGERING_JOBS) return;
      clearTimeout(entry.timer);
      lingering.delete(oldest);
      total -= entry.bytes;
    }
  }
}
