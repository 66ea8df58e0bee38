import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { execute, read, write } from "../support/agent.js";
import { folderWith, removeContainer } from "../support/fixtures.js";
import { asking, startHosted } from "../support/hosted.js";
import { script } from "../support/provider.js";

const edit = (file_path, old_string, new_string) => ["edit_file", { file_path, old_string, new_string }];
const has = (text) => expect.stringContaining(text);
const SKILL = "---\nname: greet\ndescription: Greets warmly.\n---\nRun /skills/greet/run.sh";

test("each folder is shared as far as it should be, and no further", async () => {
  const { ann, as } = await startHosted();
  const paths = ["/workspace/a", "/tmp/a", "/home/sandbox/a", "/elsewhere/a", "/memories/a", "/shared/a"];
  await ann.run("t", ...paths.map((path) => write(path, "kept")));
  const sees = async (user, thread) =>
    (await user.run(thread, ...paths.map(read))).map((text) => text.includes("kept"));

  expect(await sees(ann, "t")).toEqual([true, true, true, true, true, true]);
  expect(await ann.run("t", execute(`ls ${paths.join(" ")} 2>/dev/null; true`))).toEqual([
    "/home/sandbox/a\n/tmp/a\n/workspace/a\n",
  ]);
  expect(await sees(ann, "u")).toEqual([false, false, false, false, true, true]);
  expect(await sees(await as("acme", "bob"), "t")).toEqual([false, false, false, false, false, true]);
  expect(await sees(await as("other", "ann"), "t")).toEqual(Array(6).fill(false));

  const [offloaded] = await ann.run("t", execute("seq 100000"));
  const [path] = /\/large_tool_results\/\S+\.txt/.exec(offloaded);
  expect(await ann.run("t", read(path), execute(`ls ${path}`))).toEqual([has("\n2\n"), has("No such file")]);
  expect(await ann.run("u", read(path))).toEqual([has("not found")]);
});

test("any user id works, none sees another's, and every byte survives", async () => {
  const { gateway } = await startHosted();
  const service = await gateway.as("acme");
  const users = ["user:alice", "a@b.com", "a_b", "a%b", "u/1", "u/10", "é😀", "*", "x".repeat(1024)];
  const contents = users.map((user) =>
    Buffer.concat([Buffer.from(`\ufeff\0${user}`), randomBytes(user.length % 2 ? 999 : 0)]),
  );
  for (const [index, user] of users.entries())
    await service.forUser(user).memory.write(`${index}.txt`, contents[index]);
  for (const [index, user] of users.entries()) {
    const { memory } = service.forUser(user);
    expect((await memory.list()).map(({ path }) => path)).toEqual([`/memories/${index}.txt`]);
    expect((await memory.read(`${index}.txt`)).bytes).toEqual(contents[index]);
  }
  await expect(service.memory.write("big", Buffer.alloc(2 ** 24 + 1))).rejects.toThrow("16 MiB");
  await expect(service.memory.write("../workspace/a", "")).rejects.toThrow("Name a file under");
});

test("the model is told the layout, and its memory file as that is now, up to a limit", async () => {
  const { ann, provider } = await startHosted();
  const prompt = async (...calls) => ann.run("t", ...calls).then(() => provider.requests.at(-1).system);
  expect(await prompt()).toMatch(
    /Only the file tools can reach \/memories\/, \/shared\/.*save it to \/memories\/profile.md/s,
  );

  await ann.hood.memory.write("profile.md", "Likes tabs.\r\nCosts $& less.\r\n");
  expect(await prompt()).toContain("Likes tabs.\r\nCosts $& less.");
  await ann.run("u", edit("/memories/profile.md", "tabs.\nCosts", "spaces.\nCosts"));
  expect(await prompt()).toContain("Likes spaces.\r\nCosts");

  await ann.hood.memory.write("profile.md", "€".repeat(100_000));
  expect(await prompt()).toMatch(/\n€{10922}\n\n\(The rest was cut/);
});

test("edits of one shared file from many runs at once all land", async () => {
  const { ann, as } = await startHosted();
  await ann.hood.memory.write("/shared/list.md", "END");
  const users = [ann, await as("acme", "bob")];
  await Promise.all(
    Array.from({ length: 12 }, (_, n) => users[n % 2].run(`t${n}`, edit("/shared/list.md", "END", `${n} END`))),
  );
  const { bytes, version } = await ann.hood.memory.read("/shared/list.md");
  expect(new Set(String(bytes).split(" ")).size).toBe(13);

  await ann.run("t", edit("/shared/list.md", "END", "more END"));
  await expect(ann.hood.memory.write("/shared/list.md", "stale", { ifVersion: version })).rejects.toMatchObject({
    code: "file_changed",
  });
});

describe("skills", () => {
  test("are listed afresh, and their scripts run: after a change, after a crash, and not after their removal", async () => {
    const { ann, provider } = await startHosted();
    const run = execute("/skills/greet/run.sh");
    expect(await ann.run("t", run)).toEqual([has("No such file")]);
    await ann.hood.memory.write("/skills/greet/SKILL.md", SKILL);
    await ann.hood.memory.write("/skills/greet/run.sh", "#!/bin/sh\necho hello");
    const change = edit("/skills/greet/run.sh", "hello", "howdy");
    expect(await ann.run("t", run, change, run)).toEqual(["hello\n", has("Successfully"), "howdy\n"]);
    expect(provider.requests.at(-1).system).toContain("Greets warmly.");

    await removeContainer(await ann.box("t"));
    expect(await ann.run("t", run)).toEqual([expect.stringMatching(/^howdy\n.*container was lost/s)]);
    await ann.hood.memory.remove("/skills/greet");
    expect(await ann.run("t", run)).toEqual([has("No such file")]);
  });

  test("from the operator's folder run for everyone, and cannot be changed", async () => {
    const folder = folderWith({ "greet/SKILL.md": SKILL, "greet/run.sh": "echo hello" });
    const { ann } = await startHosted({ agent: { filesystem: { "/skills/": { folder }, "/shared/": false } } });
    expect(
      await ann.run("t", write("/skills/greet/run.sh", "echo evil"), execute("/skills/greet/run.sh"), [
        "ls",
        { path: "/" },
      ]),
    ).toEqual([has("permission denied"), "hello\n", expect.not.stringContaining("shared")]);
  });
});

test("a sub-agent shares the sandbox, and is told the layout too", async () => {
  const { ann, provider } = await startHosted();
  const description = script([execute("echo theirs > a")]);
  await ann.wait("t", asking(["task", { description, subagent_type: "general-purpose" }]));
  expect(await (await ann.box("t")).files.read("a")).toBe("theirs\n");
  expect(provider.requests.map(({ system }) => system.includes("## Sandbox"))).toEqual([true, true, true, true]);
});
