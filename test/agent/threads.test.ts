import { Client } from "@langchain/langgraph-sdk";
import { describe, expect, test } from "vitest";
import { execute, write } from "../support/agent.js";
import { docker, PATIENTLY, query, resourcesOf, untilExists } from "../support/fixtures.js";
import { startGateway } from "../support/gateway.js";
import { asking, results, startHosted, textOf } from "../support/hosted.js";
import { KEY, script } from "../support/provider.js";

const UNTIL_GO = "until [ -e go ]; do sleep .05; done";
const status = (call) => call.then(() => 200).catch((error) => error.status);
const using = (model) => ({ config: { configurable: { model } } });
async function collect(events) {
  const all = [];
  for await (const event of events) all.push(event);
  return all;
}

test("a run streams its text, its live output and its state, with either provider, and no key enters the box", async () => {
  const { ann, provider, gateway } = await startHosted();
  for (const model of ["anthropic:claude-sonnet-4-6", "openai:local/llama:8b"]) {
    const { thread_id } = await ann.client.threads.create();
    const box = await ann.box(thread_id);
    const content = script([execute(`echo early; ${UNTIL_GO}; echo late`)], "It is all fine.");
    let created: object;
    const events = [];
    const stream = ann.client.runs.stream(thread_id, "agent", {
      ...{ ...using(model), input: { messages: [{ role: "user", content }] } },
      streamMode: ["values", "updates", "messages-tuple", "messages", "custom"],
      onRunCreated: (run) => {
        created = run;
      },
    });
    for await (const event of stream) {
      events.push(event);
      if (event.event === "custom") await box.files.write("go", "");
    }
    const data = (kind) => events.filter(({ event }) => event === kind).map((event) => event.data);
    expect([events[0], events.at(-1).event]).toMatchObject([{ event: "metadata", data: created }, "end"]);
    expect(data("custom").map(({ text }) => text)).toEqual(["early\n", "late\n"]);
    const words = data("messages").flatMap(([message]) => (message.type === "ai" && textOf(message)) || []);
    expect([words, textOf(data("messages/partial").at(-1)[0])]).toEqual([
      ["It", " is", " all", " fine."],
      "It is all fine.",
    ]);
    expect(
      data("values")
        .at(-1)
        .messages.map(({ type }) => type),
    ).toEqual(["human", "ai", "tool", "ai"]);
    expect(data("updates").flatMap(Object.keys)).toContain("tools");
    expect(provider.requests.at(-1)).toMatchObject({ key: KEY, model: model.replace(/^\w+:/, "") });

    const everything = await box.exec(
      `cat /proc/*/environ /proc/*/cmdline; grep -rs sk-made-up /workspace ~ /tmp /dev/shm`,
    );
    const config = await docker.getContainer((await box.info()).containerId).inspect();
    expect(everything.stdout).toContain("PATH=");
    expect(JSON.stringify([everything, config, events, gateway.log()])).not.toContain(KEY);
  }
});

test("threads are created, searched, read with their history, rewound, and deleted with all that they have", async () => {
  const { ann, gateway } = await startHosted();
  const { threads, runs } = ann.client;
  await threads.create({ threadId: "a b/é", metadata: { topic: "shop" } });
  await threads.create({ threadId: "other" });
  expect(await status(threads.create({ threadId: "other" }))).toBe(409);
  await ann.run("a b/é", execute("echo one >> ledger"), write("/notes.md", "scratch"));
  const afterFirst = (await threads.getState("a b/é")).checkpoint;
  expect(await ann.run("a b/é", execute("cat ledger"))).toEqual(["one\n"]);
  expect(await gateway.metric('fumehood_calls_total{operation="exec",outcome="exited"}')).toBe(2);

  await threads.update("other", { metadata: { topic: "else" } });
  const found = await threads.search({ metadata: { topic: "shop" } });
  expect(found.map(({ thread_id, status, values }) => [thread_id, status, values.messages.length])).toEqual([
    ["a b/é", "idle", 10],
  ]);
  expect((await runs.list("a b/é")).map((run) => run.status)).toEqual(["success", "success"]);
  const history = await threads.getHistory("a b/é", { limit: 100 });
  expect([...new Set(history.map(({ values }) => values.messages?.length ?? 0))]).toEqual([
    10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0,
  ]);
  expect((await threads.getState("a b/é", afterFirst.checkpoint_id)).values.messages).toHaveLength(6);
  expect((await ann.wait("a b/é", { ...asking(), checkpoint: afterFirst })).messages).toHaveLength(8);
  expect(await status(ann.wait("a b/é", { ...asking(), checkpointId: "unknown" }))).toBe(404);

  await ann.start("a b/é", asking(execute("sleep 1000")));
  await threads.delete("a b/é");
  expect([await status(threads.get("a b/é")), await resourcesOf(gateway.dataDir)]).toEqual([
    404,
    { containers: [], volumes: [] },
  ]);
  for (const table of ["runs", "checkpoints", "checkpoint_writes", "store"]) {
    expect(query(gateway.dataDir, `SELECT * FROM ${table}`)).toEqual([]);
  }
  expect((await ann.hood.audit()).map(({ operation }) => operation)).toEqual(
    expect.arrayContaining(["run", "exec", "thread.delete"]),
  );
});

test("a thread is its user's alone, whatever the client says of who it is", async () => {
  const { ann, as, gateway } = await startHosted();
  await ann.run("t", write("/workspace/a", "ann's"), write("/memories/a", "ann's"), write("/a", "ann's"));
  const [{ run_id }] = await ann.client.runs.list("t");
  const claims = {
    user_id: "ann",
    langgraph_auth_user: { identity: "ann" },
    langgraph_auth_user_id: "ann",
    thread_id: "t",
  };

  for (const other of [await as("acme", "bob"), await as("other", "ann"), await as("acme")]) {
    const { threads, runs } = other.client;
    const calls = [threads.get("t"), threads.getState("t"), threads.getHistory("t"), threads.delete("t")];
    calls.push(runs.list("t"), runs.get("t", run_id), runs.cancel("t", run_id), runs.create("t", "agent", asking()));
    expect([await Promise.all(calls.map(status)), await threads.search()]).toEqual([Array(8).fill(404), []]);
    const search = asking(["grep", { pattern: "ann's" }]);
    const state = await other.wait("t", { ...search, config: { configurable: claims }, context: claims });
    expect([state.messages.length, results(state)]).toEqual([4, [expect.stringContaining("No matches")]]);
    expect(await status(runs.get("t", run_id))).toBe(404);
  }
  const forAnn = (apiKey) =>
    new Client({ apiUrl: gateway.url, apiKey, defaultHeaders: { "fumehood-user": "ann" } }).threads.get("t");
  const tokens = [await gateway.token("acme"), await gateway.token("acme", "bob"), "wrong"];
  expect(await Promise.all(tokens.map((token) => status(forAnn(token))))).toEqual([200, 403, 401]);
});

describe("a run", () => {
  test("outlives its connection, is joined from where that stopped, and never overlaps another", async () => {
    const { ann } = await startHosted();
    const { runs, threads } = ann.client;
    const hangUp = new AbortController();
    const request = {
      ...asking(execute(`echo first >> ledger; echo one; ${UNTIL_GO}; echo two`)),
      streamMode: "custom",
    };
    const seen = [];
    for await (const event of runs.stream("t", "agent", { ...request, ifNotExists: "create", signal: hangUp.signal })) {
      if (seen.push(event) === 2) hangUp.abort();
    }
    const { run_id } = seen[0].data;
    expect([(await threads.get("t")).status, await status(ann.start("t", asking()))]).toEqual(["busy", 409]);
    const queued = await ann.start("t", { ...asking(execute("cat ledger go")), multitaskStrategy: "enqueue" });
    expect(queued.status).toBe("pending");

    const joined = collect(runs.joinStream("t", run_id, { lastEventId: seen[1].id }));
    await (await ann.box("t")).files.write("go", "");
    expect((await joined).map(({ data }) => data?.text)).toEqual(["two\n", undefined]);
    expect(results(await runs.join("t", queued.run_id))).toEqual(["first\n"]);

    const racing = await Promise.all(
      Array.from({ length: 6 }, () => status(ann.start("t", asking(execute("sleep 1000"))))),
    );
    expect(racing.sort()).toEqual([200, 409, 409, 409, 409, 409]);
  });

  test("that is cancelled, replaced, hung up on if it asked for that, or revoked, has its command killed", async () => {
    const { ann, as, gateway } = await startHosted();
    const [box, other] = [await ann.box("t"), await as("acme", "ann")];
    const sleeping = asking(execute("touch started; sleep 4321"));
    const hangUp = new AbortController();
    const ways = [
      [() => ann.start("t", sleeping), (run) => ann.client.runs.cancel("t", run.run_id)],
      [() => ann.start("t", sleeping), () => ann.wait("t", { ...asking(), multitaskStrategy: "interrupt" })],
      [
        () => void ann.wait("t", { ...sleeping, onDisconnect: "cancel", signal: hangUp.signal }).catch(() => {}),
        () => hangUp.abort(),
      ],
      [
        () => other.start("t", sleeping),
        () => gateway.rest(gateway.admin, "/v1/token/revoke", { json: { id: other.token.split("_")[1] } }),
      ],
    ];
    for (const [start, stop] of ways) {
      await start();
      await untilExists(box, "started");
      const [run] = await ann.client.runs.list("t");
      await stop(run);
      await expect.poll(async () => (await ann.client.runs.get("t", run.run_id)).status, PATIENTLY).toBe("interrupted");
      expect((await box.exec("rm started; pgrep -x sleep")).exitCode).toBe(1);
    }
    expect(await ann.run("t", execute("echo again"))).toEqual(["again\n"]);
  });

  test("that fails says why, without the key, and its thread goes on", async () => {
    const { ann } = await startHosted();
    const secret = { lc: 1, type: "secret", id: ["ANTHROPIC_API_KEY"] };
    const smuggled = {
      lc: 1,
      type: "constructor",
      id: ["langchain_core", "messages", "HumanMessage"],
      kwargs: { content: secret },
    };
    await ann.wait("s", { input: { messages: [smuggled] }, raiseError: false });
    const seen = await Promise.allSettled([ann.client.threads.getHistory("s", { limit: 100 })]);

    await expect(ann.wait("t", { input: { messages: [{ role: "user", content: "no script" }] } })).rejects.toThrow(
      "Incorrect key [key]",
    );
    const [thread, state] = [await ann.client.threads.get("t"), await ann.client.threads.getState("t")];
    expect([thread.status, state.tasks[0].error]).toEqual(["error", expect.stringContaining("[key]")]);
    expect(JSON.stringify([seen, seen[0].reason?.text, thread, state])).not.toContain(KEY);
    expect(await ann.run("t", execute("echo fine"))).toEqual(["fine\n"]);
  });

  test("is refused, with the reason, if it asks for what it cannot have", async () => {
    const { ann } = await startHosted({ agent: { models: ["openai:a"] }, quota: { runs: 1 } });
    const refusals = [
      [using("openai:b"), "openai:a"],
      [{ streamMode: "debug" }, "stream_mode"],
      [{ webhook: "http://localhost/" }, "webhook"],
      [{ multitaskStrategy: "rollback" }, "multitask_strategy"],
      [{ command: { goto: "tools" } }, "command"],
      [{ command: { resume: "yes" } }, "0 interrupts"],
    ];
    for (const [request, reason] of refusals) await expect(ann.start("t", request)).rejects.toThrow(reason);
  });

  test("with no key says which variable to set", async () => {
    const env = { ANTHROPIC_API_KEY: "", OPENAI_API_KEY: "", OPENAI_BASE_URL: "", FUMEHOOD_MODEL: "" };
    const gateway = await startGateway({}, { env });
    const { runs, threads } = new Client({ apiUrl: gateway.url, apiKey: gateway.admin });
    const { thread_id } = await threads.create();
    await expect(runs.create(thread_id, "agent", asking())).rejects.toThrow("ANTHROPIC_API_KEY or OPENAI_API_KEY");
    await expect(runs.create(thread_id, "agent", using("openai:gpt-5"))).rejects.toThrow("Set OPENAI_API_KEY");
    expect((await threads.get(thread_id)).status).toBe("idle");
  });
});

test("a page from an allowed origin may call it, and runs count against the tenant's quota", async () => {
  const origin = "http://localhost:3000";
  const { ann, gateway } = await startHosted({ allowedOrigins: [`${origin}/`], quota: { runs: 1 } });
  const headers = { origin, "access-control-request-headers": "x-api-key" };
  const asked = await gateway.rest("", "/threads", { method: "OPTIONS", headers });
  expect(["origin", "headers"].map((name) => asked.headers.get(`access-control-allow-${name}`))).toEqual([
    origin,
    "x-api-key",
  ]);
  expect((await gateway.rest("", "/info", { headers })).status).toBe(200);

  await ann.start("t", asking(execute("sleep 1000")));
  expect((await gateway.rest(ann.token, "/threads/u/runs", { json: { if_not_exists: "create" } })).status).toBe(429);
});
