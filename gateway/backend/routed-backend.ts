import { posix } from "node:path";
import {
  type AnyBackendProtocol,
  applyGrepMaxCount,
  type BackendProtocolV2,
  CompositeBackend,
  type DeleteResult,
  type EditResult,
  type ExecuteResponse,
  type FileDownloadResponse,
  type FileInfo,
  type FileUploadResponse,
  type GlobResult,
  type GrepResult,
  type LsResult,
  type ReadRawResult,
  type ReadResult,
  type WriteResult,
} from "deepagents";
import { sentence } from "../protocol/errors.js";
import { byPath, HOME, isWithin, resolvePath, TMP } from "../protocol/paths.js";
import { anchor } from "./patterns.js";
import { planRoutes, type Routes } from "./routes.js";
import { currentConfig } from "./run-config.js";
import { meantToEndRun } from "./sandbox-backend.js";
import { systemPrompt } from "./system-prompt.js";

/**
 * A CompositeBackend in which a SandboxBackend can be a route: the agent gets `execute`, and the shell and the file
 * tools agree on every path. It also normalises paths, and never hides a route's failure.
 */
export class RoutedBackend extends CompositeBackend {
  /** Like `SandboxBackend.systemPrompt`, and names the routes that the shell cannot see. */
  readonly systemPrompt: string;
  readonly layout: Routes;

  constructor(defaultBackend: AnyBackendProtocol, routes: Record<string, AnyBackendProtocol>) {
    const layout = planRoutes(defaultBackend, routes);
    super(defaultBackend, layout.backends);
    this.layout = layout;
    this.systemPrompt = layout.sandbox ? systemPrompt(layout.sandbox.workdir, layout.outsideSandbox) : "";
  }

  override get id(): string {
    return this.layout.sandbox?.id ?? super.id;
  }

  /** deepagents accepts permission rules for these alone. A rule for the sandbox's folders would not bind its shell. */
  override get routePrefixes(): string[] {
    return this.layout.outsideSandbox.map((folder) => `${folder}/`);
  }

  override execute(command: string): Promise<ExecuteResponse> {
    return this.layout.sandbox?.execute(command) ?? super.execute(command);
  }

  override read(path: string, offset?: number, limit?: number): Promise<ReadResult> {
    return this.at(path, (resolved) => super.read(resolved, offset, limit));
  }

  override readRaw(path: string): Promise<ReadRawResult> {
    return this.at(path, (resolved) => super.readRaw(resolved));
  }

  override write(path: string, content: string): Promise<WriteResult> {
    return this.at(path, async (resolved) => withPath(await super.write(resolved, content), resolved));
  }

  override edit(path: string, oldText: string, newText: string, replaceAll?: boolean): Promise<EditResult> {
    return this.at(path, async (resolved) =>
      withPath(await super.edit(resolved, oldText, newText, replaceAll), resolved),
    );
  }

  override delete(path: string): Promise<DeleteResult> {
    return this.at(path, async (resolved) =>
      resolved === "/" || this.folders.some((folder) => isWithin(folder, resolved))
        ? { error: `'${resolved}' is or holds the root of a route, and cannot be deleted. Delete what is inside it.` }
        : super.delete(resolved),
    );
  }

  override ls(path: string): Promise<LsResult> {
    return this.at(path, async (resolved) => {
      const { backend, key, own } = this.routeOf(resolved);
      const { error, files = [] } = await backend.ls(key);
      if (error) return { error };
      const listed = new Map<string, FileInfo>(own(files).map((file) => [file.path, file]));
      for (const folder of this.foldersUnder(resolved)) {
        const child = posix.join(resolved, posix.relative(resolved, folder).split("/")[0] as string, "/");
        listed.set(child, { path: child, is_dir: true });
      }
      return { files: [...listed.values()].sort(byPath) };
    });
  }

  override glob(pattern: string, path = "/"): Promise<GlobResult> {
    const search = anchor(pattern, this.resolve(path), this.folders);
    return this.at(search.path, async (resolved) => {
      const { found, ...rest } = await this.searchRoutes(resolved, async (backend, key) => {
        const result = await backend.glob(search.pattern, key);
        return { ...result, found: result.files };
      });
      return { ...rest, files: found };
    });
  }

  override grep(
    pattern: string,
    path: string | null = "/",
    glob: string | null = null,
    maxCount: number | null = null,
    options?: { ignoreCase?: boolean },
  ): Promise<GrepResult> {
    const search = anchor(glob ?? "", this.resolve(path ?? "/"), this.folders);
    return this.at(search.path, async (resolved) => {
      const { found, ...rest } = await this.searchRoutes(resolved, async (backend, key) => {
        const result = await backend.grep(pattern, key, search.pattern || null, maxCount, options);
        return { ...result, found: result.matches };
      });
      return applyGrepMaxCount({ result: { ...rest, matches: found }, maxCount });
    });
  }

  override async uploadFiles(files: Array<[string, Uint8Array]>): Promise<FileUploadResponse[]> {
    const responses = await super.uploadFiles(files.map(([path, content]) => [this.resolve(path), content]));
    return responses.map((response, index) => ({ ...response, path: files[index]?.[0] as string }));
  }

  override async downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const responses = await super.downloadFiles(paths.map((path) => this.resolve(path)));
    return responses.map((response, index) => ({ ...response, path: paths[index] as string }));
  }

  private get folders(): string[] {
    return Object.keys(this.layout.backends);
  }

  private foldersUnder(path: string): string[] {
    return this.folders.filter((folder) => folder !== path && isWithin(folder, path));
  }

  /** With a sandbox, a relative path means what it means to the shell. */
  private resolve(path: string): string {
    return this.layout.sandbox ? resolvePath(path, this.layout.sandbox.workdir) : posix.resolve("/", path);
  }

  /** `own` gives the backend's results their full paths, and drops those that a deeper route hides. */
  private routeOf(path: string): {
    backend: BackendProtocolV2;
    key: string;
    own<T extends { path: string }>(items: T[]): T[];
  } {
    const [backend, key] = this.resolveBackendForPath(path);
    const prefix = this.folders.filter((folder) => isWithin(path, folder)).sort((a, b) => b.length - a.length)[0] ?? "";
    const deeper = this.foldersUnder(prefix || "/");
    const own = <T extends { path: string }>(items: T[]): T[] =>
      items
        .map((item) => ({ ...item, path: prefix + item.path }))
        .filter((item) => !deeper.some((folder) => isWithin(item.path, folder)));
    return { backend, key, own };
  }

  /** Searches the route that holds `path`, and those under it. A search of "/" leaves out /tmp and the home folder. */
  private async searchRoutes<T extends { path: string }>(
    path: string,
    search: (backend: BackendProtocolV2, key: string) => Promise<{ error?: string; truncated?: boolean; found?: T[] }>,
  ): Promise<{ error?: string; truncated?: boolean; found?: T[] }> {
    const isScratch = (folder: string): boolean =>
      [TMP, HOME].includes(folder) && !this.layout.outsideSandbox.includes(folder);
    const roots = [path, ...this.foldersUnder(path).filter((folder) => path !== "/" || !isScratch(folder))];
    const results = await Promise.all(
      roots.map(async (root) => {
        const { backend, key, own } = this.routeOf(root);
        const { found = [], ...rest } = await search(backend, key);
        return { ...rest, found: own(found) };
      }),
    );
    const error = results.find((result) => result.error)?.error;
    if (error) return { error };
    return { found: results.flatMap(({ found }) => found), truncated: results.some(({ truncated }) => truncated) };
  }

  /** A StoreBackend throws if the run has no store, and a throw would end the run. */
  private async at<Result extends { error?: string }>(
    path: string,
    work: (path: string) => Promise<Result>,
  ): Promise<Result> {
    try {
      return await work(this.resolve(path));
    } catch (error) {
      currentConfig().signal?.throwIfAborted();
      if (meantToEndRun.has(Object(error))) throw error;
      return { error: sentence(error) } as Result;
    }
  }
}

/** A route's backend knows the file only by the rest of its path. */
function withPath<Result extends WriteResult>(result: Result, path: string): Result {
  return result.error ? result : { ...result, path };
}
