// A log may have hundreds of megabytes, so the page holds one window of it at a time.
import { KIB } from "../../../protocol/bounds.js";
import { type LogPage, type ProcessAddress, pagesOf, readLog } from "../../api/logs.js";
import { persistently } from "../../api/request.js";
import { sleep } from "../../waiting.js";

export const WINDOW_BYTES = 64 * KIB;
/** How far a window's edge moves to fall between two lines. */
const REACH_BYTES = 4 * KIB;
const REDRAW_MS = 200;
const NEWLINE = 10;

export type LogWindow = Pick<LogPage, "bytes" | "offset" | "size">;

const NOTHING: LogWindow = { bytes: new Uint8Array(), offset: 0, size: 0 };

/** Where part of the log has been dropped in between, only what follows the gap is kept. */
function joined(last: LogWindow, page: LogWindow): LogWindow {
  if (last.offset + last.bytes.length !== page.offset) return page;
  const bytes = new Uint8Array(last.bytes.length + page.bytes.length);
  bytes.set(last.bytes);
  bytes.set(page.bytes, last.bytes.length);
  return { bytes, offset: last.offset, size: page.size };
}

/** Both edges move forward to a line's start, so that windows that follow one another miss and repeat nothing. */
function cut({ bytes, offset, size }: LogWindow, from: number, to: number): LogWindow {
  const lineStart = (at: number): number =>
    at <= 0 ? 0 : at + Math.max(0, bytes.subarray(at - 1, at + REACH_BYTES).indexOf(NEWLINE));
  const start = lineStart(from - offset);
  return { bytes: bytes.subarray(start, lineStart(to - offset)), offset: offset + start, size };
}

export async function readWindow(process: ProcessAddress, from: number, signal: AbortSignal): Promise<LogWindow> {
  let read = NOTHING;
  for await (const page of pagesOf(process, Math.max(0, from - 1), signal)) {
    read = joined(read, page);
    if (read.bytes.length > WINDOW_BYTES + REACH_BYTES) break;
  }
  return cut(read, from, Math.max(from, read.offset) + WINDOW_BYTES);
}

/** The log's end, as it grows. What a fast writer adds between two looks is passed over. */
export async function* tail(process: ProcessAddress, signal: AbortSignal): AsyncGenerator<LogWindow> {
  let kept = NOTHING;
  for (let offset = 0, isFirst = true; ; isFirst = false) {
    const page = await persistently(signal, () => readLog(process, offset, { signal, wait: !isFirst }));
    const read = joined(kept, page);
    kept = cut(read, page.next - WINDOW_BYTES, page.next);
    offset = Math.max(page.next, page.size - WINDOW_BYTES - REACH_BYTES);
    if (isFirst && page.next < page.size) continue;
    yield kept;
    if (page.isLast) return;
    await sleep(REDRAW_MS, signal);
  }
}

/** The offset of the text's next occurrence. A one-byte encoding lets the browser's own search work on bytes. */
export async function find(
  process: ProcessAddress,
  wanted: Uint8Array,
  from: number,
  signal: AbortSignal,
): Promise<number | undefined> {
  const decoder = new TextDecoder("latin1");
  const needle = decoder.decode(wanted);
  let before = "";
  for await (const page of pagesOf(process, from, signal)) {
    const text = before + decoder.decode(page.bytes);
    const index = text.indexOf(needle);
    if (index >= 0) return page.offset - before.length + index;
    before = text.slice(-needle.length);
  }
}
