import { execFile } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { MIB } from "../../protocol/bounds.js";
import { FumehoodError, sentence } from "../../protocol/errors.js";

/** Settings that a copy of a repository needs, and that cannot hold a credential or name a program. */
const PORTABLE_SETTINGS =
  "^(core\\.(repositoryformatversion|filemode|autocrlf|eol|sparsecheckout(cone)?)|extensions\\.(objectformat|refstorage)|user\\.(name|email))$";

/** Within a `.git` folder, what makes up the history. Config, hooks and reflogs are not among it. */
export function isHistory(path: string): boolean {
  const history =
    /^((HEAD|index|sharedindex\.\w+|packed-refs|shallow|info(\/exclude)?)$|(objects|refs|reftable)(\/|$))/;
  return history.test(path) && !path.startsWith("objects/info/");
}

/** Asks the host's git about a folder, so that ignore rules mean exactly what they mean to git. */
export class GitView {
  private constructor(
    private readonly folder: string,
    private readonly workTree: string,
    private readonly gitDir: string,
    /** Whether the folder is the top of a repository, and so has a history of its own. */
    readonly isRepository: boolean,
  ) {}

  /** A folder that is in no repository, or is ignored by the one around it, is judged by its own ignore files. */
  static async of(folder: string, scratch: string): Promise<GitView> {
    let top = folder;
    while (!existsSync(join(top, ".git")) && dirname(top) !== top) top = dirname(top);
    const view = new GitView(folder, top, join(top, ".git"), top === folder);
    if (existsSync(view.gitDir) && (await view.git(["rev-parse", "--git-dir"], { mayFailWith: 128 }))) {
      if (view.isRepository || (await view.ignoredAmong(["."])).size === 0) return view;
    }
    const empty = join(scratch, "empty.git");
    for (const name of ["objects", "refs"]) mkdirSync(join(empty, name), { recursive: true });
    writeFileSync(join(empty, "HEAD"), "ref: refs/heads/main\n");
    return new GitView(folder, folder, empty, false);
  }

  tracked(): Promise<string[]> {
    return this.paths(["ls-files", "-z", "--cached"]);
  }

  /** An ignored folder stands for all that it holds. */
  ignored(): Promise<string[]> {
    return this.paths(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]);
  }

  /** For paths that need not exist. A folder's must end with a slash, and none may lie beyond a link. */
  async ignoredAmong(paths: string[]): Promise<Set<string>> {
    // The prefix keeps git from reading a leading colon as pathspec magic.
    const input = paths.map((path) => `./${path}\0`).join("");
    const ignored = await this.paths(["check-ignore", "--no-index", "--stdin", "-z"], { input, mayFailWith: 1 });
    return new Set(ignored.map((path) => path.slice(2)));
  }

  /** Where the history is. A worktree shares most of it, and a clone may borrow objects from others. */
  async storage(): Promise<{ own: string; shared: string; borrowed: string[] }> {
    const [own = "", shared = ""] = (await this.git(["rev-parse", "--git-dir", "--git-common-dir"])).split("\n");
    const borrows = existsSync(resolve(this.folder, shared, "objects/info/alternates"));
    const counts = borrows ? await this.git(["count-objects", "-v"]) : "";
    const borrowed = [...counts.matchAll(/^alternate: (.*)$/gm)].map(([, path]) => path as string);
    return { own: resolve(this.folder, own), shared: resolve(this.folder, shared), borrowed };
  }

  /** The text of a config file for the copy. */
  async portableConfig(): Promise<string> {
    const found = await this.git(["config", "--local", "-z", "--get-regexp", PORTABLE_SETTINGS], { mayFailWith: 1 });
    return [...found.matchAll(/(\w+)\.(\w+)\n([^\0]*)\0/g)]
      .map(([, section, name, value]) => `[${section}]\n\t${name} = ${JSON.stringify(value)}\n`)
      .join("");
  }

  private async paths(args: string[], options?: { input: string; mayFailWith: number }): Promise<string[]> {
    const listed = (await this.git(args, options)).split("\0").filter(Boolean);
    return listed.map((path) => path.replace(/\/$/, ""));
  }

  private git(args: string[], { input, mayFailWith }: { input?: string; mayFailWith?: number } = {}): Promise<string> {
    // A repository's config can name a file monitor, which git would run.
    const settings = ["-c", "core.fsmonitor=false", "-c", "core.quotePath=false"];
    const place = [`--git-dir=${this.gitDir}`, `--work-tree=${this.workTree}`];
    return new Promise((done, fail) => {
      const options = { cwd: this.folder, maxBuffer: 256 * MIB };
      const child = execFile("git", [...settings, ...place, ...args], options, (error, stdout, stderr) => {
        if (!error) return done(stdout);
        if (error.code === mayFailWith) return done("");
        const reason = `git could not tell which files in ${this.folder} are ignored: ${sentence(stderr || error)}`;
        const hint = 'Install git or repair the repository, or pass { ignored: true, git: "none" }.';
        fail(new FumehoodError("failed", reason, { hint }));
      });
      child.stdin?.on("error", () => {}).end(input);
    });
  }
}
