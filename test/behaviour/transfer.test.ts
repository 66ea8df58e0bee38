import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished } from "vitest";
import { Sandbox } from "../../gateway/index.js";
import { canInstall, install } from "../../scripts/apt.js";
import { folderWith, requires, sh, test, writeFiles } from "../support/fixtures.js";

const read = (folder, path) => readFileSync(join(folder, path), "utf8");
const skippedPaths = ({ skipped }) => skipped.map(({ path }) => path).sort();
const FILES = "find . -name .git -prune -o ! -type d -print | LC_ALL=C sort | xargs";

function repository() {
  const folder = folderWith({
    ".gitignore": "\uFEFF*.log\r\nbuild/\r\n",
    "app.py": "one\n",
    "tracked.log": "",
    "tests/.env": "FIXTURE=1",
  });
  sh(folder, "git init -q -b main; git add -f .; git commit -qm first");
  writeFiles(folder, {
    "new.py": "",
    "debug.log": "",
    "build/out": "",
    ".env": "KEY=secret",
    "a/.env.local": "secret",
    ".env.example": "",
  });
  sh(
    folder,
    `git remote add origin https://user:secret@example.com/repo; git config http.extraHeader 'Authorization: secret'
    mkdir -p .git/hooks; echo secret > .git/hooks/pre-commit; echo secret > .git/FETCH_HEAD`,
  );
  return folder;
}

describe("push", () => {
  test("sends what git would, and the history, but no secrets", async ({ box }) => {
    const result = await box.push(repository());
    expect(skippedPaths(result)).toEqual([".env", ".git/hooks", "a/.env.local", "build", "debug.log"]);
    expect((await box.exec(FILES)).stdout).toBe(
      "./.env.example ./.gitignore ./app.py ./new.py ./tests/.env ./tracked.log\n",
    );
    expect(await box.exec("git fsck && git log --format=%s && git status --short; grep -r secret .")).toMatchObject({
      stdout: "first\n?? .env.example\n?? new.py\n",
      stderr: "",
    });
  });

  test("has an option to override each rule", async ({ box }) => {
    expect((await box.push(repository(), { ignored: true, secrets: true, git: "all" })).skipped).toEqual([]);
    expect((await box.exec("ls build/out .env .git/hooks/pre-commit && git remote")).exitCode).toBe(0);
  });

  test("of a subfolder or a plain folder follows ignore files too", async ({ box }) => {
    const folder = repository();
    writeFiles(folder, {
      "sub/a.log": "",
      "sub/a.py": "",
      "build/.gitignore": "*.tmp",
      "build/b.tmp": "",
      "build/b.log": "",
    });
    await box.push(join(folder, "sub"));
    await box.push(join(folder, "build"));
    expect((await box.exec("ls -A | xargs")).stdout).toBe(".gitignore a.py b.log out\n");
  });

  test("of a worktree with a submodule, and of a shared clone, gives working repositories", async ({ hood, box }) => {
    const [main, library, parent] = [repository(), repository(), folderWith()];
    const add = `git -c protocol.file.allow=always submodule add -q ${library} lib`;
    sh(
      main,
      `git clone -q --shared . ${parent}/clone; git worktree add -q -b side ${parent}/tree; cd ${parent}/tree; ${add}; git commit -qm second; touch lib/x.log`,
    );
    expect(skippedPaths(await box.push(join(parent, "tree")))).toContain("lib/x.log");
    const run = await box.exec(
      "git branch --show-current; git log --format=%s; git status --short; git -C lib log --format=%s",
    );
    expect(run).toMatchObject({ stdout: "side\nsecond\nfirst\nfirst\n", stderr: "" });

    await using other = await hood.sandbox();
    await other.push(join(parent, "clone"));
    expect(await other.exec("git show HEAD:app.py")).toMatchObject({ stdout: "one\n", stderr: "" });
  });

  test("again sends only changes, and keeps the sandbox's own work", async ({ box }) => {
    const folder = folderWith({ same: "1", host: "1", box: "1", both: "1", "gone/a": "1", lost: "1" });
    await box.push(folder);
    await box.exec("echo -n box | tee box both own; rm lost");
    sh(folder, "echo -n host | tee host both; rm -r gone");
    const result = await box.push(folder);
    expect(result).toMatchObject({ written: ["host", "lost"], removed: ["gone", "gone/a"], conflicts: ["both"] });
    expect((await box.exec("grep -r . | sort | xargs")).stdout).toBe(
      "both:box box:box host:host lost:1 own:box same:1\n",
    );
    expect((await box.push(folder, { overwrite: true })).written).toEqual(["both", "box"]);
  });

  test("again moves the history along with the host's, and otherwise leaves the sandbox's commits", async ({ box }) => {
    const folder = repository();
    await box.push(folder);
    await box.exec("git status");
    sh(folder, "git add new.py; git commit -qm second; git gc -q");
    await box.push(folder);
    expect((await box.exec("git log --format=%s; git status --short")).stdout).toBe("second\nfirst\n?? .env.example\n");
    await box.exec("git add .; git commit -qm third");
    await box.push(folder);
    expect((await box.exec("git log -1 --format=%s; git status --short")).stdout).toBe("third\n");
  });

  test("of a missing folder, a file or too much is refused", async ({ hood }) => {
    await using box = await hood.sandbox({ limits: { diskMb: 1 } });
    const folder = folderWith({ big: Buffer.alloc(2_000_000) });
    await expect(box.push(join(folder, "missing"))).rejects.toThrow(/missing' was not found/);
    await expect(box.push(join(folder, "big"))).rejects.toThrow(/not a directory/);
    await expect(box.push(folder)).rejects.toThrow(/limits\.diskMb/);
  });
});

describe("pull", () => {
  test("brings what changed, and touches nothing that was not pushed", async ({ box }) => {
    const folder = repository();
    await box.push(folder);
    writeFiles(folder, { "new.py": "host only", later: "host" });
    await box.exec(`echo two > app.py; chmod +x app.py; rm tracked.log; mkdir -p made build; echo box | tee made/:a .env later build/out x.log
      ruff check; python -m venv --without-pip env; git add app.py; git commit -m second`);
    const result = await box.pull(folder);
    expect(result).toMatchObject({
      written: ["app.py", "made", "made/:a"],
      removed: ["tracked.log"],
      conflicts: [".env", "later"],
    });
    expect(skippedPaths(result)).toEqual([".env", ".git", ".ruff_cache", "build", "env", "later", "x.log"]);
    expect(["app.py", "new.py", ".env", "later", "build/out"].map((path) => read(folder, path))).toEqual([
      "two\n",
      "host only",
      "KEY=secret",
      "host",
      "",
    ]);
    expect(sh(folder, "git log --format=%s; test -x app.py")).toBe("first\n");
    expect((await box.pull(folder)).written).toEqual([]);
    expect((await box.pull(folder, { ignored: true })).written).toContain("x.log");
  });

  test("refuses a file that changed on both sides, until told to overwrite", async ({ box }) => {
    const folder = folderWith({ edited: "base", deleted: "base", "folder/a": "" });
    await box.push(folder);
    writeFiles(folder, { edited: "host", deleted: "host", "folder/mine": "host" });
    await box.exec("echo -n box > edited; rm -r deleted folder");
    const result = await box.pull(folder);
    expect([result.conflicts, skippedPaths(result)]).toEqual([
      ["deleted", "edited"],
      ["deleted", "edited", "folder"],
    ]);
    expect(sh(folder, "cat edited deleted folder/*")).toBe("hosthosthost");
    await box.pull(folder, { overwrite: true });
    expect(sh(folder, "ls; cat edited")).toBe("edited\nfolder\nbox");
  });

  test("does not take what it cannot read for deleted", async ({ box }) => {
    const folder = folderWith({ "locked/a": "kept", b: "kept" });
    await box.push(folder);
    await box.exec("chmod 0 locked b");
    expect(skippedPaths(await box.pull(folder))).toEqual(["b", "locked"]);
    expect(sh(folder, "cat locked/a b")).toBe("keptkept");
  });

  test("puts no hook or git config on the host, in any spelling", async ({ box }) => {
    const folder = repository();
    await box.push(folder);
    await box.exec(`git commit -qam second --allow-empty
      for git in .git sub/.git .GIT '.git. ' $'.g\\u200cit' git~1; do mkdir -p "$git/hooks"; echo '#evil' | tee "$git/hooks/pre-commit" >> "$git/config"; done`);
    const fresh = join(folderWith(), "new");
    for (const git of [undefined, "history"]) {
      for (const target of [folder, fresh]) {
        await box.pull(target, { git });
        expect(sh(target, "grep -rl '#evil' . || true")).toBe("");
      }
    }
    expect(sh(folder, "git log --format=%s")).toBe("second\nfirst\n");
  });

  test("refuses names that differ only in case, on a disk that ignores case", async ({ box, skip }) => {
    requires(canInstall && existsSync("/dev/fuse"), "root on Debian or Ubuntu and FUSE, to mount such a disk", skip);
    install("lowntfs-3g", "ntfs-3g");
    const parent = folderWith();
    sh(parent, "mkdir disk; truncate -s 8M image; mkntfs -FfQq image; lowntfs-3g -o ignore_case image disk");
    onTestFinished(() => void sh(parent, "umount disk"));
    await box.exec("echo upper > README; echo lower > readme; echo fine > other");
    const { written, skipped } = await box.pull(join(parent, "disk"));
    const reason = expect.stringMatching(/'README' and 'readme'/);
    expect([written, skipped]).toEqual([
      ["other"],
      [
        { path: "README", reason },
        { path: "readme", reason },
      ],
    ]);
    expect((await box.pull(join(parent, "ordinary"))).written).toEqual(["README", "other", "readme"]);
  });

  test("never writes through a link that leads out of the folder", async ({ box }) => {
    const [outside, folder] = [folderWith({ same: "x" }), folderWith()];
    sh(folder, `ln -s ${outside} pushed; ln -s ${outside}/same file`);
    await box.push(folder);
    sh(folder, `ln -s ${outside} later`);
    await box.exec("rm pushed file; mkdir pushed later; echo -n x > pushed/same; echo box | tee pushed/a later/a file");
    expect(skippedPaths(await box.pull(folder))).toEqual(["later", "later/a"]);
    expect(sh(outside, "ls; cat same")).toBe("same\nx");
    expect(sh(folder, "test ! -L pushed; cat pushed/same pushed/a file")).toBe("xbox\nbox\n");
  });

  test("refuses a sparse file that would fill the host's disk", async ({ hood }) => {
    await using small = await hood.sandbox({ limits: { diskMb: 10 } });
    await small.exec("truncate -s 100M sparse");
    await expect(small.pull(folderWith())).rejects.toMatchObject({ code: "too_large" });
  });
});

test("a tree with modes, links, empty folders and odd names returns as it was", async ({ box }) => {
  const folder = folderWith({
    "été/new\nline": "x",
    "-a:b": "\0\r\n",
    script: "",
    private: "p",
    "readonly/a": "",
    big: Buffer.alloc(3_000_001, 7),
  });
  sh(
    folder,
    `chmod 755 script; chmod 600 private; chmod 555 readonly; mkdir -p empty/deeper; ln private hard
    ln -s nowhere dangling; ln -s /etc/passwd absolute; ln -s .. up; mkfifo fifo`,
  );
  const copy = join(folderWith(), "made/for/it");
  onTestFinished(() => void sh(folder, `chmod 755 readonly ${copy}/readonly`));
  expect((await box.push(folder)).skipped).toEqual([{ path: "fifo", reason: expect.stringContaining("pipe") }]);
  await box.exec("mkfifo made; touch $'\\xff'");
  expect(skippedPaths(await box.pull(copy))).toEqual(["made", "\uFFFD"]);
  const listing = "find . -mindepth 1 ! -type p -printf '%p %y %m %n %l\\n' -type f -exec cksum {} \\; | sort";
  expect(sh(copy, listing)).toBe(sh(folder, listing));
});

describe("a box that lies", () => {
  const file = (path, content = "evil") => ({
    type: "file",
    path,
    mode: 0o644,
    size: content.length,
    hash: createHash("sha256").update(content).digest("base64url"),
  });

  /** The real executor cannot be made to say these things. */
  function lyingBox(entries, contents = "evil".repeat(9)) {
    const data = {
      "tree.manifest": entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""),
      "tree.contents": contents,
    };
    return new Sandbox("id", null, "/workspace", async (operation, _input, { sink }) => {
      await sink?.(Buffer.from(data[operation]));
      return { entries: null, limits: { diskMb: 10 } };
    });
  }

  test.for([
    [file("../escape")],
    [file("/tmp/escape")],
    [file("a/./b")],
    [{ ...file("setuid"), mode: 0o4755 }],
    [{ type: "device", path: "a" }],
  ])("is refused for %j", async ([entry]) => {
    const parent = folderWith();
    await expect(lyingBox([file("fine"), entry]).pull(join(parent, "target"))).rejects.toThrow(
      /manifest that is not valid/,
    );
    expect(readdirSync(parent)).toEqual([]);
  });

  test("cannot write through its own link, into .git, or other content than it listed", async () => {
    const [outside, folder] = [folderWith(), folderWith()];
    const link = { type: "symlink", path: "link", target: outside };
    const entries = [
      link,
      file("link/a"),
      { type: "directory", path: "link/b", mode: 0o777 },
      file(".git/config"),
      file("swapped", "good"),
    ];
    expect(skippedPaths(await lyingBox(entries).pull(folder))).toEqual([".git/config", "link/a", "link/b", "swapped"]);
    expect([readdirSync(outside), readdirSync(folder)]).toEqual([[], ["link"]]);
  });

  test("leaves no part of a file whose content stops short", async () => {
    const folder = folderWith();
    await expect(lyingBox([file("a")], "ev").pull(folder)).rejects.toThrow(/ended before/);
    expect(readdirSync(folder)).toEqual([]);
  });
});
