import { readdirSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileError } from "../../gateway/protocol/file-errors.js";
import type { Output } from "../../gateway/protocol/operations.js";
import { resolvePath, TMP } from "../../gateway/protocol/paths.js";
import type { Limits } from "../../gateway/protocol/schemas.js";
import { processCount } from "../limits/cgroup.js";
import type { DiskWatch } from "../limits/disk-watch.js";
import { workdir } from "../settings.js";
import { Job, type JobHost, type JobOutput, type JobRequest } from "./job.js";
import { killTagged, processesByTag } from "./processes.js";
import type { Shell } from "./shell.js";
import { SpareShells } from "./spare-shells.js";

const FIRST_TAG = 1_000_000;
/** Above this share of the process limit, a new command could not count on starting anything. */
const CROWDED = 0.85;

/** All the jobs whose results the gateway has not yet acknowledged. */
export class Jobs implements JobHost {
  private readonly byId = new Map<string, Job>();
  private readonly shells: SpareShells;
  private nextTag = FIRST_TAG;
  /** What the next command should be told about earlier commands' background processes. */
  private untold?: string;

  constructor(
    readonly limits: Limits,
    private readonly disk: DiskWatch,
  ) {
    this.shells = new SpareShells(limits);
  }

  add(
    request: Omit<JobRequest, "cwd"> & { id: string; cwd?: string },
    outputFor: (job: Job) => JobOutput | undefined,
  ): Job {
    const cwd = request.cwd ? existingFolder(resolvePath(request.cwd, workdir)) : workdir;
    const job = new Job(this.nextTag++, { ...request, cwd }, outputFor, this);
    this.byId.set(request.id, job);
    this.disk.watchWhile(() => this.running().length > 0 || processesByTag().size > 0);
    const refill = (): void => this.shells.refillSoon();
    job.result.then(refill, refill);
    return job;
  }

  get(id: string): Job | undefined {
    return this.byId.get(id);
  }

  forget(ids: string[]): void {
    for (const id of ids) {
      const forget = (): boolean => this.byId.delete(id);
      this.byId.get(id)?.result.then(forget, forget);
    }
  }

  /** The disk is full, and any command or background process may be the writer. */
  async killAll(notice: string): Promise<void> {
    const running = this.running();
    for (const job of running) job.stop("disk_full", notice);
    if (running.length === 0) this.untold = notice;
    await killTagged(...processesByTag().keys());
  }

  status(): Output<"status"> {
    const finished = [...this.byId].filter(([, job]) => job.finished).map(([id]) => id);
    return {
      runningJobs: this.running().length,
      finishedJobs: finished.slice(-1000),
      hasProcessesOrTmpFiles: processesByTag().size > 0 || readdirSync(TMP).length > 0,
    };
  }

  async shellFor(job: Job): Promise<Shell | undefined> {
    for (let attempt = 0; !job.stopped; attempt++) {
      const crowded = processCount() > CROWDED * this.limits.processes;
      // The first wait lets the job be registered, and short commands finish.
      if (crowded && attempt > 0) await this.killCrowdingLeftovers();
      const shell = crowded && (attempt === 0 || this.running()[0] !== job) ? undefined : await this.shells.take();
      if (shell) {
        if (this.untold) job.notices.push(this.untold);
        this.untold = undefined;
        return shell;
      }
      await sleep(Math.min(10 * (attempt + 1), 200));
    }
    job.notices.push(`It never started: the sandbox is at its limit of ${this.limits.processes} processes.`);
  }

  beforeResult(): Promise<void> | undefined {
    return this.disk.check();
  }

  /** A fork loop left in the background would otherwise make the sandbox useless for good. */
  private async killCrowdingLeftovers(): Promise<void> {
    const families = processesByTag();
    for (const job of this.running()) families.delete(job.tag);
    for (const [tag, pids] of families) {
      if (pids.length < this.limits.processes / 4) continue;
      this.untold =
        `An earlier command's ${pids.length} background processes were killed, because they filled the sandbox's ` +
        `limit of ${this.limits.processes}. Raise limits.processes.`;
      await killTagged(tag);
    }
  }

  private running(): Job[] {
    return [...this.byId.values()].filter((job) => !job.finished);
  }
}

function existingFolder(path: string): string {
  try {
    statSync(`${path}/.`);
    return path;
  } catch (error) {
    throw fileError(error, path);
  }
}
