import type { Readable } from "node:stream";
import { BOUNDS } from "../protocol/bounds.js";
import { coalesce } from "../protocol/bytes.js";
import { download } from "../protocol/download.js";
import { FumehoodError } from "../protocol/errors.js";
import type { Dispatch, Input, Output } from "../protocol/operations.js";
import type { FileInfo } from "../protocol/schemas.js";
import { type Content, toBody, toBytes } from "./content.js";

export interface CallOptions {
  signal?: AbortSignal;
}

export interface ChangeOptions extends CallOptions {
  /** A repeat of the call with this key gets the first one's outcome, and does not run again. */
  idempotencyKey?: string;
}

type Options<Name extends `files.${"readLines" | "glob" | "grep"}`, Given extends string> = CallOptions &
  Omit<Input<Name>, Given>;

/** A sandbox's files. Relative paths start at its workdir, and `~` is the home folder. */
export class Files {
  constructor(private readonly dispatch: Dispatch) {}

  /** The whole file, as UTF-8. */
  async read(path: string, options?: CallOptions): Promise<string> {
    return (await this.readBytes(path, options)).toString();
  }

  async readBytes(path: string, options: CallOptions & { maxBytes?: number } = {}): Promise<Buffer> {
    const { maxBytes = BOUNDS.readBytes, signal } = options;
    const pieces: Buffer[] = [];
    let size = 0;
    const sink = (bytes: Buffer): void => {
      size += bytes.length;
      if (size > maxBytes) throw new FumehoodError("too_large", `The sandbox sent more than ${maxBytes} bytes.`);
      pieces.push(bytes);
    };
    await this.dispatch("files.read", { path, maxBytes }, { sink, signal });
    return Buffer.concat(pieces, size);
  }

  /** For files of any size. */
  readStream(path: string, { signal }: CallOptions = {}): Readable {
    return download((options) => this.dispatch("files.read", { path }, options), signal);
  }

  /** `limit` lines from the 0-based line `offset`. Very long lines are cut, and say so. */
  readLines(path: string, options: Options<"files.readLines", "path"> = {}): Promise<Output<"files.readLines">> {
    const { signal, ...range } = options;
    return this.dispatch("files.readLines", { ...range, path }, { signal });
  }

  /** Creates or replaces the file in one step, keeping its mode and making missing folders. */
  async write(path: string, content: Content, { signal, idempotencyKey: key }: ChangeOptions = {}): Promise<void> {
    await this.dispatch("files.write", { path }, { body: toBody(content), signal, key });
  }

  /** Writes many files in one call. Returns, for each in order, its error or undefined. */
  async writeMany(
    files: Array<[path: string, content: string | Uint8Array]>,
    { signal, idempotencyKey: key, mode }: ChangeOptions & { mode?: number } = {},
  ): Promise<Array<FumehoodError | undefined>> {
    const contents = files.map(([, content]) => toBytes(content));
    const input = { mode, files: files.map(([path], index) => ({ path, size: contents[index]?.length ?? 0 })) };
    const { failures } = await this.dispatch("files.writeMany", input, { body: coalesce(contents), signal, key });
    const errors = new Map(failures.map(({ index, error }) => [index, FumehoodError.revive(error)]));
    return files.map((_, index) => errors.get(index));
  }

  /** Replaces literal text, which must occur exactly once unless `replaceAll` is set. Every other byte stays. */
  edit(
    path: string,
    oldText: string,
    newText: string,
    { replaceAll, signal, idempotencyKey: key }: ChangeOptions & { replaceAll?: boolean } = {},
  ): Promise<Output<"files.edit">> {
    return this.dispatch("files.edit", { path, oldText, newText, replaceAll }, { signal, key });
  }

  /** Removes a file, or a folder with all that it holds. */
  async remove(path: string, { signal, idempotencyKey: key }: ChangeOptions = {}): Promise<void> {
    await this.dispatch("files.remove", { path }, { signal, key });
  }

  stat(path: string, { signal }: CallOptions = {}): Promise<FileInfo> {
    return this.dispatch("files.stat", { path }, { signal });
  }

  async list(path = ".", { signal }: CallOptions = {}): Promise<FileInfo[]> {
    return (await this.dispatch("files.list", { path }, { signal })).entries;
  }

  /** The absolute paths that match `pattern` relative to `path`. A folder's ends with a slash. */
  glob(pattern: string, options: Options<"files.glob", "pattern"> = {}): Promise<Output<"files.glob">> {
    const { signal, ...where } = options;
    return this.dispatch("files.glob", { ...where, pattern }, { signal });
  }

  /** The lines that contain the literal text `pattern`. */
  grep(pattern: string, options: Options<"files.grep", "pattern"> = {}): Promise<Output<"files.grep">> {
    const { signal, ...search } = options;
    return this.dispatch("files.grep", { ...search, pattern }, { signal });
  }
}
