import type { RunRow } from "../storage/run-table.js";
import type { RunEvent } from "./run-events.js";
import { toJson } from "./wire.js";

const JSON_TYPE = { "content-type": "application/json; charset=utf-8" };

/** Where a client finds the run, and where it picks its stream up again. */
export function runHeaders({ threadId, id }: RunRow): Record<string, string> {
  return { "content-location": `/threads/${encodeURIComponent(threadId)}/runs/${id}` };
}

export const json = (value: unknown, headers = {}): Response =>
  new Response(toJson(value), { headers: { ...JSON_TYPE, ...headers } });
export const noContent = (): Response => new Response(null, { status: 204 });

/** `signal` fires if the client goes away. */
function streamed(pieces: (signal: AbortSignal) => AsyncGenerator<string>, headers: Record<string, string>): Response {
  const gone = new AbortController();
  const source = pieces(gone.signal);
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { done, value } = await source.next();
      if (done) controller.close();
      else controller.enqueue(Buffer.from(value));
    },
    async cancel() {
      gone.abort();
      await source.return(undefined).catch(() => {});
    },
  });
  return new Response(body, { headers: { ...headers, "x-accel-buffering": "no" } });
}

export type Follow = (signal: AbortSignal) => AsyncGenerator<RunEvent | undefined>;

export function eventStream(run: RunRow, follow: Follow): Response {
  const headers = runHeaders(run);
  async function* pieces(signal: AbortSignal): AsyncGenerator<string> {
    for await (const one of follow(signal)) {
      yield one ? `${one.id ? `id: ${one.id}\n` : ""}event: ${one.event}\ndata: ${one.json()}\n\n` : ": heartbeat\n\n";
    }
    yield "event: end\ndata: null\n\n";
  }
  return streamed(pieces, {
    ...headers,
    location: `${headers["content-location"]}/stream`,
    "content-type": "text/event-stream",
  });
}

/** Blank lines come first, or a client or a proxy would give up on a long run and ask for it again. */
export function whenEnded(run: RunRow, follow: Follow, result: () => Promise<unknown>): Response {
  async function* pieces(signal: AbortSignal): AsyncGenerator<string> {
    let sentAt = 0;
    for await (const _ of follow(signal)) {
      if (Date.now() - sentAt < 1000) continue;
      sentAt = Date.now();
      yield "\n";
    }
    yield toJson(await result());
  }
  return streamed(pieces, { ...runHeaders(run), ...JSON_TYPE });
}
