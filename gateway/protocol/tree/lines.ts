// A manifest travels as one JSON entry on each line.
import type * as z from "zod";
import { BOUNDS } from "../bounds.js";
import { coalesce } from "../bytes.js";
import type { Sink } from "../channel.js";
import { FumehoodError } from "../errors.js";
import { tooManyEntries } from "./manifest.js";

const MAX_LINE_BYTES = 128 * 1024;

export function toLines(entries: object[]): Generator<Uint8Array> {
  return coalesce(entries.values().map((entry) => Buffer.from(`${JSON.stringify(entry)}\n`)));
}

export function invalidManifest(): FumehoodError {
  return new FumehoodError("failed", "The sandbox sent a manifest that is not valid.", { hint: "Nothing was copied." });
}

/** By path. They come from the box, so each is checked as it arrives. */
export async function receiveLines<Entry extends { path: string }, Result>(
  schema: z.ZodType<Entry>,
  call: (sink: Sink) => Promise<Result>,
): Promise<{ entries: Map<string, Entry>; result: Result }> {
  const entries = new Map<string, Entry>();
  let rest: Buffer = Buffer.alloc(0);
  let received = 0;

  const result = await call((bytes) => {
    received += bytes.length;
    rest = Buffer.concat([rest, bytes]);
    for (let end = rest.indexOf("\n"); end >= 0; end = rest.indexOf("\n")) {
      try {
        const entry = schema.parse(JSON.parse(rest.toString("utf8", 0, end)));
        entries.set(entry.path, entry);
      } catch {
        throw invalidManifest();
      }
      rest = rest.subarray(end + 1);
    }
    if (rest.length > MAX_LINE_BYTES) throw invalidManifest();
    if (entries.size > BOUNDS.treeEntries || received > BOUNDS.requestBytes) throw tooManyEntries();
  });
  if (rest.length > 0) throw invalidManifest();
  return { entries, result };
}
