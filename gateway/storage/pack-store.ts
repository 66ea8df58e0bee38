import { createReadStream, existsSync } from "node:fs";
import { mkdir, open, rm } from "node:fs/promises";
import { join } from "node:path";
import { MIB } from "../protocol/bounds.js";
import type { Body } from "../protocol/bytes.js";

/** Holds snapshots' packs: files that are written once, and read in stretches. */
export interface PackStore {
  write(id: string, content: Body): Promise<void>;
  read(id: string, start: number, bytes: number): AsyncIterable<Buffer>;
  has(id: string): Promise<boolean>;
  remove(id: string): Promise<void>;
}

export interface S3Location {
  bucket: string;
  prefix: string;
  endpoint?: string;
  region?: string;
}

/** Fails at once if a bucket cannot be reached. */
export async function openPackStore(
  { dataDir, snapshotStore }: { dataDir: string; snapshotStore?: S3Location },
  instanceId: string,
): Promise<PackStore> {
  if (!snapshotStore) return new PackFolder(dataDir, instanceId);
  const store = new (await import("./s3-packs.js")).S3Packs(snapshotStore, instanceId);
  await store.check();
  return store;
}

export class PackFolder implements PackStore {
  private readonly folder: string;

  constructor(dataDir: string, instanceId: string) {
    this.folder = join(dataDir, "snapshots", instanceId);
  }

  async write(id: string, content: Body): Promise<void> {
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    await using file = await open(join(this.folder, id), "wx", 0o600);
    await file.writeFile(content);
    // Later snapshots build on it without reading it, so one that a power cut emptied would spoil them too.
    await file.datasync();
  }

  read(id: string, start: number, bytes: number): AsyncIterable<Buffer> {
    return createReadStream(join(this.folder, id), { start, end: start + bytes - 1, highWaterMark: MIB });
  }

  async has(id: string): Promise<boolean> {
    return existsSync(join(this.folder, id));
  }

  remove(id: string): Promise<void> {
    return rm(join(this.folder, id), { force: true });
  }
}
