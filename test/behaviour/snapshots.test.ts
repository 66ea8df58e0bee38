import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { describe, expect } from "vitest";
import { folderWith, removeContainer, sh, test, untilExists, untilLogged } from "../support/fixtures.js";
import { describeTree, mutations, scriptOf } from "../support/trees.js";

const out = async (box, command) => {
  const { stdout, stderr, exitCode } = await box.exec(command);
  expect([exitCode, stderr]).toEqual([0, ""]);
  return stdout;
};
const AWKWARD = `mkdir -p src/empty ro/inner closed .git/hooks; head -c 3M /dev/urandom > src/big; : > nothing
  echo x > 'é b'; chmod 751 'é b'; ln 'é b' src/hard; echo n > $'new\\nline'; echo - > ./-dash; echo h > .git/hooks/h
  ln -s /nowhere dangling; ln -s /etc absolute; ln -s .. src/up; echo home > ~/notes; touch -d 1960-01-01 src/big
  touch -d @1799345088.885999950 nothing
  echo r > ro/inner/f; chmod 444 ro/inner/f; chmod 555 ro/inner ro; echo s > closed/f; chmod 0 closed/f closed`;
const WIPE = "chmod -R u+rwx . && find . ~/notes -depth ! -name . -delete";

describe("a restore", () => {
  test("brings back modes, times, links, empty and closed folders and the home folder, and can be undone", async ({
    box,
  }) => {
    await out(box, AWKWARD);
    const before = await describeTree(box);
    const snapshot = await box.snapshot("awkward");
    expect(snapshot).toMatchObject({ label: "awkward", cause: "manual", skipped: [] });
    expect(await describeTree(box)).toBe(before);

    await out(box, `${WIPE}; ln -s /tmp src; mkdir nothing; echo later > nothing/f; chmod 500 nothing`);
    const later = await describeTree(box);
    const { present, skipped } = await box.restore(snapshot.id);
    expect([await describeTree(box), skipped, await out(box, "ls /tmp")]).toEqual([before, [], ""]);

    await removeContainer(box);
    await box.restore(present.id);
    expect(await describeTree(box)).toBe(later);
    await box.restore("awkward", { keepPresent: false });
    expect(await describeTree(box)).toBe(before);
    expect((await box.snapshots()).map(({ cause }) => cause)).toEqual(["manual", "restore", "restore"]);
  });

  test("is exact for any tree, changed in any way", { timeout: 300_000 }, async ({ box }) => {
    const property = fc.asyncProperty(fc.array(mutations, { minLength: 2, maxLength: 4 }), async (rounds) => {
      const states = [];
      for (const round of rounds) {
        await box.exec(scriptOf(round));
        states.push({ id: (await box.snapshot()).id, tree: await describeTree(box) });
      }
      await box.exec(scriptOf(rounds[0]));
      for (const { id, tree } of [...states, states[0]]) {
        expect([(await box.restore(id)).skipped, await describeTree(box)]).toEqual([[], tree]);
      }
    });
    await fc.assert(property, { seed: 20_270_107, numRuns: 12, endOnFailure: true });
  });

  test("sees edits that keep the size and the time, however soon they follow a snapshot", async ({ box }) => {
    const ids = [];
    for (let n = 0; n < 30; n++) {
      await box.exec(`printf %02d ${n} 1<> same; touch -d @1700000000 same`);
      ids.push((await box.snapshot()).id);
    }
    for (const [n, id] of ids.entries()) {
      await box.restore(id, { keepPresent: false });
      expect(Number(await box.files.read("same"))).toBe(n);
    }
  });

  test("sees a write through a mapping, which changes no time at all", async ({ box }) => {
    const writer = await box.spawn(`printf 0 > mapped; python -c "
import mmap, os, time
m = mmap.mmap(os.open('mapped', os.O_RDWR), 1); m[0] = 49; time.sleep(0.1); open('/tmp/first', 'w')
while not os.path.exists('/tmp/go'): time.sleep(0.01)
m[0] = 50"`);
    await untilExists(box, "/tmp/first");
    const first = await box.snapshot();
    await box.exec("touch /tmp/go");
    await writer.wait();
    expect((await box.diff(first.id)).patch).toMatch(/\n-1\n.*\n\+2\n/);
  });

  test("reports what it skipped, never removes what it could not save, and leaves processes' logs alone", async ({
    box,
  }) => {
    const empty = await box.snapshot();
    await out(box, "mkdir d e; mkfifo d/pipe; touch $'e/\\xff'; truncate -s 100G sparse");
    const process = await box.spawn("echo kept; sleep 1000");
    await untilLogged(process, "kept\n");
    const paths = ({ skipped }) => skipped.map(({ path }) => path);
    expect(paths(await box.snapshot())).toEqual(["d/pipe", "e/\uFFFD", "sparse"]);
    expect(paths(await box.restore(empty.id))).toEqual(["e/\uFFFD", "sparse", "e"]);
    expect([await out(box, "ls"), (await process.logs()).text]).toEqual(["e\nsparse\n", "kept\n"]);
  });

  test("is refused whole for a snapshot of another sandbox, and in a read-only folder", async ({ hood, box }) => {
    await using other = await hood.sandbox();
    await expect(box.restore((await other.snapshot()).id)).rejects.toMatchObject({ code: "snapshot_not_found" });
    const { id } = await box.snapshot();
    await out(box, "touch a ~/b");
    await box.setReadOnly(["/workspace"]);
    await expect(box.restore(id)).rejects.toMatchObject({ code: "read_only" });
    expect(await out(box, "ls a ~/b")).toBe("/home/sandbox/b\na\n");
  });
});

test("a snapshot works while files keep changing", async ({ box }) => {
  await box.spawn("echo still > still; while :; do echo $RANDOM >> log; head -c 2M /dev/urandom 1<> busy; done");
  await untilExists(box, "busy");
  await using fork = await box.fork();
  expect(await out(fork, "cat still; test -s log")).toBe("still\n");
});

test("a diff lists the files, and its patch is one that git applies", async ({ box }) => {
  const DESCRIBE =
    "find . -name .git -prune -o -type f -printf '%p %m ' -exec sha1sum {} \\; -o -type l -printf '%p %l\\n' | sort";
  const files = {
    text: "\ufeffé\r\nb\r\n",
    gone: "x",
    binary: Buffer.from([0, 1]),
    "a b ": "1\n",
    toLink: "x\n",
    same: "",
    "d/f": "",
  };
  const folder = folderWith(files);
  await box.push(folder);
  const first = await box.snapshot();
  await out(
    box,
    `sed -i s/b/c/ text; rm -r gone d; head -c 999 /dev/urandom > binary; echo 2 > 'a b '; ln -sf text toLink; touch same
    printf 'caf\\xe9\\n' > latin1; seq 500000 > huge; echo file > d; echo x > ~/notes; git init -q; mkdir empty`,
  );
  const second = await box.snapshot();
  const diff = await box.diff(first.id, second.id);
  expect(diff.files.map(({ change, path }) => `${change} ${path}`)).toEqual([
    ...["added /home/sandbox/notes", "modified a b ", "modified binary", "added d", "removed d/f", "removed gone"],
    ...["added huge", "added latin1", "modified text", "modified toLink"],
  ]);
  expect(await box.diff(first.id)).toEqual(diff);
  sh(folder, `git apply ${folderWith({ patch: diff.patch })}/patch`);
  expect(sh(folder, `export LC_ALL=C; ${DESCRIBE}`)).toBe(await out(box, `export LC_ALL=C; ${DESCRIBE}`));

  await box.files.write("after", "the last snapshot\n");
  expect((await box.diff()).files).toEqual([{ path: "after", change: "added" }]);
});

describe("a new sandbox", () => {
  test("forked from another has its files and options, and goes its own way", async ({ hood }) => {
    const folder = folderWith({ a: "pushed" });
    const source = await hood.sandbox({ env: { A: "inherited" }, limits: { memoryMb: 300 } });
    await source.push(folder);
    await out(source, AWKWARD);
    const tree = await describeTree(source);
    await using fork = await source.fork("fork");
    await expect(source.fork("fork")).rejects.toMatchObject({ code: "sandbox_exists" });
    await out(source, "echo source > a");
    await source.destroy();

    expect([await describeTree(fork), (await fork.info()).limits.memoryMb]).toEqual([tree, 300]);
    await out(fork, `${WIPE}; echo -n $A > a`);
    expect([(await fork.pull(folder)).written, readFileSync(`${folder}/a`, "utf8")]).toEqual([["a"], "inherited"]);
  });

  test("from a snapshot is one of many, and starts over only with fresh", async ({ hood, box }) => {
    await out(box, "echo template > a");
    const from = (await box.snapshot()).id;
    const copies = await Promise.all(["one", "two", undefined].map((name) => hood.sandbox(name, { from })));
    expect(await Promise.all(copies.map((copy, n) => out(copy, `echo ${n} >> a; cat a`)))).toEqual(
      [0, 1, 2].map((n) => `template\n${n}\n`),
    );
    await expect(hood.sandbox("one", { from: "mistyped", fresh: true })).rejects.toMatchObject({
      code: "snapshot_not_found",
    });
    expect(await out(await hood.sandbox("one", { from }), "cat a")).toBe("template\n0\n");
    await using again = await hood.sandbox("one", { from, fresh: true });
    await box.removeSnapshot(from);
    expect([await out(again, "cat a"), await box.snapshots()]).toEqual(["template\n", []]);
    await Promise.all(copies.map((copy) => copy.destroy()));
  });
});
