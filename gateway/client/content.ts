import type { Readable } from "node:stream";
import type { Body } from "../protocol/bytes.js";
import { FumehoodError } from "../protocol/errors.js";

/** Text is sent as UTF-8. Any readable stream will do for the third form. */
export type Content = string | Uint8Array | AsyncIterable<Uint8Array | string>;

export function toBytes(content: string | Uint8Array): Uint8Array {
  if (typeof content === "string") return Buffer.from(content);
  if (ArrayBuffer.isView(content)) return content;
  throw new FumehoodError("invalid_input", "The content must be a string, bytes or a stream of those.");
}

export function toBody(content: Content): Body {
  if (typeof content !== "object" || content === null || !(Symbol.asyncIterator in content)) return [toBytes(content)];
  // Until its turn comes nothing reads the stream, and an error that nobody listens to would end the process.
  (content as Partial<Readable>).on?.("error", () => {});
  return (async function* () {
    for await (const piece of content) yield toBytes(piece);
  })();
}
