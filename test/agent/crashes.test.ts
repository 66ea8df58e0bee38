import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@langchain/langgraph-sdk";
import { expect, test } from "vitest";
import { fetchWhenUp } from "../../gateway/cli/agent/connection.js";
import { execute, write } from "../support/agent.js";
import { folderWith, PATIENTLY, removeContainer, untilExists } from "../support/fixtures.js";
import { startCli } from "../support/gateway.js";
import { asking, results, startHosted } from "../support/hosted.js";
import { script } from "../support/provider.js";

const held = (name) =>
  execute(`echo ${name} >> ledger; touch ${name}; until [ -e go-${name} ]; do sleep .05; done; echo ${name}`);
const append = (text) => ["edit_file", { file_path: "/memories/log", old_string: "END", new_string: `${text} END` }];
const delegated = (...calls) => [
  "task",
  { description: script(...calls.map((call) => [call])), subagent_type: "general-purpose" },
];
const CALLS = [held("a"), write("/workspace/file", "written"), append("once"), delegated(held("b")), held("c")];
const RECONNECTING = { maxReconnectAttempts: 300, reconnectDelayMs: () => 100 };
/** Up to four restarts fall between one command and the next. */
const ACROSS_RESTARTS = { ...PATIENTLY, timeout: 4 * PATIENTLY.timeout };

async function startWithPatientClient() {
  const hosted = await startHosted();
  const { ann, gateway } = hosted;
  ann.client = new Client({ apiUrl: gateway.url, apiKey: ann.token, callerOptions: { fetch: fetchWhenUp(ann.hood) } });
  return hosted;
}

/** Runs the script, and calls `fault` once in each of the model's turns and once during each command. */
async function runWithFaults(fault) {
  const hosted = await startWithPatientClient();
  const { ann, provider } = hosted;
  const box = await ann.box("t");
  await ann.hood.memory.write("log", "END");
  const struck = new Set();
  let striking: Promise<unknown>;
  provider.onTurn = (...turn) => {
    if (struck.has(String(turn))) return striking;
    struck.add(String(turn));
    striking = fault(hosted, box);
    return striking;
  };
  const { run_id } = await ann.start("t", asking(...CALLS));
  for (const name of ["a", "b", "c"]) {
    await expect.poll(() => box.files.stat(name).then(Boolean, () => false), ACROSS_RESTARTS).toBe(true);
    await fault(hosted, box);
    await box.files.write(`go-${name}`, "");
  }
  await expect.poll(() => struck.size, PATIENTLY).toBe(8);
  await striking;
  for await (const _ of ann.client.runs.joinStream("t", run_id, RECONNECTING));

  const { values } = await ann.client.threads.getState("t");
  expect(values.messages.map(({ type }) => type)).toEqual(["human", ...CALLS.flatMap(() => ["ai", "tool"]), "ai"]);
  expect([await box.files.read("ledger"), await box.files.read("file")]).toEqual(["a\nb\nc\n", "written"]);
  expect(String((await ann.hood.memory.read("log")).bytes)).toBe("once END");
  expect((await ann.client.runs.get("t", run_id)).status).toBe("success");
  return results(values);
}

test("a gateway exits on SIGTERM though a model's call has just been cancelled", async () => {
  const { ann, gateway, provider } = await startHosted();
  provider.onTurn = () => new Promise(() => {});
  const { run_id } = await ann.start("t", asking());
  await expect.poll(() => provider.requests, PATIENTLY).toHaveLength(1);
  await ann.client.runs.cancel("t", run_id);
  gateway.process.child.kill();
  await expect.poll(() => gateway.process.child.exitCode, PATIENTLY).toBe(0);
});

test("kill -9 of the gateway at every step: the run goes on by itself, and each command gives its result", async () => {
  const read = await runWithFaults(({ gateway }) => gateway.restart("SIGKILL"));
  expect([read[0], read[4]]).toEqual(["a\n", "c\n"]);
});

test("the container's death at every step: the run goes on, and the model is told", async () => {
  const read = await runWithFaults(async (_, box) => {
    await box.files.stat(".");
    await removeContainer(box);
    await box.files.stat(".");
  });
  expect([read[0], read[4]]).toEqual(Array(2).fill(expect.stringContaining("was not run again")));
});

test("SIGTERM leaves a run and its queue to the next gateway, and a stream picks itself up", async () => {
  const { ann, gateway } = await startWithPatientClient();
  const box = await ann.box("t");
  const events = [];
  const streamed = (async () => {
    const request = { ...asking(held("a")), ...RECONNECTING, ifNotExists: "create", onDisconnect: "cancel" };
    for await (const event of ann.client.runs.stream("t", "agent", request)) events.push(event);
  })();
  await untilExists(box, "a");
  const queued = await ann.start("t", { ...asking(execute("cat ledger")), multitaskStrategy: "enqueue" });
  expect(await gateway.process.stop()).toBe(0);
  await gateway.start();
  await box.files.write("go-a", "");
  await streamed;
  expect(results(events.at(-2).data)).toEqual(["a\n"]);
  expect(results(await ann.client.runs.join("t", queued.run_id))).toEqual(["a\n"]);
});

test("the command line waits out an upgrade that takes longer than LangGraph's client would wait", async () => {
  const { ann, gateway } = await startHosted();
  const env = { FUMEHOOD_URL: gateway.url, FUMEHOOD_TOKEN: ann.token };
  const task = script([execute("echo started; sleep 5")], "Seen through.");
  const running = startCli(["agent", task], { env, cwd: folderWith() });
  await running.printed("\nstarted", "stderr");
  await gateway.process.stop();
  await sleep(33_000);
  await gateway.start();
  expect(await running.ended).toMatchObject({ code: 0, stdout: expect.stringContaining("Seen through.") });
});

test("kills between the steps, wherever they fall, lose no history and double nothing", async () => {
  const { ann, gateway, provider } = await startWithPatientClient();
  await ann.hood.memory.write("log", "END");
  const numbers = [...Array(20).keys()];
  const delays = [2, 5, 8, 11, 15, 20];
  let restarting: Promise<void>;
  let notBefore = 1;
  // The client reconnects a stream only once it has had one.
  const joined = Promise.withResolvers();
  provider.onTurn = async (turn) => {
    await joined.promise;
    if (turn < notBefore || restarting || delays.length === 0) return;
    notBefore = turn + 3;
    restarting = sleep(delays.shift())
      .then(() => gateway.process.stop("SIGKILL"))
      .then(() => {
        restarting = undefined;
        return gateway.start();
      });
  };
  const { run_id } = await ann.start(
    "t",
    asking(...numbers.flatMap((n) => [execute(`echo ${n} >> ledger; echo ${n}`), append(n)])),
  );
  for await (const _ of ann.client.runs.joinStream("t", run_id, RECONNECTING)) joined.resolve();

  const read = results((await ann.client.threads.getState("t")).values);
  expect([delays, read.length]).toEqual([[], 40]);
  expect(String((await ann.hood.memory.read("log")).bytes)).toBe(`${numbers.join(" ")} END`);
  // A kill between a command's record and its start leaves one that says it was lost.
  const ran = read.filter((text, index) => index % 2 === 0 && !text.includes("was not run again"));
  expect(await (await ann.box("t")).files.read("ledger")).toBe(ran.join(""));
});
