import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { END, type StateSnapshot } from "@langchain/langgraph";
import type * as z from "zod";
import { namespaceOf } from "../harness/filesystem.js";
import type { Host } from "../host.js";
import { FumehoodError } from "../protocol/errors.js";
import type { Input, OperationName } from "../protocol/operations.js";
import { threadSandboxName } from "../protocol/paths.js";
import type { SandboxOptions } from "../protocol/schemas.js";
import { refuseIfDiskIsFull } from "../sandboxes/policy.js";
import { identityOf, type Principal } from "../sandboxes/principal.js";
import type { RunRow } from "../storage/run-table.js";
import { StoreTable } from "../storage/store-table.js";
import { type ThreadRow, ThreadTable } from "../storage/thread-table.js";
import type { Agents } from "./agents.js";
import { answersById } from "./decisions.js";
import type * as requests from "./requests.js";
import type { Runs } from "./runs.js";

type At = { checkpoint_id?: string | null; checkpoint_ns?: string | null } | null;

/** One caller's threads. Another's is not found, just as one that does not exist. */
export class Threads {
  private readonly table: ThreadTable;

  constructor(
    private readonly principal: Principal,
    private readonly host: Host,
    private readonly agents: Agents,
    private readonly runs: Runs,
  ) {
    this.table = new ThreadTable(host.registry.services.database);
  }

  async create({
    thread_id: threadId = randomUUID(),
    metadata,
    if_exists,
  }: z.output<typeof requests.newThread>): Promise<ThreadRow> {
    const key = { ...this.principal, threadId };
    if (!(await this.table.get(key))) await refuseIfDiskIsFull(this.host.registry.services);
    if ((await this.table.add(key, metadata)) || if_exists === "do_nothing") return this.get(threadId);
    throw new FumehoodError("thread_exists", `There is a thread '${threadId}' already.`);
  }

  async get(threadId: string): Promise<ThreadRow> {
    const row = await this.table.get({ ...this.principal, threadId });
    if (row) return row;
    throw new FumehoodError("thread_not_found", `You have no thread '${threadId}'.`);
  }

  async patch(thread: ThreadRow, metadata: object): Promise<ThreadRow> {
    await this.table.update(thread, { metadata: JSON.stringify({ ...JSON.parse(thread.metadata), ...metadata }) });
    return this.get(thread.threadId);
  }

  async search({
    metadata,
    ids,
    status,
    sort_by,
    sort_order,
  }: z.output<typeof requests.threadSearch>): Promise<ThreadRow[]> {
    const field =
      ({ thread_id: "threadId", status: "status", created_at: "createdAt" } as const)[sort_by as "status"] ??
      "updatedAt";
    const isWanted = (row: ThreadRow): boolean =>
      (!ids || ids.includes(row.threadId)) &&
      (!status || row.status === status) &&
      Object.entries(metadata).every(([key, value]) => isDeepStrictEqual(JSON.parse(row.metadata)[key], value));
    const rows = (await this.table.list(this.principal)).filter(isWanted);
    rows.sort((a, b) => (a[field] < b[field] ? -1 : Number(a[field] > b[field])));
    return sort_order === "asc" ? rows : rows.reverse();
  }

  async state(thread: ThreadRow, at?: At, subgraphs = false): Promise<StateSnapshot> {
    const config = configOf(thread, at);
    await this.refuseIfUnknown(thread, at);
    return (await this.agents.for(this.principal)).graph.getState(config, { subgraphs });
  }

  async history(
    thread: ThreadRow,
    { limit, before, metadata, checkpoint }: z.output<typeof requests.history>,
  ): Promise<StateSnapshot[]> {
    const { graph } = await this.agents.for(this.principal);
    const options = { limit, filter: metadata, before: before ? configOf(thread, before.configurable) : undefined };
    const states: StateSnapshot[] = [];
    for await (const state of graph.getStateHistory(configOf(thread, checkpoint), options)) states.push(state);
    return states;
  }

  /** Throws if a run could not use the model. Otherwise it says what the agent fixes about its threads' sandboxes. */
  async checkAgent(model: string | undefined): Promise<{ sandbox: SandboxOptions }> {
    const { modelProblem, sandbox } = (await this.agents.for(this.principal, model)).wiring;
    if (modelProblem) throw modelProblem;
    return { sandbox };
  }

  async startRun(threadId: string, request: requests.RunRequest): Promise<RunRow> {
    const { runs, principal } = this;
    const { audit } = this.host.registry.services;
    await this.checkAgent(request.config?.configurable?.model);
    await runs.refuseOverQuota(principal.tenant);
    if (request.if_not_exists === "create")
      await this.create({ thread_id: threadId, metadata: {}, if_exists: "do_nothing" });
    await runs.claim(await this.get(threadId));
    await runs.recover({ ...principal, threadId });

    return runs.inTurn({ ...principal, threadId }, async () => {
      const thread = await this.get(threadId);
      const active = await runs.table.active(thread);
      if (active.length > 0 && (request.multitask_strategy === "reject" || request.command)) {
        throw new FumehoodError("thread_busy", "The thread has a run in progress.");
      }
      const checkpoint_id =
        request.checkpoint?.checkpoint_id ?? request.checkpoint_id ?? request.config?.configurable?.checkpoint_id;
      await this.refuseIfUnknown(thread, { checkpoint_id });
      const waiting =
        request.command && (await this.state(thread, { checkpoint_id })).tasks.flatMap((task) => task.interrupts);
      const command = waiting && { resume: answersById(request.command?.resume, waiting) };
      if (request.multitask_strategy === "interrupt") for (const row of active.reverse()) await runs.cancel(row);

      const answers = Object.values(command?.resume ?? {}) as Array<{ decisions?: Array<{ type: string }> } | null>;
      const decisions = answers
        .flatMap((answer) => (Array.isArray(answer?.decisions) ? answer.decisions : []))
        .map((one) => one?.type);
      return runs.add(thread, principal.token ?? null, { ...request, command, checkpoint_id }, (job) =>
        audit.add({
          ...principal,
          operation: "run",
          job,
          startedAt: Date.now(),
          detail: { thread: threadId, run: job, decisions },
        }),
      );
    });
  }

  /** With its history, its own stored files, and a fork of its sandbox. */
  copy(thread: ThreadRow): Promise<ThreadRow> {
    return this.whileIdle(thread, "thread.copy", async () => {
      const copy = await this.create({ metadata: JSON.parse(thread.metadata), if_exists: "raise" });
      try {
        await this.onSandbox(thread, "sandbox.fork", { name: threadSandboxName(copy.threadId), withSteps: true });
        await new StoreTable(this.host.registry.services.database).copyUnder(this.filesOf(thread), this.filesOf(copy));
        await this.agents.checkpointerOf(this.principal).copyThread(thread.threadId, copy.threadId);
        await this.table.update(copy, { status: thread.status });
      } catch (error) {
        await this.delete(copy);
        throw error;
      }
      return this.get(copy.threadId);
    });
  }

  /** Takes the conversation and the files back to just before the last input. */
  undo(thread: ThreadRow): Promise<void> {
    return this.whileIdle(thread, "thread.undo", async () => {
      const checkpoint_id = await this.agents.checkpointerOf(this.principal).lastInputId(configOf(thread));
      if (!checkpoint_id)
        throw new FumehoodError("not_found", "There is nothing to undo.", { hint: "Send a message." });
      const { graph } = await this.agents.for(this.principal);
      // The copy is without the work that was done on the input, and the update then drops the input too.
      const copy = await graph.updateState(configOf(thread, { checkpoint_id }), null, "__copy__");
      await graph.updateState(copy, null, END);
      await this.table.update(thread, { status: "idle" });
    });
  }

  /** The row goes last, so that a deletion that fails half way can be repeated. */
  delete(thread: ThreadRow): Promise<void> {
    const { principal, runs, host } = this;
    return runs.inTurn(thread, async () => {
      for (const row of (await runs.table.active(thread)).reverse()) await runs.cancel(row);
      await this.onSandbox(thread, "sandbox.destroy", {});
      await this.agents.checkpointerOf(principal).deleteThread(thread.threadId);
      await new StoreTable(host.registry.services.database).deleteUnder(this.filesOf(thread));
      await this.table.delete(thread);
      await this.audit("thread.delete", thread);
    });
  }

  private whileIdle<T>(thread: ThreadRow, operation: string, work: () => Promise<T>): Promise<T> {
    return this.runs.inTurn(thread, async () => {
      if ((await this.runs.table.active(thread)).length > 0) {
        throw new FumehoodError("thread_busy", "The thread has a run in progress.", {
          hint: "Wait for it, or cancel it.",
        });
      }
      const result = await work();
      await this.audit(operation, thread);
      return result;
    });
  }

  /** A thread that has used no tool has no sandbox. */
  private async onSandbox<Name extends OperationName>(
    thread: ThreadRow,
    name: Name,
    input: Input<Name>,
  ): Promise<void> {
    const sandbox = threadSandboxName(thread.threadId);
    await this.host.dispatcher.dispatch(this.principal, name, input, { sandbox }).catch((error) => {
      if (!FumehoodError.isInstance(error, "sandbox_not_found")) throw error;
    });
  }

  private filesOf(thread: ThreadRow): string[] {
    return namespaceOf("thread", identityOf(this.principal), configOf(thread));
  }

  private audit(operation: string, { threadId: thread }: ThreadRow): Promise<void> {
    const entry = { ...this.principal, operation, startedAt: Date.now(), detail: { thread }, outcome: "ok" };
    return this.host.registry.services.audit.add(entry);
  }

  /** LangGraph would take it for an empty conversation. */
  private async refuseIfUnknown(thread: ThreadRow, at?: At): Promise<void> {
    if (!at?.checkpoint_id || (await this.agents.checkpointerOf(this.principal).idAt(configOf(thread, at)))) return;
    throw new FumehoodError("not_found", "The thread has no such checkpoint.", { hint: "Old ones are pruned." });
  }
}

function configOf({ threadId }: ThreadRow, at?: At): { configurable: Record<string, string | undefined> } {
  return {
    configurable: {
      thread_id: threadId,
      checkpoint_ns: at?.checkpoint_ns ?? "",
      checkpoint_id: at?.checkpoint_id ?? undefined,
    },
  };
}
