import { uuid6 } from "@langchain/langgraph-checkpoint";
import { FumehoodError } from "../protocol/errors.js";
import { Turns } from "../protocol/waiting.js";
import { holderIsGone, newHolder } from "../sandboxes/leases.js";
import { HeldElsewhere } from "../sandboxes/peers.js";
import type { Principal } from "../sandboxes/principal.js";
import type { Services } from "../sandboxes/services.js";
import { type RunRow, RunTable } from "../storage/run-table.js";
import { keyOf, type ThreadKey, ThreadTable } from "../storage/thread-table.js";
import type { Agents } from "./agents.js";
import type { RunRequest } from "./requests.js";
import { RunEvents } from "./run-events.js";
import { runGraph } from "./run-graph.js";
import { errorOf } from "./wire.js";

/** A run that has outlived this many gateways is probably what ends them. */
const MAX_ATTEMPTS = 20;
/** For a reader that was cut off just before the end. */
const EVENTS_KEPT_MS = 30_000;
const RETRY_MS = 2000;

export interface LiveRun {
  row: RunRow;
  events: RunEvents;
  controller: AbortController;
  /** Settles when it stops running here. Absent while it waits its turn. */
  driven?: Promise<void>;
}

export const isActive = ({ status }: RunRow): boolean => status === "pending" || status === "running";
const principalOf = ({ tenant, owner, token }: RunRow): Principal => ({
  tenant,
  owner,
  role: "user",
  token: token ?? undefined,
});

/** Runs belong to their thread, not to a connection or a process: one at a time, and carried on after a crash. */
export class Runs {
  readonly table: RunTable;
  readonly live = new Map<string, LiveRun>();
  private readonly threads: ThreadTable;
  private readonly turns = new Turns();
  private readonly holder = newHolder();

  constructor(
    private readonly services: Services,
    private readonly agents: Agents,
    private readonly stopped: AbortSignal,
  ) {
    this.table = new RunTable(services.database);
    this.threads = new ThreadTable(services.database);
    agents.onOutput = (text, config) => this.live.get(config.configurable?.run_id)?.events.addOutput(text, config);
  }

  /** Nothing else starts or cancels a run on the thread while `work` is at it. */
  inTurn<T>(thread: ThreadKey, work: () => Promise<T>): Promise<T> {
    return this.turns.take(JSON.stringify(keyOf(thread)), work);
  }

  /** In the thread's turn. */
  async add(
    thread: ThreadKey,
    token: string | null,
    request: RunRequest,
    audit: (id: string) => Promise<void>,
  ): Promise<RunRow> {
    const { tenant, owner, threadId } = thread;
    const row: RunRow = {
      ...{ id: uuid6(0), tenant, owner, threadId, token, status: "pending", request: JSON.stringify(request) },
      ...{
        holder: this.holder,
        attempts: 0,
        baseCheckpoint: null,
        error: null,
        createdAt: Date.now(),
        updatedAt: Date.now(),
      },
    };
    await this.services.exclusively(tenant, async () => {
      await this.refuseOverQuota(tenant);
      await audit(row.id);
      await this.table.add(row);
    });
    this.track(row);
    await this.advance(thread);
    return this.live.get(row.id)?.row ?? row;
  }

  async refuseOverQuota(tenant: string): Promise<void> {
    const quota = this.services.settings.policy?.quotaOf(tenant).runs ?? Infinity;
    if ((await this.table.countActive(tenant)) < quota) return;
    throw new FumehoodError("rate_limited", `The tenant is limited to ${quota} runs at once.`);
  }

  /** In the thread's turn. It resolves when the run has ended, and its command has been killed. */
  async cancel(row: RunRow): Promise<void> {
    const run = this.live.get(row.id);
    if (!isActive(run?.row ?? row)) return;
    if (!run)
      throw new FumehoodError("thread_busy", "Another process is running the thread.", { hint: "Stop it there." });
    run.controller.abort(new Error("The run was cancelled."));
    await (run.driven ?? this.end(run, "interrupted"));
  }

  /** Among several gateways, only one runs a thread. The others get an error by which they find it. */
  async claim(thread: ThreadKey): Promise<void> {
    const { peers } = this.services;
    if (!peers || [peers.holder, null].includes(await this.threads.claim(thread, peers.holder))) return;
    throw new HeldElsewhere(thread.threadId, "thread_busy", "Another gateway runs the thread.");
  }

  /** For a gateway: at its start, when any that ran alone before it has died, and whenever a peer has left. */
  async recoverAll(): Promise<void> {
    for (const row of await this.table.active()) {
      if (row.holder === this.holder) continue;
      await this.claim(row).then(
        () => this.recover(row, true),
        (error) => (error instanceof HeldElsewhere ? undefined : Promise.reject(error)),
      );
    }
  }

  /** Takes over the runs of processes that have died. So has any other that had a thread which is now claimed. */
  async recover(thread: ThreadKey, othersAreGone = this.services.peers !== undefined): Promise<void> {
    const rows = await this.table.active(thread);
    for (const row of rows.filter(({ holder }) => holder !== this.holder && (othersAreGone || holderIsGone(holder)))) {
      const taken = await this.table.update(row, { holder: this.holder, attempts: row.attempts + 1 });
      if (!taken) continue;
      const run = this.track(taken);
      if (taken.status === "running") this.start(run);
      else await this.inTurn(row, () => this.advance(row));
    }
  }

  /** Once `stopped` has fired. Runs stay as they are in the database, for the next process. */
  async leave(): Promise<void> {
    for (const run of this.live.values()) run.controller.abort(this.stopped.reason);
    await Promise.all([...this.live.values()].map(({ driven }) => driven));
  }

  private track(row: RunRow): LiveRun {
    const events = new RunEvents((JSON.parse(row.request) as RunRequest).stream_mode);
    const run = { row, events, controller: new AbortController() };
    events.add("metadata", { run_id: row.id, thread_id: row.threadId, attempt: row.attempts + 1 });
    this.live.set(row.id, run);
    return run;
  }

  private async advance(thread: ThreadKey): Promise<void> {
    const active = await this.table.active(thread);
    const run = this.live.get(active[0]?.id ?? "");
    if (!run || this.stopped.aborted || active.some(({ status }) => status === "running")) return;
    const baseCheckpoint = (await this.newestCheckpoint(run.row)) ?? null;
    run.row = (await this.table.update(run.row, { status: "running", baseCheckpoint })) ?? run.row;
    if (run.row.status === "running") this.start(run);
  }

  private start(run: LiveRun): void {
    run.driven = this.drive(run);
    void run.driven.then(() => this.inTurn(run.row, () => this.persistently(() => this.advance(run.row))));
  }

  private async drive(run: LiveRun): Promise<void> {
    const { row, events } = run;
    const { signal } = run.controller;
    try {
      if (row.attempts > MAX_ATTEMPTS) throw new Error(`The run was given up after ${MAX_ATTEMPTS} restarts.`);
      const agent = await this.agents.for(
        principalOf(row),
        (JSON.parse(row.request) as RunRequest).config?.configurable?.model,
      );
      const hasBegun = ((await this.newestCheckpoint(row)) ?? null) !== row.baseCheckpoint;
      const isWaiting = await runGraph(agent, row, { hasBegun, events, signal });
      await this.end(run, "success", isWaiting ? "interrupted" : "idle");
    } catch (error) {
      await this.agents.settled(row.id);
      if (signal.aborted) await this.end(run, "interrupted", "idle");
      else await this.end(run, "error", "error", errorOf(error));
    }
  }

  private async end(
    run: LiveRun,
    status: RunRow["status"],
    thread?: "idle" | "interrupted" | "error",
    error?: object,
  ): Promise<void> {
    const request = JSON.stringify({ ...JSON.parse(run.row.request), input: null, command: null, context: null });
    await this.persistently(async () => {
      await this.threads.update(run.row, { status: thread });
      run.row =
        (await this.table.update(run.row, { status, request, error: error ? JSON.stringify(error) : null })) ?? run.row;
      await this.services.audit.end(null, run.row.id, { outcome: status === "interrupted" ? "cancelled" : status });
    });
    if (this.stopped.aborted) return;
    if (error) run.events.add("error", error);
    run.events.end();
    setTimeout(() => this.live.delete(run.row.id), EVENTS_KEPT_MS).unref();
  }

  /** If the database is away just then, the thread would otherwise stay busy until the next restart. */
  private async persistently(record: () => Promise<void>): Promise<void> {
    while (!this.stopped.aborted) {
      try {
        return await record();
      } catch (error) {
        this.services.observer.backgroundFailure(error);
        await new Promise((retry) => setTimeout(retry, RETRY_MS));
      }
    }
  }

  private newestCheckpoint(row: RunRow): Promise<string | undefined> {
    return this.agents.checkpointerOf(principalOf(row)).idAt({ configurable: { thread_id: row.threadId } });
  }
}
