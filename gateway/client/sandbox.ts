import { StringDecoder } from "node:string_decoder";
import type { Sink } from "../protocol/channel.js";
import { FumehoodError } from "../protocol/errors.js";
import type { SnapshotInfo } from "../protocol/operations/snapshots.js";
import type { Dispatch, Input, Output } from "../protocol/operations.js";
import type { ExecResult, Network, ProcessInfo, SandboxInfo } from "../protocol/schemas.js";
import { type Content, toBody } from "./content.js";
import { type CallOptions, type ChangeOptions, Files } from "./files.js";
import { type ForwardOptions, forward, type PortForward } from "./forward.js";
import { Process, type SpawnOptions, Terminal, type TerminalOptions } from "./process.js";
import { type Diff, type DiffOptions, diff, diffSnapshots } from "./transfer/diff.js";
import type { TransferOptions, TransferResult } from "./transfer/plan.js";
import { pull } from "./transfer/pull.js";
import { push } from "./transfer/push.js";
import type { PushOptions } from "./transfer/select.js";

export interface ExecOptions extends ChangeOptions, Omit<Input<"exec">, "command"> {
  /** Without it, the command reads end of input at once. */
  stdin?: Content;
  /** Gets all the output as it comes, however long. While a promise that it returns is pending, the command waits. */
  onOutput?: (text: string, stream: "stdout" | "stderr", bytes: Uint8Array) => unknown;
}

/** Durable files, and a disposable container that is there whenever a call needs one. */
export class Sandbox implements AsyncDisposable {
  readonly files: Files;
  /** Whether `destroy()` was called on this handle. */
  destroyed = false;
  /** Calls any operation of the table on this sandbox. */
  readonly dispatch: Dispatch;

  constructor(
    readonly id: string,
    readonly name: string | null,
    /** The workspace: where commands start, and what push and pull work on. */
    readonly workdir: string,
    private readonly hoodDispatch: Dispatch,
    private readonly hoodClosed: AbortSignal,
  ) {
    this.dispatch = (operation, input, options) => hoodDispatch(operation, input, { ...options, sandbox: id });
    this.files = new Files(this.dispatch);
  }

  /** Runs a command in a fresh bash. However it ends, cancelled too, that is a result and not an exception. */
  async exec(command: string, options: ExecOptions = {}): Promise<ExecResult> {
    const { stdin, onOutput, signal, idempotencyKey: key, ...rest } = options;
    const body = stdin === undefined ? undefined : toBody(stdin);
    return this.dispatch("exec", { ...rest, command }, { body, sink: onOutput && decoding(onOutput), signal, key });
  }

  /** Starts a command that outlives the call, this client and a restart of the gateway. */
  async spawn(command: string, options: SpawnOptions = {}): Promise<Process> {
    const { signal, idempotencyKey: key, ...rest } = options;
    return this.process((await this.dispatch("process.spawn", { ...rest, command }, { signal, key })).id);
  }

  /** Starts a shell, or `command`, on a real pseudo-terminal. */
  async terminal(options: TerminalOptions = {}): Promise<Terminal> {
    const { command = "bash", columns = 80, rows = 24, signal, ...rest } = options;
    const { id } = await this.dispatch("process.spawn", { ...rest, command, terminal: { columns, rows } }, { signal });
    return new Terminal(id, this.dispatch);
  }

  /** Those that were spawned, oldest first. */
  async processes(): Promise<ProcessInfo[]> {
    return (await this.dispatch("process.list", {})).processes;
  }

  process(id: string): Process {
    return new Process(id, this.dispatch);
  }

  /** Listens on this machine, and carries each connection to `port` in the box. */
  forward(port: number, options: ForwardOptions = {}): Promise<PortForward> {
    return forward(this.dispatch, port, options, this.hoodClosed);
  }

  /** Copies a folder into the workspace: what git would track or list as untracked, and the history. */
  push(folder: string, options: PushOptions = {}): Promise<TransferResult> {
    return push(this.dispatch, folder, options);
  }

  /** Brings back what changed since the push. Into a new folder it brings everything. */
  pull(folder: string, options: TransferOptions = {}): Promise<TransferResult> {
    return pull(this.dispatch, folder, options);
  }

  /** Saves the workspace and the home folder. It costs the time and space of what changed. */
  snapshot(label?: string, { signal, idempotencyKey: key }: ChangeOptions = {}): Promise<Output<"snapshot.create">> {
    return this.dispatch("snapshot.create", { label }, { signal, key });
  }

  /** Oldest first, with those that Fumehood took by itself. */
  async snapshots(): Promise<SnapshotInfo[]> {
    return (await this.dispatch("snapshot.list", {})).snapshots;
  }

  /** Takes an id or a label. The present is saved first, so a restore can be undone. Processes keep running. */
  restore(id: string, options: ChangeOptions & { keepPresent?: boolean } = {}): Promise<Output<"snapshot.restore">> {
    const { signal, idempotencyKey: key, keepPresent } = options;
    return this.dispatch("snapshot.restore", { id, keepPresent }, { signal, key });
  }

  async removeSnapshot(id: string): Promise<void> {
    await this.dispatch("snapshot.remove", { id });
  }

  /** From one snapshot to another, or to the present. With neither: since the last push, snapshot or restore. */
  diff(from?: string, to?: string, options?: CallOptions): Promise<Diff>;
  diff(options: DiffOptions): Promise<Diff>;
  diff(from?: string | DiffOptions, to?: string, { signal }: CallOptions = {}): Promise<Diff> {
    if (typeof from === "object") return diff(this.dispatch, from);
    return (from ?? to) === undefined
      ? diff(this.dispatch, { signal })
      : diffSnapshots(this.dispatch, { from, to }, signal);
  }

  /** A new sandbox with these files and options. With no name it lasts only until `close()`. */
  async fork(name?: string, { signal, idempotencyKey: key }: ChangeOptions = {}): Promise<Sandbox> {
    const { id, workdir } = await this.dispatch("sandbox.fork", { name }, { signal, key });
    return new Sandbox(id, name ?? null, workdir, this.hoodDispatch, this.hoodClosed);
  }

  /** Of the workdir, /home/sandbox and /tmp. A change stops the container, with all that runs in it. */
  async setReadOnly(folders: string[]): Promise<void> {
    const { readOnly } = await this.info();
    if (String(readOnly.toSorted()) !== String(folders.toSorted()))
      await this.dispatch("sandbox.setReadOnly", { folders });
  }

  /** Replaces the hosts that it may reach, for running commands too. */
  async setNetwork(network: Network): Promise<void> {
    await this.dispatch("sandbox.setNetwork", network);
  }

  /** Runs `setup` unless one has succeeded on this sandbox before, in this process or another. */
  async prepare(setup: (box: Sandbox) => unknown): Promise<void> {
    if ((await this.info()).prepared) return;
    await setup(this);
    await this.dispatch("sandbox.markPrepared", {});
  }

  info(): Promise<SandboxInfo> {
    return this.dispatch("sandbox.info", {});
  }

  /** Removes the container and the files. Doing so twice is no error. */
  async destroy(): Promise<void> {
    await this.dispatch("sandbox.destroy", {}).catch((error) => {
      if (!FumehoodError.isInstance(error, "sandbox_not_found")) throw error;
    });
    this.destroyed = true;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.destroy();
  }
}

/** A character may be split between two pieces of output. */
function decoding(onOutput: NonNullable<ExecOptions["onOutput"]>): Sink {
  const decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
  return (bytes, side) => {
    const stream = side ? "stderr" : "stdout";
    return onOutput(decoders[stream].write(bytes), stream, bytes);
  };
}
