import { randomUUID } from "node:crypto";
import {
  type AnyBackendProtocol,
  adaptBackendProtocol,
  type BackendProtocolV2,
  type DeleteResult,
  type EditResult,
  type ExecuteResponse,
  type FileDownloadResponse,
  type FileUploadResponse,
  type GlobResult,
  type GrepResult,
  type LsResult,
  type ReadRawResult,
  type ReadResult,
  type SandboxBackendProtocolV2,
  type WriteResult,
} from "deepagents";
import type { Fumehood } from "../client/fumehood.js";
import type { Sandbox } from "../client/sandbox.js";
import { FumehoodError } from "../protocol/errors.js";
import { isWithin, resolvePath, WORKSPACE, writableFolders } from "../protocol/paths.js";
import { parseInput, workdir } from "../protocol/schemas.js";
import { BoxFiles, transferError } from "./box-files.js";
import { mounted } from "./mount.js";
import { isOffload, OFFLOAD_FOLDERS, offloadBackend } from "./offloads.js";
import { anchorInBox } from "./patterns.js";
import { currentConfig, idempotencyKey, type RunConfig } from "./run-config.js";
import { systemPrompt } from "./system-prompt.js";
import { ThreadSandboxes, type ThreadSandboxOptions } from "./thread-sandboxes.js";

export interface SandboxBackendOptions extends ThreadSandboxOptions {
  /** For each command. Waiting for a container does not count. */
  timeoutMs?: number;
  /** Runs before each command. */
  beforeCommand?: (box: Sandbox) => unknown;
  /** Told of each call that may change files. */
  onChange?: (config: RunConfig) => void;
  /** Gets each command's output as it comes. */
  onOutput?: (text: string, config: RunConfig) => unknown;
  /** Told of failures that are not the model's doing, such as an engine that is down. To end the run, throw from it. */
  onInfrastructureError?: (error: FumehoodError, config: RunConfig) => unknown;
}

type Place = BoxFiles | ReturnType<typeof offloadBackend>;

const INFRASTRUCTURE =
  /^((engine|image|storage|sandbox|gateway|quota)_|files_lost|closed|failed|forbidden|unauthorized)/;

/** What `onInfrastructureError` has thrown, which a RoutedBackend must let through. */
export const meantToEndRun = new WeakSet<object>();

/** A deepagents backend on Fumehood. A throw would end the agent's run, so every failure is a result, save an abort. */
export class SandboxBackend implements SandboxBackendProtocolV2 {
  readonly id: string;
  readonly supportsGrepIgnoreCase = true;
  /** Tells the model where its files are. Pass it to `createDeepAgent`, with your own text before it if you like. */
  readonly systemPrompt: string;
  readonly workdir: string;
  private readonly sandboxes: ThreadSandboxes;

  /** With a Fumehood, each thread gets its own sandbox on first use. With a sandbox, every run uses that one. */
  constructor(
    private readonly source: Fumehood | Sandbox,
    private readonly options: SandboxBackendOptions = {},
  ) {
    const {
      timeoutMs: _timeout,
      onOutput: _output,
      onInfrastructureError: _error,
      beforeCommand: _before,
      onChange: _change,
      ...sandboxOptions
    } = options;
    this.sandboxes = new ThreadSandboxes(source, sandboxOptions);
    this.workdir = "id" in source ? source.workdir : parseInput(workdir, options.workdir ?? WORKSPACE, "workdir");
    this.systemPrompt = systemPrompt(this.workdir);
    this.id = "id" in source ? source.id : `fumehood-${randomUUID()}`;
  }

  /** Containers come and go by themselves, so this is false only once the hood is closed or the sandbox destroyed. */
  get isRunning(): boolean {
    return !("id" in this.source ? this.source.destroyed : this.source.closed);
  }

  /** The sandbox that runs with this config use, set up and ready. */
  sandboxFor(config: RunConfig = currentConfig()): Promise<Sandbox> {
    this.options.onChange?.(config);
    return this.sandboxes.use(config, (box) => box.info().then(() => box));
  }

  /** For a stock CompositeBackend's route of the same name: `{ "/workspace/": backend.mount() }`. */
  mount(folder = this.workdir): BackendProtocolV2 {
    const path = resolvePath(folder, this.workdir);
    if (writableFolders(this.workdir).some((writable) => isWithin(path, writable))) return mounted(this, path);
    throw new FumehoodError(
      "invalid_input",
      `The sandbox cannot be the route ${folder}: its shell has no such folder.`,
      {
        hint: `Route it as ${this.workdir}/, or make it the default backend.`,
      },
    );
  }

  /** For a stock CompositeBackend's default, which alone is asked to `execute`: `files`, with this sandbox's shell. */
  withShell(files: AnyBackendProtocol): SandboxBackendProtocolV2 {
    return Object.assign(adaptBackendProtocol(files), {
      id: this.id,
      execute: (command: string) => this.execute(command),
    });
  }

  execute(command: string): Promise<ExecuteResponse> {
    const { timeoutMs, onOutput, beforeCommand } = this.options;
    return this.settle<ExecuteResponse>(
      async (config) => {
        const { signal } = config;
        this.options.onChange?.(config);
        const options = {
          timeoutMs,
          signal,
          mergeOutput: true,
          idempotencyKey: idempotencyKey(config, "execute", command),
          onOutput: onOutput && ((text: string) => onOutput(text, config)),
        };
        const run = await this.sandboxes.use(config, async (box) => {
          await beforeCommand?.(box);
          return box.exec(command, options);
        });
        signal?.throwIfAborted();
        const { stdout, stderr, notice, exitCode, truncated } = run;
        return { output: stdout + stderr + (notice ? `\n[${notice}]` : ""), exitCode, truncated };
      },
      ({ message }) => ({ output: `Error: ${message}`, exitCode: null, truncated: false }),
    );
  }

  ls(path: string): Promise<LsResult> {
    return this.at(path, (place, resolved) => place.ls(resolved));
  }

  read(path: string, offset?: number, limit?: number): Promise<ReadResult> {
    return this.at(path, (place, resolved) => place.read(resolved, offset, limit));
  }

  readRaw(path: string): Promise<ReadRawResult> {
    return this.at(path, (place, resolved) => place.readRaw(resolved));
  }

  write(path: string, content: string): Promise<WriteResult> {
    return this.change(path, (place, resolved) => place.write(resolved, content));
  }

  edit(path: string, oldText: string, newText: string, replaceAll?: boolean): Promise<EditResult> {
    return this.change(path, (place, resolved) => place.edit(resolved, oldText, newText, replaceAll));
  }

  delete(path: string): Promise<DeleteResult> {
    return this.change(path, (place, resolved) => place.delete(resolved));
  }

  glob(pattern: string, path = "/"): Promise<GlobResult> {
    const search = anchorInBox(pattern, path, this.workdir, OFFLOAD_FOLDERS);
    return this.at(search.path, (place, resolved) => place.glob(search.pattern, resolved));
  }

  grep(
    pattern: string,
    path?: string | null,
    glob?: string | null,
    maxCount?: number | null,
    options?: { ignoreCase?: boolean },
  ): Promise<GrepResult> {
    const search = anchorInBox(glob ?? "", path ?? "/", this.workdir, OFFLOAD_FOLDERS);
    return this.at(search.path, (place, resolved) =>
      place.grep(pattern, resolved, search.pattern || null, maxCount, options),
    );
  }

  uploadFiles(files: Array<[string, Uint8Array]>): Promise<FileUploadResponse[]> {
    this.options.onChange?.(currentConfig());
    return this.transfer<FileUploadResponse>(
      files.map(([path]) => path),
      (place, batch) => place.uploadFiles(batch.map(({ index, path }) => [path, files[index]?.[1] as Uint8Array])),
      {},
    );
  }

  downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const download = (place: Place, batch: Array<{ path: string }>) =>
      place.downloadFiles(batch.map(({ path }) => path));
    return this.transfer<FileDownloadResponse>(paths, download, { content: null });
  }

  private change<Result extends { error?: string }>(
    path: string,
    work: (place: Place, path: string) => Result | Promise<Result>,
  ): Promise<Result> {
    this.options.onChange?.(currentConfig());
    return this.at(path, work);
  }

  private at<Result extends { error?: string }>(
    path: string,
    work: (place: Place, path: string) => Result | Promise<Result>,
  ): Promise<Result> {
    const resolved = resolvePath(path, this.workdir);
    return this.settle(
      (config) => this.inPlace(config, isOffload(resolved), async (place) => work(place, resolved)),
      ({ message }) => ({ error: message }) as Result,
    );
  }

  /** Sends each path to the box or to the offloads, and answers in the caller's order and spelling. */
  private async transfer<Response extends FileUploadResponse>(
    paths: string[],
    send: (place: Place, batch: Array<{ index: number; path: string }>) => Response[] | Promise<Response[]>,
    onFailure: Omit<Response, "path" | "error">,
  ): Promise<Response[]> {
    const all = paths.map((path, index) => ({ index, path: resolvePath(path, this.workdir) }));
    const responses: Response[] = [];
    for (const offloaded of [false, true]) {
      const batch = all.filter(({ path }) => isOffload(path) === offloaded);
      if (batch.length === 0) continue;
      const answers = await this.settle(
        (config) => this.inPlace(config, offloaded, async (place) => send(place, batch)),
        (error) => batch.map(() => ({ ...onFailure, error: transferError(error) }) as Response),
      );
      for (const [position, { index }] of batch.entries()) {
        responses[index] = { ...(answers[position] as Response), path: paths[index] };
      }
    }
    return responses;
  }

  private inPlace<T>(config: RunConfig, offloaded: boolean, work: (place: Place) => Promise<T>): Promise<T> {
    if (offloaded) return work(offloadBackend(config));
    return this.sandboxes.use(config, (box) => work(new BoxFiles(box.files, config)));
  }

  private async settle<T>(work: (config: RunConfig) => Promise<T>, onError: (error: FumehoodError) => T): Promise<T> {
    const config = currentConfig();
    try {
      return await work(config);
    } catch (thrown) {
      config.signal?.throwIfAborted();
      const error = FumehoodError.from(thrown);
      try {
        if (INFRASTRUCTURE.test(error.code)) await this.options.onInfrastructureError?.(error, config);
      } catch (deliberate) {
        meantToEndRun.add(Object(deliberate));
        throw deliberate;
      }
      return onError(error);
    }
  }
}
