import { posix } from "node:path";
import type { GrepResult } from "deepagents";
import * as z from "zod";
import { Files } from "../client/files.js";
import { KIB } from "../protocol/bounds.js";
import { FumehoodError } from "../protocol/errors.js";
import type { Dispatch } from "../protocol/operations.js";
import { resolvePath } from "../protocol/paths.js";
import { count, parseInput, path, workdir } from "../protocol/schemas.js";
import { BoxFiles } from "./box-files.js";
import { binaryTypeOf } from "./file-types.js";
import { anchorInBox } from "./patterns.js";

/** What Python's deepagents lets a sandbox show a model. */
const MAX_MEDIA_BYTES = 500 * KIB;

const place = z.object({
  workdir,
  /** The route that a composite has stripped from the path. Results are given without it too. */
  root: z.union([z.literal(""), path]),
  path: path.nullable().transform((given) => given ?? "/"),
});

const ARGUMENTS = {
  ls: z.object({}),
  read: z.object({ offset: z.number(), limit: z.number() }),
  write: z.object({ content: z.string(), overwrite: z.boolean() }),
  edit: z.object({ old_string: z.string(), new_string: z.string(), replace_all: z.boolean() }),
  delete: z.object({}),
  glob: z.object({ pattern: path, shell: z.boolean() }),
  grep: z.object({
    pattern: z.string(),
    glob: z.string().nullable(),
    max_count: count.nullable(),
    ignore_case: z.boolean(),
  }),
};
type Method = keyof typeof ARGUMENTS;
type Arguments<Name extends Method> = z.output<(typeof ARGUMENTS)[Name]>;

export const PYTHON_METHODS = Object.keys(ARGUMENTS) as Method[];

/** Answers a file method of Python's backend with the fields of its result class. It throws on failure. */
export function callPythonMethod(dispatch: Dispatch, method: Method, input: unknown): Promise<object> {
  const call = new PythonCall(dispatch, parseInput(place, input, `input for ${method}`));
  return call[method](parseInput(ARGUMENTS[method], input, `input for ${method}`) as never);
}

/** Where Python's deepagents differs from JavaScript's. All that they share is in BoxFiles. */
class PythonCall {
  private readonly files: Files;
  private readonly shared: BoxFiles;
  private readonly path: string;

  constructor(
    private readonly dispatch: Dispatch,
    private readonly place: { workdir: string; root: string; path: string },
  ) {
    this.files = new Files(dispatch);
    this.shared = new BoxFiles(this.files, {});
    this.path = resolvePath(place.root + place.path, place.workdir);
  }

  async ls(): Promise<object> {
    const { files = [] } = await this.shared.ls(this.path);
    return { entries: this.underRoot(files.map((file) => ({ ...file, path: file.path.replace(/\/$/, "") }))) };
  }

  async read({ offset, limit }: Arguments<"read">): Promise<object> {
    if (binaryTypeOf(this.path)) return this.readMedia();
    const { error, content, totalLines, startLine, endLine, nextOffset } = await this.shared.read(
      this.path,
      offset,
      limit,
    );
    if (error) return { error };
    const window = { total_lines: totalLines, start_line: startLine, end_line: endLine, next_offset: nextOffset };
    return { file_data: { content, encoding: "utf-8" }, no_lines_requested: limit < 1, ...window };
  }

  /** Unlike in JavaScript, the content is text whatever the file's type. */
  async write({ content, overwrite }: Arguments<"write">): Promise<object> {
    await this.dispatch("files.write", { path: this.path, overwrite }, { body: [Buffer.from(content)] });
    return { path: this.place.path };
  }

  async edit({ old_string, new_string, replace_all }: Arguments<"edit">): Promise<object> {
    const { occurrences } = await this.shared.edit(this.path, old_string, new_string, replace_all);
    return { path: this.place.path, occurrences };
  }

  async delete(): Promise<object> {
    await this.shared.delete(this.path);
    return { path: this.place.path };
  }

  /** Python's tool promises files only, and that a pattern with no slash matches at any depth. */
  async glob({ pattern, shell }: Arguments<"glob">): Promise<object> {
    const search = this.anchored(shell || pattern.includes("/") ? pattern : `**/${pattern}`);
    const { files = [], truncated } = await this.shared.glob(search.pattern, search.path);
    const matches = shell
      ? files.map((file) => ({ ...file, path: posix.relative(search.path, file.path) }))
      : this.underRoot(files.filter((file) => !file.is_dir));
    return { matches, truncated };
  }

  async grep({ pattern, glob, max_count, ignore_case: ignoreCase }: Arguments<"grep">): Promise<GrepResult> {
    const search = this.anchored(glob ?? "");
    const { matches = [], truncated } = await this.shared.grep(pattern, search.path, search.pattern, max_count, {
      ignoreCase,
    });
    return { matches: this.underRoot(matches), truncated };
  }

  private async readMedia(): Promise<object> {
    try {
      const bytes = await this.files.readBytes(this.path, { maxBytes: MAX_MEDIA_BYTES });
      return { file_data: { content: bytes.toString("base64"), encoding: "base64" } };
    } catch (error) {
      if (!FumehoodError.isInstance(error, "too_large")) throw error;
      // All providers use these words, and langchain-tests compares them.
      return { error: `File '${this.path}': Binary file exceeds maximum preview size of ${MAX_MEDIA_BYTES} bytes` };
    }
  }

  private anchored(pattern: string): { pattern: string; path: string } {
    return anchorInBox(pattern, this.path, this.place.workdir);
  }

  private underRoot<Item extends { path: string }>(items: Item[]): Item[] {
    const { root } = this.place;
    return items
      .filter((item) => item.path.startsWith(`${root}/`))
      .map((item) => ({ ...item, path: item.path.slice(root.length) }));
  }
}
