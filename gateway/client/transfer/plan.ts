import { ancestorsOf } from "../../protocol/paths.js";
import type { Skipped, TreeChanges, TreeEntry } from "../../protocol/schemas.js";
import { sameEntry } from "../../protocol/tree/manifest.js";
import type { CallOptions } from "../files.js";

export interface TransferOptions extends CallOptions {
  /** Also copy what git ignores. */
  ignored?: boolean;
  /** How much of `.git` to copy. Push defaults to "history", pull to "none". "all" includes config and hooks. */
  git?: "none" | "history" | "all";
  /** Replace files that the receiving side has changed, or has of its own. */
  overwrite?: boolean;
  /** Told as the files' contents travel. */
  onProgress?: (progress: { doneBytes: number; totalBytes: number }) => void;
}

/** Paths are relative to the folder. */
export interface TransferResult {
  written: string[];
  removed: string[];
  /** All that was not copied, and why. A folder stands for what it holds. */
  skipped: Skipped[];
  /** Those of the skipped that changed on both sides. */
  conflicts: string[];
}

export type Manifest = Map<string, TreeEntry>;

export function toManifest(entries: TreeEntry[]): Manifest {
  return new Map(entries.map((entry) => [entry.path, entry]));
}

interface Sides {
  source: Manifest;
  /** What the two sides last agreed on. */
  base: Manifest;
  target(path: string): Promise<TreeEntry | undefined> | TreeEntry | undefined;
  /** Whether the target may be changed although it is not as in the base. */
  mayReplace(path: string, target: TreeEntry | undefined): boolean;
  /** Whether to look at a path that the source has not changed. */
  revisit?(path: string): boolean;
}

/** A three-way comparison, for push and pull alike: carry over what the source changed, and lose nothing in the target. */
export class Plan {
  readonly changes: TreeChanges = { remove: [], write: [] };
  private readonly skipped: Skipped[] = [];
  private readonly conflicts: string[] = [];
  private readonly agreed: string[] = [];

  private constructor(private readonly sides: Sides) {}

  static async of(sides: Sides): Promise<Plan> {
    const plan = new Plan(sides);
    const { source, base } = sides;
    for (const path of [...new Set([...source.keys(), ...base.keys()])].sort()) {
      const entry = source.get(path);
      const changed = !sameEntry(entry, base.get(path));
      if (!changed && !sides.revisit?.(path)) continue;
      // What lies in a skipped folder is unknown, not deleted.
      if (ancestorsOf(path).some((folder) => source.get(folder)?.type === "skipped")) continue;
      if (entry?.type === "skipped") plan.skipped.push({ path, reason: entry.reason });
      else plan.decide(path, entry, await sides.target(path), changed);
    }
    return plan;
  }

  /** The result and the new base, given the changes that the target then refused. */
  outcome(refused: Skipped[]): { result: TransferResult; base: TreeEntry[] } {
    const notDone = new Set(refused.map(({ path }) => path));
    const written = this.changes.write.map(({ path }) => path).filter((path) => !notDone.has(path));
    const removed = this.changes.remove.filter((path) => !notDone.has(path));
    const base = new Map(this.sides.base);
    for (const path of [...this.agreed, ...written, ...removed]) {
      const entry = this.sides.source.get(path);
      if (entry) base.set(path, entry);
      else base.delete(path);
    }
    const result = { written, removed, skipped: [...this.skipped, ...refused], conflicts: this.conflicts };
    return { result, base: [...base.values()] };
  }

  private decide(path: string, entry: TreeEntry | undefined, target: TreeEntry | undefined, changed: boolean): void {
    const base = this.sides.base.get(path);
    if (sameEntry(entry, target)) this.agreed.push(path);
    else if (sameEntry(target, base) || this.sides.mayReplace(path, target)) {
      if (entry) this.changes.write.push(entry);
      else this.changes.remove.push(path);
    } else if (entry?.type === "directory" && target?.type === "directory") this.agreed.push(path);
    else {
      const what = !changed
        ? "the receiving side changed it"
        : base
          ? "it changed on both sides"
          : "each side has its own";
      this.skipped.push({ path, reason: `${what}; overwrite replaces it` });
      if (changed) this.conflicts.push(path);
    }
  }
}
