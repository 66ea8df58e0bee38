import { expect, test } from "vitest";
import { execute, read, write } from "../support/agent.js";
import { folderWith, newDataDir, writeFiles } from "../support/fixtures.js";
import { cli } from "../support/gateway.js";
import { asking, results, startHosted } from "../support/hosted.js";
import { script } from "../support/provider.js";

const has = (text) => expect.stringContaining(text);
const ONLY_MEMORIES = [
  { operations: ["write"], paths: ["/memories/**"] },
  { operations: ["write"], paths: ["/**"], mode: "deny" },
];
const deciding = (...decisions) => ({ command: { resume: { decisions } } });

test("'write only under /memories/' binds the file tools, the shell, its earlier jobs and sub-agents", async () => {
  const { ann, gateway } = await startHosted({ agent: { permissions: ONLY_MEMORIES } });
  const box = await ann.box("t");
  await box.push("examples/buggy-shop");
  await ann.hood.memory.write("note", "allowed");
  const earlier = await box.spawn("sleep 1000");
  const attempts = execute("for f in /workspace ~ /tmp; do touch $f/x; done; chmod 0 pyproject.toml");
  const delegated = [
    "task",
    { description: script([write("/workspace/x", "")], [attempts]), subagent_type: "general-purpose" },
  ];

  expect(
    await ann.run(
      "t",
      write("/memories/a", ""),
      write("/workspace/x", ""),
      write("/shared/x", ""),
      attempts,
      delegated,
      execute("pytest -q"),
    ),
  ).toEqual([
    has("Successfully"),
    has("permission denied"),
    has("permission denied"),
    expect.stringMatching(/(Read-only file system.*){4}/s),
    "All done.",
    has("1 failed, 3 passed"),
  ]);
  expect([(await box.diff()).files, (await earlier.wait()).ending]).toEqual([[], "sandbox_lost"]);

  await box.setReadOnly([]);
  expect(await ann.run("t", execute("touch x"))).toEqual([has("Read-only")]);
  await expect(ann.hood.memory.write("/shared/policy", "")).rejects.toMatchObject({ code: "forbidden" });
  await (await gateway.as("acme")).memory.write("/shared/policy", "from the service");
  expect(await ann.run("t", read("/shared/policy"))).toEqual([has("from the service")]);

  await gateway.restart("SIGTERM", { agent: {} });
  expect(await ann.run("t", execute("touch x; echo ok"))).toEqual([expect.stringMatching(/^ok/)]);
});

test("a rule that the shell could get round stops the gateway from starting", async () => {
  const config = "agent: { permissions: [{ operations: [write], paths: [/workspace/tests/**], mode: deny }] }";
  const file = `${folderWith({ "c.yaml": config })}/c.yaml`;
  const { code, stderr } = await cli(["serve", "--port", "0", "--config", file, "--data-dir", newDataDir()]);
  expect([code, stderr]).toEqual([125, has("'/workspace/tests/**' would not hold: the shell")]);
});

test("approvals hold calls by tool and by command, survive a kill, and are approved, edited or rejected", async () => {
  const { ann, gateway } = await startHosted({ agent: { approvals: { tools: ["write_file"], commands: ["tee *"] } } });
  const box = await ann.box("t");
  const calls = [
    execute("echo free > ledger"),
    execute("echo held | tee -a ledger"),
    execute("echo wrong | tee -a ledger"),
    write("/workspace/ledger", ""),
  ];
  const held = await ann.wait("t", { ...asking(...calls), context: { interruptOn: {} } });
  expect(held.__interrupt__[0].value.actionRequests).toMatchObject([{ name: "execute", args: calls[1][1] }]);

  await gateway.restart("SIGKILL");
  expect([(await ann.client.threads.get("t")).status, await box.files.read("ledger")]).toEqual([
    "interrupted",
    "free\n",
  ]);
  for (const wrong of [
    deciding(),
    deciding({ type: "maybe" }),
    deciding({ type: "edit" }),
    { command: { resume: true } },
  ]) {
    await expect(ann.wait("t", wrong)).rejects.toMatchObject({ status: 400 });
  }
  await ann.wait("t", deciding({ type: "approve" }));
  const again = { command: { resume: { [held.__interrupt__[0].id]: { decisions: [{ type: "approve" }] } } } };
  await expect(ann.wait("t", again)).rejects.toThrow("answered already");
  await ann.wait(
    "t",
    deciding({ type: "edit", edited_action: { name: "execute", args: { command: "echo edited >> ledger" } } }),
  );
  const done = await ann.wait("t", deciding({ type: "reject", message: "Leave it." }));

  expect([results(done).at(-1), await box.files.read("ledger")]).toEqual(["Leave it.", "free\nheld\nedited\n"]);
  const decisions = (await ann.hood.audit()).flatMap(({ detail }) => detail.decisions ?? []);
  expect([(await ann.client.threads.get("t")).status, decisions]).toEqual(["idle", ["reject", "edit", "approve"]]);
});

test("a sub-agent's calls are held too, and an approval that a crash repeats answers only its own call", async () => {
  const { ann, gateway, provider } = await startHosted({ agent: { approvals: { commands: ["echo"] } } });
  const description = script([execute("echo one >> ledger")], [execute("echo two >> ledger")]);
  await ann.wait("t", asking(["task", { description, subagent_type: "general-purpose" }]));
  const restarted = new Promise((resolve) => {
    provider.onTurn = () => {
      provider.onTurn = () => {};
      return gateway.restart("SIGKILL").then(resolve);
    };
  });
  const { run_id } = await ann.start("t", deciding({ type: "approve" }));
  await restarted;
  const { __interrupt__ } = await ann.client.runs.join("t", run_id);
  expect(__interrupt__[0].value.actionRequests[0].args.command).toBe("echo two >> ledger");
  expect(await (await ann.box("t")).files.read("ledger")).toBe("one\n");
});

test("serve hosts an agent of the operator's own, with its tools, as each caller", async () => {
  const source = (
    body,
  ) => `import { createSandboxAgent } from ${JSON.stringify(import.meta.resolve("../../dist/index.js"))};
    import { tool } from ${JSON.stringify(import.meta.resolve("../../node_modules/langchain/dist/index.js"))};
    import { MemorySaver } from ${JSON.stringify(import.meta.resolve("../../node_modules/@langchain/langgraph/dist/index.js"))};
    const whoami = (hood) => tool(() => hood.identity.user, { name: "whoami", description: "Who.", schema: { type: "object" } });
    export default ${body}`;
  const folder = folderWith({
    "mine.mjs": source(
      "({ hood }) => createSandboxAgent({ hood, tools: [whoami(hood)], checkpointer: new MemorySaver() })",
    ),
  });
  const { ann, as, gateway, provider } = await startHosted({
    agent: { module: `${folder}/mine.mjs`, systemPrompt: "Be brief." },
  });
  expect(await ann.run("t", ["whoami", {}], execute("echo hi"))).toEqual(["ann", "hi\n"]);
  expect(await (await as("acme", "bob")).run("t", ["whoami", {}])).toEqual(["bob"]);
  expect(provider.requests.at(-1).system).toMatch(/^Be brief\./);
  await gateway.restart("SIGTERM");
  expect((await ann.client.threads.get("t")).values.messages).toHaveLength(6);

  writeFiles(folder, { "wrong.mjs": source("{ invoke() {} }") });
  const refused = await cli(["serve", "--port", "0", "--agent", `${folder}/wrong.mjs`, "--data-dir", newDataDir()]);
  expect([refused.code, refused.stderr]).toEqual([125, has("does not export an agent")]);
});
