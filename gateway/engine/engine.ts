import type { Writable } from "node:stream";
import type { Body } from "../protocol/bytes.js";
import type { Limits } from "../protocol/schemas.js";

/** On all that an engine makes, so that it can find what is its own. */
export const INSTANCE_LABEL = "fumehood.instance";
export const SANDBOX_LABEL = "fumehood.sandbox";

export interface ContainerSpec {
  sandboxId: string;
  image: string;
  runtime?: string;
  command: string[];
  limits: Limits;
  volumes: Array<{ id: string; path: string }>;
  /** Of the volumes' paths and /tmp. */
  readOnly: string[];
  /** Whether the volumes are still to be made. If not, they must be the ones that were made before. */
  newVolumes: boolean;
}

export interface ListedContainer {
  id: string;
  sandboxId: string;
  everStarted: boolean;
  volumes: string[];
}

export interface AttachHandlers {
  onStdout(bytes: Buffer): void;
  onStderr(bytes: Buffer): void;
  onEnd(): void;
}

/** Runs one step of a diagnosis, and reports what it found. */
export type Check = <T>(name: string, work: () => Promise<T>, describe: (found: T) => string) => Promise<T>;

/** Runs containers for one instance, and sees no others. Every call has a deadline, and fails with a FumehoodError. */
export interface Engine {
  /** The image that has the executor and its tools. */
  readonly defaultImage: string;
  /** Fails unless the engine answers. */
  ping(): Promise<void>;
  /** Fails if a container could reach a network. It may take seconds, so it is for once at the start. */
  ensureIsolation(): Promise<void>;
  /** Pulls the image if the engine lacks it, and fails if no sandbox could run on it. Returns what identifies its content. */
  obtainImage(name: string, onProgress: (line: string) => void): Promise<string>;
  /** Returns the new container's id. Fails with `files_lost` if a volume has vanished. */
  create(spec: ContainerSpec): Promise<string>;
  /** Whether nothing that an earlier client sends can reach the executor once another has attached. */
  readonly displacesOnAttach?: boolean;
  /** Returns the container's stdin; destroy it to detach. It works before `start` too. */
  attach(id: string, handlers: AttachHandlers): Promise<Writable>;
  start(id: string): Promise<void>;
  isRunning(id: string): Promise<boolean>;
  /** Kills the container and waits until it has gone. One that has gone already is no error. */
  remove(id: string): Promise<void>;
  list(sandboxId?: string): Promise<ListedContainer[]>;
  /** Returns the ids of the volumes that have vanished. A `create` with `newVolumes` then makes those, and keeps the rest. */
  clearLostVolumes(spec: ContainerSpec): Promise<string[]>;
  /** False if it is still in use, as it is while a backup reads it. */
  removeVolume(id: string): Promise<boolean>;
  /** The bytes that each of the instance's volumes takes on the engine, by its id. */
  volumeSizes(): Promise<Map<string, number>>;
  /** The volumes' files as one tar archive. It works while a container uses them. */
  exportVolumes(spec: ContainerSpec): AsyncIterable<Buffer>;
  /** Makes the volumes, with the files of such an archive. */
  importVolumes(spec: ContainerSpec, archive: Body): Promise<void>;
  /** Of the disk that holds the volumes, if it can be seen from here. */
  freeBytes(): Promise<number | undefined>;
  /** Ends the connections to the engine. Its containers run on. */
  close(): void;
}
