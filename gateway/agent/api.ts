// The threads and runs API that LangGraph's clients speak.
import type * as z from "zod";
import { FumehoodError } from "../protocol/errors.js";
import { parseInput } from "../protocol/schemas.js";
import type { RunRow } from "../storage/run-table.js";
import type { ThreadRow } from "../storage/thread-table.js";
import * as requests from "./requests.js";
import { eventStream, type Follow, json, noContent, runHeaders, whenEnded } from "./responses.js";
import { isActive, type Runs } from "./runs.js";
import type { Threads } from "./threads.js";
import { runOf, stateOf, threadOf, toJson, valuesOf } from "./wire.js";

export interface ApiRequest {
  method: string;
  /** With its query. */
  url: string;
  body: object;
  lastEventId: string | null;
}

export interface ApiParts {
  threads: Threads;
  runs: Runs;
  heartbeatMs: number;
  stopped: AbortSignal;
}

const isSet = (flag: unknown): boolean => [true, "true", "1"].includes(flag as string);

export function answer(request: ApiRequest, parts: ApiParts): Promise<Response> {
  return new Call(request, parts).answer();
}

class Call {
  private readonly path: string[];
  private readonly given: Record<string, unknown>;

  constructor(
    private readonly request: ApiRequest,
    private readonly parts: ApiParts,
  ) {
    const { pathname, searchParams } = new URL(request.url, "http://gateway");
    this.path = pathname.split("/").slice(1).map(decodeURIComponent);
    this.given = { ...Object.fromEntries(searchParams), ...request.body };
  }

  async answer(): Promise<Response> {
    const { threads, runs } = this.parts;
    const [root, id, kind, item, ...rest] = this.path;
    const { method } = this.request;
    if (root === "agent") return json(await threads.checkAgent(this.input(requests.agentCheck).model));
    if (method === "POST" && id === undefined)
      return json(threadOf(await threads.create(this.input(requests.newThread))));
    if (method === "POST" && id === "search" && !kind) return this.search();

    const threadId = parseInput(requests.threadId, id, "thread id");
    const isNewRun = method === "POST" && kind === "runs" && rest.length === 0;
    if (isNewRun && [undefined, "stream", "wait"].includes(item)) return this.startRun(threadId, item);
    const thread = await threads.get(threadId);
    await runs.claim(thread);
    if (thread.status === "busy") await runs.recover(thread);
    return kind === "runs" && item
      ? this.onRun(thread, item, [method, ...rest].join(" "))
      : this.onThread(thread, kind, item);
  }

  private async onThread(thread: ThreadRow, kind?: string, item?: string): Promise<Response> {
    const { threads, runs } = this.parts;
    switch ([this.request.method, kind, item && "*"].filter(Boolean).join(" ")) {
      case "GET":
        return json(threadOf(thread, await threads.state(thread)));
      case "PATCH":
        return json(
          threadOf(await threads.patch(thread, this.input(requests.threadPatch).metadata), await threads.state(thread)),
        );
      case "DELETE":
        return threads.delete(thread).then(noContent);
      case "POST copy": {
        const copy = await threads.copy(thread);
        return json(threadOf(copy, await threads.state(copy)));
      }
      case "POST undo":
        return threads.undo(thread).then(noContent);
      case "GET state":
      case "GET state *":
      case "POST state *": {
        const { checkpoint = { checkpoint_id: item }, subgraphs } = this.input(requests.stateAt);
        return json(stateOf(await threads.state(thread, checkpoint, isSet(subgraphs))));
      }
      case "POST history":
        return json((await threads.history(thread, this.input(requests.history))).map(stateOf));
      case "GET runs":
        return json((await runs.table.list(thread, this.input(requests.runList))).map(runOf));
      default:
        throw this.unknown();
    }
  }

  private async onRun(thread: ThreadRow, id: string, action: string): Promise<Response> {
    const run = await this.parts.runs.table.get(thread, id);
    if (!run) throw new FumehoodError("not_found", "The thread has no such run.", { hint: "List its runs." });
    const follow = (): Follow => this.follow(run, isSet(this.given.cancel_on_disconnect));
    switch (action) {
      case "GET":
        return json(runOf(run));
      case "GET stream":
        return eventStream(run, follow());
      case "GET join":
        return whenEnded(run, follow(), () => this.resultOf(run));
      case "POST cancel":
        if (this.given.action === "rollback") {
          throw new FumehoodError("invalid_input", "What a run did to files cannot be rolled back.", {
            hint: "Use interrupt.",
          });
        }
        return this.cancel(run).then(noContent);
      default:
        throw this.unknown();
    }
  }

  private async search(): Promise<Response> {
    const { threads } = this.parts;
    const query = this.input(requests.threadSearch);
    const needsState = query.select?.some((field) => field === "values" || field === "interrupts") ?? true;
    const found: object[] = [];
    for (const row of (await threads.search(query)).slice(query.offset, query.offset + query.limit)) {
      found.push(threadOf(row, needsState ? await threads.state(row) : undefined));
    }
    return json(found);
  }

  private async startRun(threadId: string, form?: string): Promise<Response> {
    const request = this.input(requests.runRequest);
    const run = await this.parts.threads.startRun(threadId, request);
    if (!form) return json(runOf(run), runHeaders(run));
    const follow = this.follow(run, request.on_disconnect === "cancel");
    return form === "stream" ? eventStream(run, follow) : whenEnded(run, follow, () => this.resultOf(run));
  }

  private cancel(run: RunRow): Promise<void> {
    const { runs } = this.parts;
    return runs.inTurn(run, () => runs.cancel(run));
  }

  private follow(run: RunRow, cancelOnDisconnect: boolean): Follow {
    const { runs, heartbeatMs, stopped } = this.parts;
    const live = runs.live.get(run.id);
    if (!live && isActive(run)) throw new FumehoodError("thread_busy", "Another process is running the thread.");
    if (!live) return () => this.outcomeOf(run);
    return (gone) => {
      if (cancelOnDisconnect) gone.addEventListener("abort", () => stopped.aborted || this.cancel(run).catch(() => {}));
      return live.events.follow(this.request.lastEventId, heartbeatMs, gone);
    };
  }

  /** For a run whose events are no longer kept. */
  private async *outcomeOf(run: RunRow): ReturnType<Follow> {
    const result = await this.resultOf(run);
    yield "__error__" in result
      ? { event: "error", json: () => toJson(result.__error__) }
      : { event: "values", json: () => toJson(result) };
  }

  private async resultOf(run: RunRow): Promise<object> {
    const { threads, runs } = this.parts;
    const ended = await runs.table.get(run, run.id);
    if (!ended) return { __error__: { error: "Error", message: "The thread was deleted." } };
    return ended.error
      ? { __error__: JSON.parse(ended.error) }
      : valuesOf(await threads.state(await threads.get(run.threadId)));
  }

  private input<Schema extends z.ZodType>(schema: Schema): z.output<Schema> {
    return parseInput(schema, this.given, "request");
  }

  private unknown(): FumehoodError {
    return new FumehoodError(
      "not_found",
      `There is no route ${this.request.method} /${this.path.join("/").slice(0, 300)}.`,
      {
        hint: "The gateway serves only the part of LangGraph's API that its manual lists.",
      },
    );
  }
}
