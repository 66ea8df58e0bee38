import { writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import type { TreeEntry } from "../../protocol/schemas.js";
import { describe, type WalkOptions, walk } from "../../protocol/tree/manifest.js";
import { Pacer } from "../../protocol/waiting.js";
import { GitView, isHistory } from "./git.js";
import type { Manifest, TransferOptions } from "./plan.js";

export interface PushOptions extends TransferOptions {
  /** Also copy untracked `.env` and credential files. */
  secrets?: boolean;
}

const SECRET_NAME = /^(\.env(\.(?!example$|sample$|template$).*)?|\.envrc|\.git-credentials|\.netrc)$/i;

/** What a push of `root` sends. */
export class Selection {
  readonly manifest: Manifest = new Map();
  /** For the entries that are not at their own path under the root. */
  private readonly sources = new Map<string, string>();

  private constructor(
    private readonly root: string,
    private readonly scratch: string,
  ) {}

  static async of(root: string, scratch: string, options: PushOptions): Promise<Selection> {
    const { git = "history" } = options;
    const selection = new Selection(root, scratch);
    const ignored = new Set<string>();
    const tracked = new Set<string>();
    const repositories = new Map<string, GitView>();

    // Each submodule or nested repository has its own rules and its own history.
    const onFolder = async (path: string, names: string[]): Promise<void> => {
      options.signal?.throwIfAborted();
      const inGitFolder = path.split("/").includes(".git");
      if ((path !== "" && !names.includes(".git")) || inGitFolder || (options.ignored && git === "none")) return;
      const view = await GitView.of(join(root, path), scratch);
      const [itsTracked, itsIgnored] = await Promise.all([view.tracked(), options.ignored ? [] : view.ignored()]);
      for (const name of itsTracked) tracked.add(posix.join(path, name));
      for (const name of itsIgnored) ignored.add(posix.join(path, name));
      if (view.isRepository && git === "history") repositories.set(posix.join(path, ".git"), view);
    };
    const exclude = (path: string): string | false => {
      const name = posix.basename(path);
      if (name === ".git") return git !== "all" && "it is git's own data";
      if (ignored.has(path)) return "git ignores it";
      return !options.secrets && SECRET_NAME.test(name) && !tracked.has(path) && "it is untracked and may hold secrets";
    };

    selection.add(await walk(root, { onFolder, exclude }));
    for (const [path, view] of repositories) await selection.addHistory(path, view);
    return selection;
  }

  sourceOf(path: string): string {
    return this.sources.get(path) ?? `${this.root}/${path}`;
  }

  /** Makes `path` an ordinary `.git` folder, wherever a worktree or a submodule keeps the parts. */
  private async addHistory(path: string, view: GitView): Promise<void> {
    const { own, shared, borrowed } = await view.storage();
    const exclude = (entry: string): boolean => !isHistory(entry.slice(path.length + 1));
    this.add([{ type: "directory", path, mode: 0o755 }]);
    for (const objects of borrowed) await this.addFolder(objects, { prefix: `${path}/objects`, exclude });
    for (const folder of new Set([shared, own])) await this.addFolder(folder, { prefix: path, exclude });

    const config = join(this.scratch, `config-${this.sources.size}`);
    await writeFile(config, await view.portableConfig());
    this.add([(await describe(config, `${path}/config`, new Pacer())) as TreeEntry]);
    this.sources.set(`${path}/config`, config);
    this.add([{ type: "skipped", path: `${path}/hooks`, reason: "git's hooks, remotes and credentials stay outside" }]);
  }

  private async addFolder(folder: string, options: WalkOptions & { prefix: string }): Promise<void> {
    const entries = await walk(folder, options);
    this.add(entries);
    for (const { path } of entries) this.sources.set(path, folder + path.slice(options.prefix.length));
  }

  private add(entries: TreeEntry[]): void {
    for (const entry of entries) this.manifest.set(entry.path, entry);
  }
}
