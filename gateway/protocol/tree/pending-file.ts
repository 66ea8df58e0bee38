import { closeSync, fchmodSync, openSync, renameSync, rmSync, writeSync } from "node:fs";
import { dirname } from "node:path";

/**
 * A file being written. One that replaces another is written beside it and renamed at the end, so that a crash, a
 * full disk or a cancelled call leaves the old content whole. It never writes through a link at `path`.
 */
export class PendingFile {
  private readonly writingTo: string;
  private readonly descriptor: number;

  constructor(
    private readonly path: string,
    { replaces, mode }: { replaces: boolean; mode?: number },
  ) {
    this.writingTo = replaces ? `${dirname(path)}/.fumehood-${Math.random().toString(36).slice(2)}` : path;
    this.descriptor = openSync(this.writingTo, "wx", mode);
    if (mode !== undefined) fchmodSync(this.descriptor, mode);
  }

  /** Lets `produce` write the content, then puts the file in place. If it throws, nothing is left behind. */
  async fill(produce: (append: (bytes: Uint8Array) => void) => unknown): Promise<void> {
    try {
      await produce((bytes) => {
        for (let done = 0; done < bytes.length; ) done += writeSync(this.descriptor, bytes, done);
      });
      if (this.writingTo !== this.path) renameSync(this.writingTo, this.path);
    } catch (error) {
      rmSync(this.writingTo, { force: true });
      throw error;
    } finally {
      closeSync(this.descriptor);
    }
  }
}
