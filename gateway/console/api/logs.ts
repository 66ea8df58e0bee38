import { sleep } from "../waiting.js";
import { call } from "./call.js";

const LONG_POLL_MS = 20_000;
const HIDDEN_POLL_MS = 1000;

export interface LogPage {
  bytes: Uint8Array<ArrayBuffer>;
  offset: number;
  next: number;
  size: number;
  /** Whether the process has ended, and this is the last of its output. */
  isLast: boolean;
}

export interface ProcessAddress {
  sandbox: string;
  id: string;
}

/** Up to 1 MiB of a process's output. With `wait`, it waits for some. */
export async function readLog(
  { sandbox, id }: ProcessAddress,
  offset: number,
  { signal, wait = false }: { signal?: AbortSignal; wait?: boolean } = {},
): Promise<LogPage> {
  // A browser has six connections to a host for all its tabs, so a hidden tab does not sit on one.
  const waitMs = wait && !document.hidden ? LONG_POLL_MS : 0;
  const { data, ended, ...page } = await call(
    "process.logs",
    { id, offset, waitMs, encoding: "base64" },
    { sandbox, signal },
  );
  if (wait && !waitMs && !data && !ended && signal) await sleep(HIDDEN_POLL_MS, signal);
  return { ...page, bytes: Uint8Array.fromBase64(data), isLast: ended && (page.next >= page.size || !data) };
}

/** From `offset` to where the log ended when this began. */
export async function* pagesOf(process: ProcessAddress, offset: number, signal?: AbortSignal): AsyncGenerator<LogPage> {
  for (let until = Infinity; offset < until; ) {
    const page = await readLog(process, offset, { signal });
    yield page;
    until = page.bytes.length > 0 ? Math.min(until, page.size) : 0;
    offset = page.next;
  }
}
