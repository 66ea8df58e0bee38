import type {
  BackendProtocolV2,
  DeleteResult,
  EditResult,
  FileDownloadResponse,
  FileOperationError,
  FileUploadResponse,
  GlobResult,
  GrepResult,
  LsResult,
  ReadRawResult,
  ReadResult,
  WriteResult,
} from "deepagents";
import PQueue from "p-queue";
import type { ChangeOptions, Files } from "../client/files.js";
import { MIB } from "../protocol/bounds.js";
import { type ErrorCode, FumehoodError } from "../protocol/errors.js";
import { binaryTypeOf } from "./file-types.js";
import { idempotencyKey, type RunConfig } from "./run-identity.js";

// deepagents recognises this text, and refuses larger media than this.
const EMPTY_FILE = "System reminder: File exists but has empty contents";
const MAX_MEDIA_BYTES = 10 * MIB;
const PARALLEL_DOWNLOADS = 16;

const FILE_ERRORS: Partial<Record<ErrorCode, FileOperationError>> = {
  file_not_found: "file_not_found",
  is_directory: "is_directory",
  invalid_input: "invalid_path",
  not_directory: "invalid_path",
  not_regular_file: "invalid_path",
};

/** deepagents has four words for why a transfer failed. A failure of ours must not pass for a missing file. */
export function transferError(error: FumehoodError): FileOperationError {
  return FILE_ERRORS[error.code] ?? "permission_denied";
}

/** One run's view of a sandbox's files, in deepagents' terms. It takes absolute paths, and throws on failure. */
export class BoxFiles implements BackendProtocolV2 {
  constructor(
    private readonly files: Files,
    private readonly config: RunConfig,
  ) {}

  async ls(path: string): Promise<LsResult> {
    const entries = await this.files.list(path, this.reading).catch((error) => {
      // Providers agree that a missing folder is an empty one, and optional skill folders rely on it.
      if (FumehoodError.isInstance(error, "file_not_found")) return [];
      throw error;
    });
    const files = entries.map(({ path, type, size, modifiedAt }) => {
      const is_dir = type === "directory";
      return { path: is_dir ? `${path}/` : path, is_dir, size, modified_at: new Date(modifiedAt).toISOString() };
    });
    return { files };
  }

  async read(path: string, from = 0, count = 500): Promise<ReadResult> {
    const mimeType = binaryTypeOf(path);
    if (mimeType) {
      return { content: await this.files.readBytes(path, { ...this.reading, maxBytes: MAX_MEDIA_BYTES }), mimeType };
    }
    const [offset, limit] = [wholeOrZero(from), wholeOrZero(count)];
    const { text, lines, more, totalLines } = await this.files.readLines(path, { ...this.reading, offset, limit });
    if (totalLines === 0 && limit > 0) return { content: EMPTY_FILE, mimeType: "text/plain" };
    if (lines === 0 && limit > 0)
      return { error: `Line offset ${offset} is past the end of '${path}' (${totalLines} lines).` };
    if (lines === 0) return { content: "", mimeType: "text/plain" };
    const endLine = offset + lines;
    // As in deepagents' own backends, only the file's last line keeps its newline, and only if the limit is not reached.
    const content = more || lines === limit ? text.replace(/\n$/, "") : text;
    return {
      content,
      mimeType: "text/plain",
      totalLines,
      startLine: offset + 1,
      endLine,
      nextOffset: more ? endLine : undefined,
    };
  }

  async readRaw(path: string): Promise<ReadRawResult> {
    const [bytes, { modifiedAt }] = await Promise.all([
      this.files.readBytes(path, this.reading),
      this.files.stat(path, this.reading),
    ]);
    const mimeType = binaryTypeOf(path);
    const time = new Date(modifiedAt).toISOString();
    const content = mimeType ? bytes : bytes.toString();
    return { data: { content, mimeType: mimeType ?? "text/plain", created_at: time, modified_at: time } };
  }

  async write(path: string, content: string): Promise<WriteResult> {
    await this.files.write(
      path,
      binaryTypeOf(path) ? fromBase64(path, content) : content,
      this.changing("write", [path, content]),
    );
    return { path, filesUpdate: null };
  }

  async edit(path: string, oldText: string, newText: string, replaceAll = false): Promise<EditResult> {
    const options = { ...this.changing("edit", [path, oldText, newText, replaceAll]), replaceAll };
    return { path, filesUpdate: null, ...(await this.files.edit(path, oldText, newText, options)) };
  }

  async delete(path: string): Promise<DeleteResult> {
    await this.files.remove(path, this.changing("delete", path));
    return { path, filesUpdate: null };
  }

  async glob(pattern: string, path = "/"): Promise<GlobResult> {
    const { paths, truncated } = await this.files.glob(pattern, { ...this.reading, path });
    const files = paths.map((found) => {
      const is_dir = found.endsWith("/");
      return { path: is_dir ? found.slice(0, -1) : found, is_dir };
    });
    return { files, truncated };
  }

  grep(
    pattern: string,
    path?: string | null,
    glob?: string | null,
    maxCount?: number | null,
    options?: { ignoreCase?: boolean },
  ): Promise<GrepResult> {
    const search = { path: path ?? "/", glob: glob || undefined, maxCount: maxCount ?? undefined };
    return this.files.grep(pattern, { ...this.reading, ...search, ignoreCase: options?.ignoreCase });
  }

  async uploadFiles(files: Array<[string, Uint8Array]>): Promise<FileUploadResponse[]> {
    const sizes = files.map(([path, content]) => [path, content.length]);
    const errors = await this.files.writeMany(files, this.changing("upload", sizes));
    return files.map(([path], index) => ({ path, error: errors[index] ? transferError(errors[index]) : null }));
  }

  downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const download = async (path: string): Promise<FileDownloadResponse> => {
      try {
        return { path, content: await this.files.readBytes(path, this.reading), error: null };
      } catch (error) {
        if (!FumehoodError.isInstance(error) || !concernsOneFile(error)) throw error;
        return { path, content: null, error: transferError(error) };
      }
    };
    return new PQueue({ concurrency: PARALLEL_DOWNLOADS }).addAll(paths.map((path) => () => download(path)));
  }

  private get reading(): ChangeOptions {
    return { signal: this.config.signal };
  }

  private changing(operation: string, input: unknown): ChangeOptions {
    return { ...this.reading, idempotencyKey: idempotencyKey(this.config, operation, input) };
  }
}

/** Models send negative and fractional line numbers too. */
function wholeOrZero(number: number): number {
  return number > 0 && number < Infinity ? Math.floor(number) : 0;
}

function concernsOneFile({ code }: FumehoodError): boolean {
  return code in FILE_ERRORS || code === "permission_denied" || code === "too_large";
}

/** Node's decoder would drop what is not base64, and write a damaged file without a word. */
function fromBase64(path: string, content: string): Buffer {
  if (/^[\w+/\-\s]*={0,2}\s*$/.test(content)) return Buffer.from(content, "base64");
  throw new FumehoodError("invalid_input", `'${path}' is of a binary type, so its content must be base64.`);
}
