import { lstatSync, type Stats } from "node:fs";
import { posix } from "node:path";
import type { TreeEntry } from "../../protocol/schemas.js";
import { describe } from "../../protocol/tree/manifest.js";
import { Pacer } from "../../protocol/waiting.js";

/** The folder as it is now, never seen through a link. */
export class HostFolder {
  private readonly types = new Map<string, "directory" | "symlink" | "other">();
  private readonly pacer = new Pacer();

  constructor(readonly root: string) {}

  typeOf(path: string): "directory" | "symlink" | "other" {
    let type = this.types.get(path);
    if (!type) {
      const stats = this.isReachable(path) ? lstatOrUndefined(`${this.root}/${path}`) : undefined;
      type = stats?.isDirectory() ? "directory" : stats?.isSymbolicLink() ? "symlink" : "other";
      this.types.set(path, type);
    }
    return type;
  }

  async describe(path: string): Promise<TreeEntry | undefined> {
    if (!this.isReachable(path)) return undefined;
    return describe(`${this.root}/${path}`, path, this.pacer);
  }

  private isReachable(path: string): boolean {
    return !path.includes("/") || this.typeOf(posix.dirname(path)) === "directory";
  }
}

function lstatOrUndefined(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}
