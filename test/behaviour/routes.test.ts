import { InMemoryStore } from "@langchain/langgraph";
import { CompositeBackend, createDeepAgent, StateBackend, StoreBackend } from "deepagents";
import { describe, expect } from "vitest";
import { ScriptedModel } from "../../examples/demo/scripted-model.js";
import { RoutedBackend, SandboxBackend } from "../../gateway/index.js";
import { execute, REQUEST, read, runAgent, toolResults, write } from "../support/agent.js";
import { test } from "../support/fixtures.js";

const memories = (store?) => new StoreBackend({ namespace: ["memories"], store });
const inMemory = () => memories(new InMemoryStore());
const paths = (result) => result.error ?? (result.files ?? result.matches).map(({ path }) => path).sort();

const LAYOUTS = {
  "a route": (sandbox) => new RoutedBackend(new StateBackend(), { "/workspace/": sandbox, "/memories/": memories() }),
  "a route with no trailing slash": (sandbox) =>
    new RoutedBackend(new StateBackend(), { "/workspace": sandbox, "/memories": memories() }),
  "the default": (sandbox) => new RoutedBackend(sandbox, { "/memories/": memories() }),
  "a route of a nested composite": (sandbox) =>
    new RoutedBackend(new RoutedBackend(new StateBackend(), { "/workspace/": sandbox }), { "/memories/": memories() }),
  "a stock composite's default": (sandbox) => new CompositeBackend(sandbox, { "/memories/": memories() }),
  "a stock composite's route": (sandbox) =>
    new CompositeBackend(sandbox.withShell(new StateBackend()), {
      "/workspace/": sandbox.mount(),
      "/tmp/": sandbox.mount("/tmp"),
      "/memories/": memories(),
    }),
};

test.for(Object.keys(LAYOUTS))(
  "as %s, the shell and the file tools agree, and memories stay outside",
  async (layout, { backend: sandbox }) => {
    const store = new InMemoryStore();
    const results = await runAgent(
      [
        write("/workspace/src/a.py", "needle one\n"),
        write("/tmp/b.py", "scratch\n"),
        write("/memories/c.md", "needle two\n"),
        execute("cat src/a.py /tmp/b.py > /workspace/out; ls /memories"),
        read("/workspace/out"),
        ["grep", { pattern: "needle", glob: "*.{py,md}", output_mode: "files_with_matches" }],
        ["glob", { pattern: "**/*.py", path: "/workspace" }],
        ["ls", { path: "/workspace/src" }],
      ],
      { backend: LAYOUTS[layout](sandbox), store },
    );
    expect(results.slice(3)).toEqual([
      expect.stringContaining("No such file"),
      expect.stringMatching(/needle one\n.*scratch/),
      "/memories/c.md\n/workspace/src/a.py",
      "/workspace/src/a.py",
      "/workspace/src/a.py (11 bytes)",
    ]);
    expect((await store.search(["memories"])).map(({ key }) => key)).toEqual(["/c.md"]);
  },
);

test("a sub-agent gets execute and the same routes", async ({ hood }) => {
  const model = new ScriptedModel((messages) =>
    messages.some(({ text }) => text === "Delegated.")
      ? [[execute("echo shell > ~/a"), write("/memories/b", "note")]]
      : [
          [["task", { description: "Delegated.", subagent_type: "general-purpose" }]],
          [read("/home/sandbox/a"), read("/memories/b")],
        ],
  );
  const agent = createDeepAgent({
    model,
    backend: LAYOUTS["a route"](new SandboxBackend(hood)),
    store: new InMemoryStore(),
  });
  const results = toolResults(await agent.invoke(REQUEST, { configurable: { thread_id: "sub" } }));
  expect(results.slice(1)).toEqual([expect.stringContaining("shell"), expect.stringContaining("note")]);
});

test("a missing store is an error for the model to read, and the run goes on", async ({ backend }) => {
  const calls = [write("/memories/a", ""), ["glob", { pattern: "*" }], execute("echo fine")];
  const missing = expect.stringContaining("Store is required");
  expect(await runAgent(calls, { backend: LAYOUTS["a route"](backend) })).toEqual([
    missing,
    missing,
    expect.stringContaining("fine"),
  ]);
});

test("a throw from onInfrastructureError ends the run, through a route too", async ({ hood }) => {
  const onInfrastructureError = () => Promise.reject(new Error("give up"));
  const backend = LAYOUTS["a route"](
    new SandboxBackend(hood, { image: "fumehood-test-missing", onInfrastructureError }),
  );
  await expect(runAgent([read("/workspace/a")], { backend })).rejects.toThrow("give up");
});

describe("RoutedBackend", () => {
  test("lists and searches routes that are nested in the sandbox's", async ({ box, backend }) => {
    const routed = new RoutedBackend(inMemory(), { "/workspace/": backend, "/workspace/docs/notes/": inMemory() });
    await box.files.writeMany([
      ["a.md", "needle"],
      ["docs/notes/hidden.md", "needle"],
      ["/tmp/t.md", "needle"],
    ]);
    await routed.write("/workspace/docs/notes/b.md", "needle");
    await routed.write("/c.md", "needle");
    expect(paths(await routed.ls("/"))).toEqual(["/c.md", "/home/", "/tmp/", "/workspace/"]);
    expect(paths(await routed.ls("/workspace"))).toEqual(["/workspace/a.md", "/workspace/docs/"]);
    expect(paths(await routed.grep("needle", "/workspace"))).toEqual(["/workspace/a.md", "/workspace/docs/notes/b.md"]);
    expect(paths(await routed.glob("**/*.md"))).toEqual(["/c.md", "/workspace/a.md", "/workspace/docs/notes/b.md"]);
    expect(paths(await routed.glob("/workspace/docs/notes/*"))).toEqual(["/workspace/docs/notes/b.md"]);
    expect(paths(await routed.glob("*", "/tmp"))).toEqual(["/tmp/t.md"]);
    expect(paths(await routed.glob("[a"))).toMatch(/invalid/);
    expect(await routed.grep("needle", "/", null, 2)).toMatchObject({ matches: { length: 2 }, truncated: true });
    expect(routed.systemPrompt).toContain("Only the file tools can reach /workspace/docs/notes/");
  });

  test("normalises paths", async ({ box, backend }) => {
    const store = new InMemoryStore();
    const routed = new RoutedBackend(inMemory(), { "/workspace/": backend, "memories//": memories(store) });
    for (const path of ["//memories/b", "/memories/../workspace/c", "rel/../d"]) await routed.write(path, "x");
    expect(await routed.uploadFiles([["/workspace/../memories/e", Buffer.from("x")]])).toEqual([
      { path: "/workspace/../memories/e", error: null },
    ]);
    expect((await store.search([])).map(({ key }) => key)).toEqual(["/b", "/e"]);
    expect((await box.exec("ls")).stdout).toBe("c\nd\n");
    expect((await routed.edit("/memories/./b", "x", "y")).path).toBe("/memories/b");
    expect(await routed.downloadFiles(["c"])).toEqual([{ path: "c", content: Buffer.from("x"), error: null }]);
  });

  test("refuses to delete / or a route's root", async ({ backend }) => {
    const routed = new RoutedBackend(inMemory(), { "/workspace/": backend, "/data/memories/": inMemory() });
    for (const path of ["/data/memories/a", "/workspace/b"]) await routed.write(path, "x");
    for (const path of ["/", "/data", "/data/memories/", "/data/memories/a/..", "/workspace", "/home"]) {
      expect((await routed.delete(path)).error).toMatch(/cannot be deleted/);
    }
    for (const path of ["/data/memories/a", "/workspace/b"]) expect(await routed.delete(path)).toMatchObject({ path });
  });

  test("refuses layouts that could not work", ({ backend, box }) => {
    const routes = (given) => () => new RoutedBackend(new StateBackend(), given);
    expect(routes({ "/memories/": new StoreBackend() })).toThrow(/no namespace/);
    expect(() => new RoutedBackend(new StoreBackend(), {})).toThrow(/no namespace/);
    expect(routes({ "/sandbox/": backend })).toThrow(/Route it as \/workspace\//);
    expect(routes({ "/workspace/": backend, "/tmp/": new SandboxBackend(box) })).toThrow(/two sandboxes/);
    expect(routes({ "/a/": routes({ "/workspace/": backend })() })).toThrow(/top level/);
    expect(routes({ "/a": inMemory(), "/a/": inMemory() })).toThrow(/already served/);
  });

  test("does not let a permission rule seem to bind the shell", async ({ backend }) => {
    const options = (path) => ({
      backend: LAYOUTS["a route"](backend),
      store: new InMemoryStore(),
      permissions: [{ operations: ["write"], paths: [path], mode: "deny" }],
    });
    await expect(runAgent([], options("/workspace/**"))).rejects.toThrow(/permissions/i);
    const results = await runAgent(
      ["/memories/a", "//memories/a", "../memories/a", "/x/../memories/a"].map((path) => write(path, "")),
      options("/memories/**"),
    );
    for (const result of results) expect(result).toMatch(/^Error/);
  });
});
