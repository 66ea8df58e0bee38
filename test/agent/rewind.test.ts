import { MemorySaver } from "@langchain/langgraph";
import { describe, expect } from "vitest";
import { ScriptedModel } from "../../examples/demo/scripted-model.js";
import { createSandboxAgent, SqlCheckpointer } from "../../gateway/index.js";
import { execute, read, write } from "../support/agent.js";
import { test } from "../support/fixtures.js";
import { asking, results, startHosted } from "../support/hosted.js";

const has = (text) => expect.stringContaining(text);
const add = (line) => execute(`echo ${line} >> ledger; cat ledger`);
const setup = (box) => box.files.write("ledger", "set up\n");
const model = new ScriptedModel((messages) =>
  JSON.parse(messages.findLast(({ type }) => type === "human").text).map((call) => [call]),
);

function conversation(hood, options = {}) {
  const agent = createSandboxAgent({ hood, model, setup, ...options });
  const configurable = { thread_id: crypto.randomUUID(), user_id: "ann" };
  const at = (checkpoint_id?) => ({ configurable: { ...configurable, checkpoint_id } });
  const input = (calls) => ({ messages: [{ role: "user", content: JSON.stringify(calls) }] });
  return {
    agent,
    at,
    say: async (calls, from?) => results(await agent.invoke(input(calls), at(from))),
    history: async () => (await Array.fromAsync(agent.graph.getStateHistory(at()))).reverse(),
    box: () => agent.sandboxFor(at()),
  };
}
const idOf = (state) => state.config.configurable.checkpoint_id;

describe.for([
  ["our checkpointer", () => ({})],
  ["another", () => ({ checkpointer: new MemorySaver() })],
])("with %s", ([, options]) => {
  test("a run from an earlier checkpoint has that checkpoint's files, and the present is kept", async ({ hood }) => {
    const { agent, at, say, history, box } = conversation(hood, options());
    await say([add("one"), add("two")]);
    const first = await history();
    await (await box()).files.write("uploaded", "between the runs");
    await say([add("three")]);
    const end = idOf((await history()).at(-1));

    expect(await say([add("other"), execute("cat uploaded")], idOf(first.at(-1)))).toEqual([
      "set up\none\ntwo\nother\n",
      "between the runs",
    ]);
    const kept = (await (await box()).snapshots()).find(({ cause }) => cause === "restore");
    expect((await (await box()).diff(kept.id)).patch).toContain("\n-three\n+other\n");

    const beforeSecondCall = first.findLast(({ next }) => next[0] === "tools");
    expect(results(await agent.invoke(null, at(idOf(beforeSecondCall))))).toEqual([
      "set up\none\n",
      "set up\none\ntwo\n",
    ]);
    expect(await say([execute("cat *")], idOf(first[0]))).toEqual(["set up\n"]);
    expect(await say([execute("cat ledger")], end)).toEqual(["set up\none\ntwo\nthree\n"]);

    await agent.graph.updateState(at(idOf(beforeSecondCall)), { todos: [] });
    expect(await (await box()).files.read("ledger")).toBe("set up\none\n");
  });
});

test("only steps that may change files take snapshots, and those expire with their checkpoints", async ({ hood }) => {
  const { say, history, box } = conversation(hood, {
    checkpointer: new SqlCheckpointer(hood.home.database, { keep: 12 }),
  });
  await say([read("/workspace/ledger"), read("/workspace/ledger"), write("/workspace/a", "")]);
  const sandbox = await box();
  expect(await sandbox.snapshots()).toMatchObject([{ cause: "step" }, { cause: "step" }]);
  await say(Array.from({ length: 20 }, (_, n) => execute(`echo ${n} > count`)));
  expect((await sandbox.snapshots()).length).toBeLessThan(10);

  const [oldest] = await history();
  const done = results(oldest.values).length;
  expect(await say([execute("cat count")], idOf(oldest))).toEqual([`${done - 1}\n`]);
});

test("a copy of a hosted thread has a fork of its sandbox, and rewinds on its own", async () => {
  const { ann } = await startHosted();
  const { threads } = ann.client;
  await ann.run("t", add("one"), write("/notes.md", "scratch"));
  const { checkpoint } = await threads.getState("t");
  await ann.run("t", add("two"));
  const { thread_id: copy, values } = await threads.copy("t");
  expect(values.messages).toHaveLength(10);
  expect(await ann.run("t", add("original"))).toEqual(["one\ntwo\noriginal\n"]);
  await threads.delete("t");
  expect(await ann.run(copy, add("copy"), read("/notes.md"))).toEqual(["one\ntwo\ncopy\n", has("scratch")]);
  expect(results(await ann.wait(copy, { ...asking(add("again")), checkpoint }))).toEqual(["one\nagain\n"]);
});

test("a step whose snapshot fails goes on, and a rewind to it is refused", async () => {
  const { ann, gateway } = await startHosted({ quota: { snapshotsMb: 1 } });
  await ann.run("t", execute("head -c 2M /dev/urandom > big"));
  const { checkpoint } = await ann.client.threads.getState("t");
  await ann.run("t", execute("rm big; touch kept"));
  await expect(ann.wait("t", { ...asking(), checkpoint })).rejects.toThrow(/could not be saved.*limited to 1 MB/);
  expect(await ann.run("t", execute("ls"))).toEqual(["kept\n"]);
  expect(JSON.stringify(gateway.log())).toContain("limited to 1 MB");
});
