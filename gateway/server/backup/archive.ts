import { Readable, type Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";
import { extract, pack } from "tar-stream";
import { MIB } from "../../protocol/bounds.js";
import type { Body } from "../../protocol/bytes.js";
import { FumehoodError, sentence } from "../../protocol/errors.js";

/** A tar entry states its size first, and a volume's is not known until it has been read. So members come in parts. */
const PART_BYTES = 8 * MIB;
/** The folder that holds everything. Its number is the format's version. */
const ROOT = "fumehood-backup-1/";

export interface Member {
  name: string;
  content: AsyncIterable<Buffer>;
}

/** A .tar.gz in which each member is the files `name.000000`, `name.000001` and so on, joined. */
export async function writeArchive(
  members: AsyncIterable<Member>,
  output: Writable,
  signal: AbortSignal,
): Promise<void> {
  const tar = pack();
  const add = async (): Promise<void> => {
    for await (const { name, content } of members) {
      let index = 0;
      for await (const part of inParts(content)) {
        const header = { name: `${ROOT}${name}.${String(index++).padStart(6, "0")}`, mode: 0o600 };
        await new Promise((added, failed) => tar.entry(header, part, (error) => (error ? failed(error) : added(null))));
      }
    }
    tar.finalize();
  };
  const adding = add().catch((error) => tar.destroy(error));
  await pipeline(tar as Body, createGzip({ level: 1, chunkSize: MIB }), output, { signal }).finally(() => adding);
}

async function* inParts(content: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const pieces: Buffer[] = [];
  let size = 0;
  for await (const piece of content) {
    pieces.push(piece);
    size += piece.length;
    if (size < PART_BYTES) continue;
    size = 0;
    yield Buffer.concat(pieces.splice(0));
  }
  yield Buffer.concat(pieces);
}

export function notABackup(why: unknown): FumehoodError {
  return new FumehoodError("invalid_input", `The file is not a whole Fumehood backup: ${sentence(why)}`, {
    hint: "Nothing was restored. Use a file from `fumehood backup`, of this version or an older one.",
  });
}

/** Each member must be read to its end before the next is asked for. Damage may show only after the last. */
export async function* readArchive(input: Readable, signal: AbortSignal): AsyncGenerator<Member> {
  const parts = partsOf(input, signal);
  let next = await parts.next();
  async function* contentOf(name: string): AsyncGenerator<Buffer> {
    for (; !next.done && next.value.name === name; next = await parts.next()) yield next.value.bytes;
  }
  try {
    while (!next.done) yield { name: next.value.name, content: contentOf(next.value.name) };
  } finally {
    await parts.return(undefined);
  }
}

async function* partsOf(input: Readable, signal: AbortSignal): AsyncGenerator<{ name: string; bytes: Buffer }> {
  const tar = extract();
  const reading = pipeline(input, createGunzip({ chunkSize: MIB }), tar as unknown as Writable, { signal });
  reading.catch(() => {});
  try {
    for await (const entry of tar) {
      const { name, size = 0 } = entry.header;
      if (!name.startsWith(ROOT) || size > 2 * PART_BYTES) throw new Error("it is an archive of something else");
      yield { name: name.slice(ROOT.length).replace(/\.\d+$/, ""), bytes: await buffer(Readable.from(entry)) };
    }
    await reading;
  } catch (error) {
    signal.throwIfAborted();
    throw notABackup(error);
  }
}
