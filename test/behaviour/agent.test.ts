import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { InMemoryStore, MemorySaver } from "@langchain/langgraph";
import { createDeepAgent } from "deepagents";
import { createMiddleware } from "langchain";
import { expect } from "vitest";
import { ScriptedModel } from "../../examples/demo/scripted-model.js";
import { SandboxBackend } from "../../gateway/index.js";
import { openSqlite } from "../../gateway/storage/sqlite.js";
import { execute, REQUEST, read, runAgent, toolResults } from "../support/agent.js";
import { folderWith, openHood, query, removeContainer, test, untilExists } from "../support/fixtures.js";

const ok = (output) => `${output}\n[Command succeeded with exit code 0]`;

test("the model reads of a crash once, and its run goes on", async ({ box, backend }) => {
  const calls = [execute("echo work > a; sleep 1000"), read("/workspace/a"), execute("cat a")];
  const running = runAgent(calls, { backend });
  await untilExists(box, "a");
  await removeContainer(box);
  expect(await running).toEqual([
    expect.stringMatching(/lost.*\/tmp are gone.*not run again/),
    expect.stringContaining("work"),
    ok("work\n"),
  ]);
});

test("a resumed run does not repeat its command, but a reused id and a rewind do", async ({ hood }) => {
  const backend = new SandboxBackend(hood);
  let dies = true;
  const crashAfterTool = createMiddleware({
    name: "Crash",
    async wrapToolCall(request, handler) {
      const result = await handler(request);
      if (dies) throw new Error("the agent died");
      return result;
    },
  });
  const append = [execute("echo x >> ledger; wc -l < ledger")];
  const model = new ScriptedModel([append, append]);
  const agent = createDeepAgent({ model, backend, checkpointer: new MemorySaver(), middleware: [crashAfterTool] });
  const config = { configurable: { thread_id: "resumed" }, durability: "sync" };
  await expect(agent.invoke(REQUEST, config)).rejects.toThrow("the agent died");
  dies = false;
  expect(toolResults(await agent.invoke(null, config))).toEqual([ok("1\n"), ok("2\n")]);

  const history = [];
  for await (const state of agent.graph.getStateHistory(config)) history.push(state);
  const beforeLastTool = history.find(({ next }) => next.includes("tools"));
  expect(toolResults(await agent.invoke(null, beforeLastTool.config))).toEqual([ok("1\n"), ok("3\n")]);
});

test("the calls of one turn run at once, and sub-agents share the thread's sandbox", async ({ hood }) => {
  const meet = (mine, theirs) => execute(`touch ${mine}; until [ -e ${theirs} ]; do sleep 0.01; done`);
  const model = new ScriptedModel((messages) =>
    messages.some(({ text }) => text === "Delegated.")
      ? [[execute("ls > seen")]]
      : [
          [meet("a", "b"), meet("b", "a")],
          [["task", { description: "Delegated.", subagent_type: "general-purpose" }]],
          [execute("cat seen")],
        ],
  );
  const agent = createDeepAgent({ model, backend: new SandboxBackend(hood) });
  expect(toolResults(await agent.invoke(REQUEST, { configurable: { thread_id: "sub" } })).at(-1)).toBe(
    ok("a\nb\nseen\n"),
  );
});

test.for(["state", "store"])("large results are offloaded to the %s, outside the box", async (where, { hood }) => {
  const store = where === "store" ? new InMemoryStore() : undefined;
  const options = { backend: new SandboxBackend(hood), store, thread_id: `offload_${where}: a.b` };
  const search = ["grep", { pattern: "line 19999", path: "/large_tool_results/" }];
  const [offloaded, page, found, inBox] = await runAgent(
    [
      execute("seq -f 'line %g' 20000"),
      read("/large_tool_results/call_0.txt"),
      search,
      execute("grep -rl 'line 19999' /workspace ~ /tmp"),
    ],
    options,
  );
  expect(offloaded).toContain("/large_tool_results/call_0.txt");
  expect(page).toContain("line 42");
  expect(found).toContain("19999: line 19999");
  expect(inBox).toBe("\n[Command failed with exit code 1]");
  expect(await store?.search([])).toEqual(
    store && [expect.objectContaining({ key: "/large_tool_results/call_0.txt" })],
  );
  expect(await runAgent([read("/large_tool_results/call_0.txt")], { ...options, thread_id: "another" })).toEqual([
    expect.stringContaining("not found"),
  ]);
});

test("memory and skills load from the sandbox, and missing ones are no error", async ({ box, backend }) => {
  await box.files.writeMany([
    ["AGENTS.md", "Use tabs."],
    ["skills/tea/SKILL.md", "---\nname: tea\ndescription: Brews tea\n---\n"],
  ]);
  let prompt = "";
  const model = new ScriptedModel(([system]) => {
    prompt = system.text;
    return [];
  });
  const sources = {
    memory: ["/workspace/AGENTS.md", "/workspace/NONE.md"],
    skills: ["/workspace/skills/", "/workspace/none/"],
  };
  await createDeepAgent({ model, backend, systemPrompt: backend.systemPrompt, ...sources }).invoke(REQUEST);
  for (const part of ["The project is in /workspace", "Use tabs.", "Brews tea"]) expect(prompt).toContain(part);
});

test("a 1 MiB file is stored once, in the box, however many steps follow", async () => {
  const hood = await openHood();
  const content = randomBytes(512 * 1024).toString("hex");
  const backend = new SandboxBackend(hood, {
    setup: (box) => box.files.write("big", content, { idempotencyKey: "big" }),
  });
  const checkpointer = new MemorySaver();
  const results = await runAgent(Array(100).fill(execute("wc -c < big")), { backend, checkpointer });
  expect(results).toEqual(Array(100).fill(ok("1048576\n")));

  const { checkpoint } = await checkpointer.getTuple({ configurable: { thread_id: "thread" } });
  expect(JSON.stringify(checkpoint).length).toBeLessThan(200_000);
  expect(query(hood.dataDir, "SELECT count(*) AS calls FROM journal")).toEqual([{ calls: 101 }]);
  await hood.shutDown();
  const stored = Buffer.concat(readdirSync(hood.dataDir).map((name) => readFileSync(join(hood.dataDir, name))));
  const { database: empty } = openSqlite(join(folderWith(), "empty.db"));
  const added = stored.length - (await empty.sizeBytes().finally(() => empty.close()));
  expect([added < 130_000, stored.includes(content.slice(0, 64))]).toEqual([true, false]);
});
