import { closeSync, fchmodSync, futimesSync, openSync, renameSync, rmSync, writeSync } from "node:fs";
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
    private readonly options: { replaces: boolean; mode?: number; modifiedAt?: number },
  ) {
    const { replaces, mode } = options;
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
      const { modifiedAt } = this.options;
      // From the middle of its millisecond, rounding cannot move it to another. As text, it may be before 1970.
      if (modifiedAt !== undefined) futimesSync(this.descriptor, new Date(), String((modifiedAt + 0.5) / 1000));
      if (this.writingTo !== this.path) renameSync(this.writingTo, this.path);
    } catch (error) {
      rmSync(this.writingTo, { force: true });
      throw error;
    } finally {
      closeSync(this.descriptor);
    }
  }
}
