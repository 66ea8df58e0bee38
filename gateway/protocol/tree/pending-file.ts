import { closeSync, fchmodSync, futimesSync, openSync, renameSync, rmSync, writeSync } from "node:fs";
import { dirname } from "node:path";

const MINE = `.fumehood-draft-${Math.random().toString(36).slice(2, 10)}-`;
let drafts = 0;

export const isDraft = (name: string): boolean => /^\.fumehood-draft-\w+-\d+$/.test(name);
/** In a box, where only the executor writes them: one that an earlier executor was killed in the middle of. */
export const isAbandonedDraft = (name: string): boolean => isDraft(name) && !name.startsWith(MINE);

/**
 * A file being written. It is a draft beside its place until the end, so that a crash, a full disk or a cancelled call
 * leaves the old content whole, or no file. It never writes through a link at `path`.
 */
export class PendingFile {
  private readonly writingTo: string;
  private readonly descriptor: number;

  constructor(
    private readonly path: string,
    private readonly options: { mode?: number; modifiedAt?: number },
  ) {
    const { mode } = options;
    this.writingTo = `${dirname(path)}/${MINE}${drafts++}`;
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
      if (modifiedAt !== undefined) futimesSync(this.descriptor, new Date(), secondsOf(modifiedAt));
      renameSync(this.writingTo, this.path);
    } catch (error) {
      rmSync(this.writingTo, { force: true });
      throw error;
    } finally {
      closeSync(this.descriptor);
    }
  }
}

/** The middle of a millisecond, which rounding cannot move to another. As text, Node takes a time before 1970 too. */
function secondsOf(ms: number): string {
  return String((ms % 1000 === 0 ? ms : ms + 0.5) / 1000);
}
