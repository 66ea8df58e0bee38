// The hosted agent's API. LangGraph's client would be larger than all the rest of the page, so only its types are used.
import type { Interrupt, Message, Run, Thread } from "@langchain/langgraph-sdk";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { FumehoodError } from "../../protocol/errors.js";
import { readJson, request } from "./request.js";

export type ThreadSummary = Pick<Thread, "thread_id" | "status" | "updated_at" | "metadata">;

export interface ThreadState {
  values: { messages?: Message[] };
  interrupts: Interrupt[];
}

export interface RunEvent {
  event: string;
  data: unknown;
}

const at = (thread: string, rest = ""): string => `/threads/${encodeURIComponent(thread)}${rest}`;
const get = async <T>(path: string, signal?: AbortSignal): Promise<T> => readJson(await request(path, { signal }));
const post = async <T>(path: string, input: object, signal?: AbortSignal): Promise<T> =>
  readJson(await request(path, { method: "POST", body: JSON.stringify(input), signal }));

export const threads = {
  /** Fails if the agent has no model to run on. */
  check: (signal?: AbortSignal): Promise<unknown> => get("/agent", signal),
  create: (title: string): Promise<ThreadSummary> => post("/threads", { metadata: { title } }),
  search: (query: { limit: number; ids?: string[] }, signal: AbortSignal): Promise<ThreadSummary[]> =>
    post("/threads/search", { ...query, sort_by: "updated_at", select: ["thread_id"] }, signal),
  state: (thread: string, signal: AbortSignal): Promise<ThreadState> => get(at(thread, "/state"), signal),
  remove: (thread: string): Promise<unknown> => request(at(thread), { method: "DELETE" }),
  undo: (thread: string): Promise<unknown> => request(at(thread, "/undo"), { method: "POST" }),
  /** Newest first. */
  runs: (thread: string, signal?: AbortSignal): Promise<Run[]> => get(at(thread, "/runs?limit=100"), signal),
  cancel: (thread: string, run: string): Promise<unknown> =>
    request(at(thread, `/runs/${run}/cancel`), { method: "POST" }),
  say: (thread: string, content: string): Promise<Run> =>
    startRun(thread, { input: { messages: [{ role: "user", content }] } }),
  resume: (thread: string, answers: Record<string, unknown>): Promise<Run> =>
    startRun(thread, { command: { resume: answers } }),
};

function startRun(thread: string, run: object): Promise<Run> {
  return post(at(thread, "/runs"), { ...run, stream_mode: ["messages-tuple", "updates", "custom"] });
}

export const isActive = ({ status }: Run): boolean => status === "running" || status === "pending";

/** Resolves when the run has ended, and fails as a disconnect if the stream breaks off before. */
export async function followRun(run: Run, signal: AbortSignal, onEvent: (event: RunEvent) => void): Promise<void> {
  const { body } = await request(at(run.thread_id, `/runs/${run.run_id}/stream`), { signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream()).getReader();
  for (;;) {
    const { value } = (await reader?.read().catch(() => undefined)) ?? {};
    if (!value) throw new FumehoodError("gateway_unavailable", "The connection to the gateway was cut.");
    if (value.event === "end") return;
    onEvent({ event: value.event ?? "", data: JSON.parse(value.data) });
  }
}
