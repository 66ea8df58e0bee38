import { randomBytes } from "node:crypto";
import { InMemoryStore, MemorySaver } from "@langchain/langgraph";
import { createDeepAgent } from "deepagents";
import { describe, expect, onTestFinished, test } from "vitest";
import { ScriptedModel } from "../../examples/demo/scripted-model.js";
import { StoreFiles } from "../../gateway/harness/store-files.js";
import { SqlCheckpointer, SqlStore } from "../../gateway/index.js";
import { REQUEST, read, write } from "../support/agent.js";
import { locationOf, newDataDir, query } from "../support/fixtures.js";
import { inToolCall } from "../support/tool-call.js";

function opened(Kind, dataDir, options?) {
  const made = new Kind(locationOf(dataDir), options);
  onTestFinished(() => made.close());
  return made;
}

describe("SqlStore", () => {
  test("answers as LangGraph's own store does", async () => {
    async function exercise(store) {
      const namespaces = [
        ["u", "1"],
        ["u", "1", "deep"],
        ["u", "10"],
        ["u_", "1"],
        ["v%", 'é"\\'],
      ];
      for (const [n, namespace] of namespaces.entries()) {
        for (const key of ["a", "b\0"])
          await store.put(namespace, key, { n, key, text: "\u0001\0", bytes: new Uint8Array([n, 255]) });
      }
      await store.put(["u", "1"], "a", { n: 9 });
      await store.delete(["u", "10"], "a");
      const items = (found) => [found ?? []].flat().map(({ namespace, key, value }) => ({ namespace, key, value }));
      const filters = [{ n: 1 }, { n: { $gte: 2, $lt: 4 } }, { key: { $in: ["a"] } }, { n: { $ne: 0 }, key: "a" }];
      return [
        items(await store.get(["u", "1"], "b\0")),
        await store.get(["u"], "a"),
        items(await store.search(["u", "1"])),
        items(await store.search(["u"], { limit: 2, offset: 2 })),
        ...(await Promise.all(filters.map(async (filter) => items(await store.search([], { filter }))))),
        await store.listNamespaces({ prefix: ["u", "*"], maxDepth: 2 }).then((all) => all.sort()),
        await store.listNamespaces({ suffix: ["1"] }).then((all) => all.sort()),
      ];
    }
    expect(await exercise(opened(SqlStore, newDataDir()))).toEqual(await exercise(new InMemoryStore()));
  });

  test("loses no update that two connections make at once", async () => {
    const dataDir = newDataDir();
    const stores = [opened(SqlStore, dataDir), opened(SqlStore, dataDir)];
    const count = (store) => store.update(["a"], "n", async (item) => ({ n: (item?.value.n ?? 0) + 1 }));
    await Promise.all(Array.from({ length: 20 }, (_, n) => count(stores[n % 2])));
    expect((await stores[0].get(["a"], "n")).value).toEqual({ n: 20 });
  });

  test("takes an edit that a resumed run repeats only once", async () => {
    const files = new StoreFiles(opened(SqlStore, newDataDir()), () => ["a"]);
    await files.write("/a", "x");
    for (const toolCall of ["1", "2", "1"])
      await inToolCall({ thread: "t", toolCall }, () => files.edit("/a", "x", "xy"));
    expect((await files.read("/a")).content).toBe("xyy");
  });
});

describe("SqlCheckpointer", () => {
  const config = { configurable: { thread_id: "t" }, durability: "sync" };
  const helper = { name: "helper", description: "Helps.", systemPrompt: "Help.", model: new ScriptedModel([]) };
  const agentOn = (checkpointer, calls) =>
    createDeepAgent({ checkpointer, subagents: [helper], model: new ScriptedModel(calls.map((call) => [call])) });
  async function historyOf(agent, options = {}) {
    const states = [];
    for await (const { values, next, metadata } of agent.graph.getStateHistory(config, options)) {
      states.push([metadata.step, next, values.messages?.map(({ text }) => text), Object.keys(values.files ?? {})]);
    }
    return states;
  }

  test("gives the history that LangGraph's own does, across snapshots and a rewind", async () => {
    async function exercise(checkpointer) {
      const agent = agentOn(
        checkpointer,
        Array.from({ length: 30 }, (_, n) => write(`/${n}`, "\0")),
      );
      await agent.invoke(REQUEST, config);
      const { value: early } = await agent.graph.getStateHistory(config, { filter: { step: 5 } }).next();
      await agent.invoke(null, { ...config, ...early.config });
      return historyOf(agent);
    }
    const ours = await exercise(opened(SqlCheckpointer, newDataDir()));
    expect(ours.length).toBeGreaterThan(120);
    expect(ours).toEqual(await exercise(new MemorySaver()));
  });

  test("prunes old checkpoints and none of the conversation, and stores a large value once", async () => {
    const dataDir = newDataDir();
    const content = randomBytes(100_000)
      .toString("hex")
      .replace(/.{100}/g, "$&\n");
    const files = { "/big": { content, mimeType: "text/plain", created_at: "", modified_at: "" } };
    const delegate = ["task", { description: "Go.", subagent_type: "helper" }];
    const calls = Array.from({ length: 40 }, (_, n) => (n === 0 ? delegate : read(`/${n}`)));
    const agent = agentOn(opened(SqlCheckpointer, dataDir, { keep: 20 }), calls);
    const whole = agentOn(new MemorySaver(), calls);
    for (const input of [{ ...REQUEST, files }, REQUEST, REQUEST])
      for (const one of [agent, whole]) await one.invoke(input, config);

    const kept = await historyOf(agent);
    expect([kept.length >= 20 && kept.length <= 22, kept[0][2].length]).toEqual([true, 246]);
    expect(kept).toEqual(await historyOf(whole, { limit: kept.length }));
    expect(query(dataDir, "SELECT id FROM checkpoints").length).toBeLessThan(80);
    expect(query(dataDir, "SELECT id FROM checkpoints WHERE ns <> ''")).toEqual([]);
    expect(query(dataDir, "SELECT hash FROM checkpoint_values WHERE length(value) > 200000")).toHaveLength(1);
  });
});
