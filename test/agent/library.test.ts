import { InMemoryStore, MemorySaver } from "@langchain/langgraph";
import {
  createFilesystemMiddleware,
  FilesystemBackend,
  LocalShellBackend,
  StateBackend,
  StoreBackend,
} from "deepagents";
import { describe, expect, onTestFinished, vi } from "vitest";
import { ScriptedModel } from "../../examples/demo/scripted-model.js";
import { matchesCommand, withApprovals } from "../../gateway/harness/approvals.js";
import { readOnlyFolders } from "../../gateway/harness/permissions.js";
import { createSandboxAgent } from "../../gateway/index.js";
import { execute, REQUEST, read, write } from "../support/agent.js";
import { envOf, folderWith, newDataDir, openHood, sh, test } from "../support/fixtures.js";
import { startGateway } from "../support/gateway.js";
import { results } from "../support/hosted.js";

const has = (text) => expect.stringContaining(text);
const agentOf = (options, calls) =>
  createSandboxAgent({ model: new ScriptedModel(calls.map((call) => [call])), ...options });
const invoke = (options, configurable, ...calls) => agentOf(options, calls).invoke(REQUEST, { configurable });
const run = async (...given) => results(await invoke(...given));
const rule = (mode, access, ...paths) => ({ mode, operations: [access], paths });

test("threads, files and each user's memory outlive the process's hood", async () => {
  const dataDir = newDataDir();
  const setup = (box) => box.push("examples/buggy-shop");
  const first = await openHood({ dataDir });
  await run(
    { hood: first, setup },
    { thread_id: "1", user_id: "ann" },
    write("/memories/a", "ann's"),
    execute("echo x > a"),
  );
  await first.shutDown();

  const hood = await openHood({ dataDir });
  const state = await invoke({ hood }, { thread_id: "1", user_id: "ann" }, execute("cat a; ls src"));
  expect([state.messages.length, results(state)]).toEqual([10, ["x\nshop\n"]]);
  const recall = (user_id) => run({ hood }, { thread_id: `${user_id}2`, user_id }, read("/memories/a"));
  expect(await Promise.all(["ann", "bob", undefined].map(recall))).toEqual([
    [has("ann's")],
    [has("not found")],
    [has("not found")],
  ]);
  const box = await agentOf({ hood }, []).sandboxFor({ configurable: { thread_id: "1", user_id: "ann" } });
  expect((await box.diff()).files).toEqual([{ path: "a", change: "added" }]);
});

test("on connected hoods, memory and threads follow whom each acts as", async () => {
  for (const [name, value] of Object.entries(envOf(newDataDir()))) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const gateway = await startGateway();
  await run({ hood: await gateway.as("acme", "ann") }, { thread_id: "1" }, write("/memories/a", "ann's"));
  const recall = async (hood) => {
    const state = await invoke({ hood }, { thread_id: "1", user_id: "ann" }, read("/memories/a"));
    return [state.messages.length, results(state)[0].includes("ann's")];
  };
  expect(await recall((await gateway.as("acme")).forUser("ann"))).toEqual([8, true]);
  expect(await recall(await gateway.as("acme", "bob"))).toEqual([4, false]);
  expect(await recall(await gateway.as("other", "ann"))).toEqual([4, false]);
});

test("a checkpoint is written before each tool starts, and a model's mistakes do not end the run", async ({ hood }) => {
  const checkpointer = new MemorySaver();
  const { put } = checkpointer;
  let unwritten = 0;
  checkpointer.put = async (...given) => {
    unwritten++;
    await new Promise((later) => setTimeout(later, 100));
    return put.apply(checkpointer, given).finally(() => unwritten--);
  };
  const seen = [];
  const options = { hood, checkpointer, store: new InMemoryStore(), onOutput: () => seen.push(unwritten) };
  const mistakes = [
    ["execute", { cmd: "ls" }],
    ["no_such_tool", {}],
    ["task", { description: "Go.", subagent_type: "none" }],
  ];
  const read = await run(options, { thread_id: "1" }, execute("true"), execute("echo hi"), ...mistakes);
  expect([seen, read]).toEqual([[0], ["", "hi\n", has("command"), has("no_such_tool"), has("general-purpose")]]);
});

describe("combined with", () => {
  test("StateBackend, scratch files come back in result.files", async ({ hood }) => {
    const options = { hood, checkpointer: false, store: new InMemoryStore(), filesystem: { "/": new StateBackend() } };
    const { files } = await invoke(
      options,
      { thread_id: "state" },
      write("/report.md", "done"),
      write("/workspace/a", ""),
    );
    expect(files).toEqual({ "/report.md": expect.objectContaining({ content: "done" }) });
  });

  test("StoreBackend, FilesystemBackend, LocalShellBackend and a custom backend, each is a route", async ({ hood }) => {
    const store = new InMemoryStore();
    await new StoreBackend({ store, namespace: ["old"] }).write("/profile.md", "from the store");
    const [docs, local] = [folderWith({ a: "from the disk" }), folderWith({ a: "from the shell's" })];
    const custom = { read: async (path) => ({ content: `custom ${path}` }) };
    const filesystem = {
      "/memories/": new StoreBackend({ namespace: ["old"] }),
      "/docs/": new FilesystemBackend({ rootDir: docs, virtualMode: true }),
      "/local/": new LocalShellBackend({ rootDir: local, virtualMode: true }),
      "/custom/": custom,
    };
    const reads = ["/memories/profile.md", "/docs/a", "/local/a", "/custom/a"].map(read);
    expect(
      await run(
        { hood, store, checkpointer: false, filesystem },
        { thread_id: "routes" },
        ...reads,
        execute("touch b; hostname"),
      ),
    ).toEqual([...["from the store", "from the disk", "from the shell's", "custom /a"].map(has), "sandbox\n"]);
    expect(sh(local, "ls")).toBe("a\n");
  });

  test("a backend or a factory of its own, it says what to do instead", ({ hood }) => {
    expect(() => agentOf({ hood, backend: new StateBackend() }, [])).toThrow("route in filesystem");
    expect(() => agentOf({ hood, filesystem: { "/a/": () => new StateBackend() } }, [])).toThrow("factory");
    expect(() => agentOf({ hood, filesystem: { "/workspace/a/": "user" } }, [])).toThrow("overlaps");
  });
});

describe("permissions", () => {
  const ALL = ["/workspace", "/home/sandbox", "/tmp"];
  test.for([
    [[rule("allow", "write", "/memories/**"), rule("deny", "write", "/**")], ALL],
    [[rule("allow", "write", "/tmp/**"), rule("deny", "write", "/**/*")], ALL.slice(0, 2)],
    [[rule("deny", "write", "/workspace/a", "/workspace/**", "/home/**")], ALL.slice(0, 2)],
    [[rule("allow", "write", "/workspace/**"), rule("deny", "write", "/workspace/a")], []],
    [[rule("deny", "write", "/workspace2/**", "/etc/**"), rule("deny", "read", "/memories/*.key")], []],
  ])("%j mount %j read-only", ([rules, folders]) => {
    expect(readOnlyFolders(rules, ["/memories"])).toEqual(folders);
  });

  test.for([
    [[rule("deny", "write", "/workspace/tests/**")], "would not hold"],
    [[rule("deny", "write", "/workspace")], "would not hold"],
    [[rule("deny", "write", "/workspace/*")], "would not hold"],
    [[rule("deny", "write", "/**/*.env")], "would not hold"],
    [[rule("deny", "write", "/{workspace,x}/**")], "would not hold"],
    [[rule("deny", "write", "/dev/shm/**")], "would not hold"],
    [[rule("allow", "write", "/workspace/src/**"), rule("deny", "write", "/**")], "would not hold"],
    [[rule("deny", "read", "/workspace/.env")], "would not hold"],
    [[rule("deny", "read", "/etc/**")], "would not hold"],
    [[rule("deny", "write", "/memories/")], "match no file"],
    [[rule("deny", "write", "/memories")], "match no file"],
    [[rule("denied", "write", "/memories/**")], "mode"],
    [[rule("deny", "execute", "/**")], "operations"],
  ])("%j are refused", ([permissions, reason], { hood }) => {
    expect(() => agentOf({ hood, permissions }, [])).toThrow(reason);
  });

  test("are refused where deepagents would drop them, or a sub-agent's differ for the shell", ({ hood }) => {
    const permissions = [rule("deny", "write", "/**")];
    const subagents = [{ name: "reader", description: "Reads.", systemPrompt: "Read.", permissions }];
    expect(() => agentOf({ hood, permissions, middleware: [createFilesystemMiddleware()] }, [])).toThrow("drops them");
    expect(() => agentOf({ hood, subagents }, [])).toThrow("shares its parent's sandbox");
    expect(() => agentOf({ hood, approvals: { tools: ["exec"] } }, [])).toThrow("no such tool");
  });

  test("that deny reading a skill keep it from the shell too", async ({ hood }) => {
    const folder = folderWith({ "open/a": "", "secret/a": "" });
    const options = {
      hood,
      filesystem: { "/skills/": { folder } },
      permissions: [rule("deny", "read", "/skills/secret/**")],
    };
    expect(
      await run(
        { ...options, checkpointer: false, store: new InMemoryStore() },
        { thread_id: "s" },
        execute("ls /skills/"),
      ),
    ).toEqual(["open\n"]);
  });
});

test("a command pattern matches its words anywhere, however they are quoted or spaced", () => {
  const matching = (pattern, commands) => commands.filter((command) => matchesCommand(pattern, command));
  const pushes = [
    "git push",
    "cd a&&git  push -f",
    "x=$(/usr/bin/git 'push')",
    "ls\ngit \\\n push",
    'bash -c "git push"',
  ];
  expect(matching("git push", [...pushes, "git pushy", "legit push", "git status"])).toEqual(pushes);
  expect(
    matching("git * --force*", ["git push --force-with-lease", "git --force", "git push", "--force git"]),
  ).toHaveLength(2);

  const { execute: held } = withApprovals({ execute: true }, { tools: [], commands: ["rm"] });
  expect(held.when({ toolCall: { args: { command: "ls" } } })).toBe(true);
});
