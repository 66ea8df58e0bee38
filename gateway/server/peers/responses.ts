// An HTTP response as a call's data: a line of JSON with its status and headers, and then its body.
import { Readable } from "node:stream";
import type { CallOptions, IncomingCall, Reply } from "../../protocol/channel.js";
import { download } from "../../protocol/download.js";
import { FumehoodError, type SerializedError } from "../../protocol/errors.js";

export async function sendResponse(
  { status, headers, body }: Response,
  { send, signal }: IncomingCall,
): Promise<object> {
  await send(Buffer.from(`${JSON.stringify({ status, headers: [...headers], hasBody: body !== null })}\n`));
  await body?.pipeTo(new WritableStream({ write: (piece) => send(piece) }), { signal });
  return {};
}

export async function receiveResponse(call: (options: CallOptions) => Promise<Reply>): Promise<Response> {
  const stream = download(async (options) => {
    const { error } = await call(options);
    if (error) throw FumehoodError.revive(error as SerializedError);
  }).on("error", () => {});
  let head = Buffer.alloc(0);
  for await (const piece of stream.iterator({ destroyOnReturn: false })) {
    head = Buffer.concat([head, piece]);
    if (head.includes("\n")) break;
  }
  const end = head.indexOf("\n");
  const { hasBody, ...init } = JSON.parse(head.toString("utf8", 0, end));
  if (!hasBody) return new Response(null, init);
  const first = new Uint8Array(head.subarray(end + 1));
  const rest = new TransformStream({ start: (controller) => controller.enqueue(first) });
  return new Response((Readable.toWeb(stream) as ReadableStream).pipeThrough(rest), init);
}
