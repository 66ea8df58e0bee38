import { PassThrough, type Readable } from "node:stream";
import type { CallOptions } from "./channel.js";

/** A call's data as a stream. Destroying the stream cancels the call. */
export function download(call: (options: CallOptions) => Promise<unknown>, signal?: AbortSignal): Readable {
  const stream = new PassThrough({ signal });
  const cancel = new AbortController();
  stream.on("close", () => cancel.abort());
  call({ signal: cancel.signal, sink: (bytes) => new Promise((written) => stream.write(bytes, written)) }).then(
    () => stream.end(),
    (error) => stream.destroy(error),
  );
  return stream;
}
