import { strict as assert } from "node:assert";
import { randomUUID } from "node:crypto";
import { MemorySaver } from "@langchain/langgraph";
import { Client } from "@langchain/langgraph-sdk";
import { createDeepAgent, StateBackend } from "deepagents";
import { createMiddleware } from "langchain";
import { ScriptedModel } from "../../examples/demo/scripted-model.js";
import { execute, REQUEST, read, toolResults, write } from "../support/agent.js";
import { script, startProvider } from "../support/provider.js";
import { start } from "./gateway.js";
import { fumehood, median, report, scratch, show, table, text, theirs, unique, wanted } from "./harness.js";

/** Write, read, edit, search and run, six times over. The last result shows that all of it happened. */
function codingCalls(rounds = 6) {
  const root = unique("src");
  return Array.from({ length: rounds }, (_, round) => {
    const file_path = `${root}/${round}.txt`;
    return [
      write(file_path, `${text(30)}old\n`),
      read(file_path),
      ["edit_file", { file_path, old_string: "old", new_string: "new" }],
      ["grep", { pattern: "new", path: file_path }],
      execute(`tail -1 ${file_path}`),
    ];
  }).flat();
}

const modelFor = (calls) => new ScriptedModel(calls.map((call) => [call]));
const newThread = () => ({ configurable: { thread_id: randomUUID() } });

/** Answers at once, with about as much text as the real one. */
const idle = Object.assign(new StateBackend(), {
  id: "idle",
  execute: async () => ({ output: "new\n", exitCode: 0, truncated: false }),
  write: async (path) => ({ path, filesUpdate: null }),
  edit: async (path) => ({ path, filesUpdate: null, occurrences: 1 }),
  read: async () => ({ content: text(31), mimeType: "text/plain" }),
  grep: async (_, path) => ({ matches: [{ path, line: 31, text: "new" }] }),
});

async function timedRun(agent) {
  const config = newThread();
  const startedAt = performance.now();
  const state = await agent.invoke(REQUEST, config);
  const ms = performance.now() - startedAt;
  assert.ok(toolResults(state).at(-1).startsWith("new\n"));
  await (await agent.sandboxFor?.(config))?.destroy();
  return ms;
}

/** Ours includes getting the thread's sandbox from the pool. The baseline's container is there already. */
async function codingRun(name, hood) {
  const sides = {
    baseline: (model) => createDeepAgent({ model, backend: theirs, checkpointer: new MemorySaver() }),
    idle: (model) => createDeepAgent({ model, backend: idle, checkpointer: new MemorySaver() }),
    ours: (model) => fumehood.createSandboxAgent({ model, hood }),
  };
  const times = { baseline: [], idle: [], ours: [] };
  for (let round = 0; round < 9; round++) {
    for (const side of ["ours", "baseline", "idle"])
      times[side].push(await timedRun(sides[side](modelFor(codingCalls()))));
  }
  const [baseline, floor, ours] = Object.values(times).map(median);
  const figure = `${show(ours)} ms: ${(baseline / ours).toFixed(1)}x faster than the baseline's ${show(baseline)}, and ${(ours / floor).toFixed(1)}x the ${show(floor)} of a backend that does nothing`;
  report(name, [figure, "2x faster, or within 1.25x"], baseline / ours >= 2 || ours / floor <= 1.25);
}

/** Ours is the time inside the checkpointer, the store and the sandbox's calls. The rest is LangChain's. */
async function growth(name, hood) {
  let spent = 0;
  const clocked = (object, ...methods) => {
    for (const method of methods) {
      const original = object[method].bind(object);
      object[method] = async (...given) => {
        const startedAt = performance.now();
        return original(...given).finally(() => {
          spent += performance.now() - startedAt;
        });
      };
    }
    return object;
  };
  const marks = [];
  const clock = createMiddleware({
    name: "Clock",
    wrapModelCall(request, handler) {
      marks.push({ spent, at: performance.now() });
      return handler(request);
    },
  });
  const { dispatch } = clocked({ dispatch: hood.link.dispatch }, "dispatch");
  const timedHood = new fumehood.Fumehood({ ...hood.link, dispatch });
  const checkpointer = clocked(new fumehood.SqlCheckpointer(hood.home.database), "put", "putWrites");
  const store = clocked(new fumehood.SqlStore(hood.home.database), "batch");
  const means = { early: [], late: [] };
  for (let round = 0; round < 4; round++) {
    marks.length = 0;
    const model = modelFor(codingCalls(65));
    await timedRun(fumehood.createSandboxAgent({ model, hood: timedHood, checkpointer, store, middleware: [clock] }));
    // The first round warms up. 50 steps span two snapshots of the messages.
    const around = (step, field) => (marks[step + 25][field] - marks[step - 25][field]) / 50;
    if (round > 0)
      for (const [when, step] of [
        ["early", 30],
        ["late", 300],
      ])
        means[when].push([around(step, "spent"), around(step, "at")]);
  }
  const [early, late] = [means.early, means.late].map((all) =>
    [0, 1].map((index) => median(all.map((one) => one[index]))),
  );
  const figure = `${show(early[0])} of ${show(early[1])} ms at step 30; ${show(late[0])} of ${show(late[1])} ms at step 300`;
  report(name, [figure, "our share does not grow"], late[0] / late[1] <= early[0] / early[1]);
}

/** Through the gateway's API, with the provider's real client on a local endpoint. */
async function manyRuns(name) {
  const provider = await startProvider();
  await using gateway = await start({ maxContainers: 72 }, { env: provider.env });
  const { runs } = new Client({
    apiUrl: gateway.url,
    apiKey: gateway.token,
    callerOptions: { maxConcurrency: 50, maxRetries: 0 },
  });
  const startedAt = performance.now();
  const outcomes = await Promise.allSettled(
    Array.from({ length: 50 }, async () => {
      const content = script(...codingCalls().map((call) => [call]));
      const request = { input: { messages: [{ role: "user", content }] }, ifNotExists: "create" };
      const { messages } = await runs.wait(randomUUID(), "agent", request);
      assert.deepEqual([messages.length, messages.at(-2).content.slice(0, 4)], [62, "new\n"]);
    }),
  );
  provider.close();
  const errors = outcomes.filter(({ reason }) => reason).length;
  const figure = `${errors} errors, in ${show((performance.now() - startedAt) / 1000)} s, with the gateway at ${gateway.peakMb()} MB`;
  report(name, [figure, "no error"], errors === 0);
}

export async function agent() {
  table("The agent, with an instant model", ["measured", "target"]);
  await using hood = await fumehood.Fumehood.open({ dataDir: `${scratch}/agent` });
  for (const [name, measure] of [
    ["a 30-call coding run with durable checkpoints", codingRun],
    ["our time in a step", growth],
    ["50 such runs at once on a gateway", manyRuns],
  ]) {
    if (wanted(name)) await measure(name, hood);
  }
}
