import { once } from "node:events";
import { Client } from "@langchain/langgraph-sdk";
import { expect, onTestFinished, test } from "vitest";
import { execute } from "../support/agent.js";
import { kubernetes, PATIENTLY, query, untilExists } from "../support/fixtures.js";
import { asking, results } from "../support/hosted.js";
import { balancerOver, startPeers } from "../support/peers.js";
import { startPostgres, urlOf } from "../support/postgres.js";

const WAIT = "touch begun; until [ -e go ]; do sleep .05; done";

test.for(["SIGKILL", "SIGTERM"])(
  "after %s under load, another gateway carries on, and nothing is lost or repeated",
  async (signal) => {
    const { gateways, token, dataDir } = await startPeers(2, { pool: { size: 1 } });
    const [a, b] = gateways;
    const url = await balancerOver(gateways);
    const thread = await a.hood.sandbox("thread:t");
    const steps = asking(execute(`echo one >> ledger; ${WAIT}; echo first`), execute("echo two >> ledger; cat ledger"));
    const { run_id } = await a.client.runs.create("t", "agent", { ...steps, ifNotExists: "create" });
    await untilExists(thread, "begun");

    let isOver = false;
    const workers = await Promise.all(
      [0, 1, 2, 3].map(async (n) => {
        await (await a.hood.sandbox(`box${n}`)).exec("touch /tmp/same-container");
        return { box: await (await a.connect(token, { url })).find(`box${n}`), done: [], doubtful: [] };
      }),
    );
    const working = workers.map(async ({ box, done, doubtful }) => {
      for (let n = 0; !isOver; n++) {
        const { ending } = await box.exec(`echo ${n} >> ledger`);
        (ending === "exited" ? done : doubtful).push(n);
      }
    });
    const progress = async () => {
      const before = workers.map(({ done }) => done.length);
      await expect.poll(() => workers.every(({ done }, n) => done.length > before[n] + 10), PATIENTLY).toBe(true);
    };
    await progress();
    await a.process.stop(signal);
    await progress();
    isOver = true;
    await Promise.all(working);

    for (const { box, done, doubtful } of workers) {
      const ledger = (await box.exec("test -e /tmp/same-container && cat ledger")).stdout
        .trim()
        .split("\n")
        .map(Number);
      expect([ledger.filter((n) => !doubtful.includes(n)), new Set(ledger).size]).toEqual([done, ledger.length]);
      // Only a command that was recorded and not yet sent is in doubt.
      expect(doubtful.length).toBeLessThanOrEqual(1);
    }
    // Nobody has asked about the run: the other gateway takes it up by itself.
    await (await b.hood.find("thread:t")).files.write("go", "");
    await expect.poll(() => query(dataDir, "SELECT status FROM runs"), PATIENTLY).toEqual([{ status: "success" }]);
    expect(results(await new Client({ apiUrl: url, apiKey: token }).runs.join("t", run_id))).toEqual([
      "first\n",
      "one\ntwo\n",
    ]);
    await expect.poll(() => query(dataDir, "SELECT id FROM sandboxes WHERE tenant = ''"), PATIENTLY).toHaveLength(1);
  },
);

test("a gateway that wakes after it was replaced does nothing, and exits", async () => {
  const {
    gateways: [a, b],
    dataDir,
  } = await startPeers(2);
  const stale = await a.hood.sandbox("thread:t");
  const steps = asking(execute(`echo one >> ledger; ${WAIT}`), execute("echo two >> ledger"));
  const { run_id } = await a.client.runs.create("t", "agent", { ...steps, ifNotExists: "create" });
  await untilExists(stale, "begun");

  const { containerId: first } = await stale.info();
  const { child } = a.process;
  child.kill("SIGSTOP");
  onTestFinished(() => void child.kill("SIGCONT"));
  for (const late of [stale.exec("echo late >> ledger"), stale.files.write("ledger", "late"), stale.destroy()])
    late.catch(() => {});
  const box = await b.hood.find("thread:t");
  await box.files.write("go", "");
  await b.client.runs.join("t", run_id);
  const stored = () =>
    ["checkpoints", "journal", "audit", "runs"].map((table) => query(dataDir, `SELECT COUNT(*) FROM ${table}`));
  const [before, { containerId }] = [stored(), await box.info()];

  expect(containerId === first).toBe(kubernetes !== undefined);

  child.kill("SIGCONT");
  expect([(await once(child, "close"))[0], a.log().at(-1).msg]).toEqual([
    1,
    expect.stringContaining("taken this one's place"),
  ]);
  expect([stored(), (await box.info()).containerId]).toEqual([before, containerId]);
  expect((await box.exec("cat ledger")).stdout).toBe("one\ntwo\n");
});

test("a long outage of the database costs no gateway and no command", async () => {
  const server = startPostgres();
  onTestFinished(server.stop);
  const {
    gateways: [a, b],
  } = await startPeers(2, {}, urlOf(server.folder, "postgres"));
  const held = await a.hood.sandbox("shop");
  const process = await held.spawn(`${WAIT}; echo done`);
  await untilExists(held, "begun");

  server.control("stop");
  // Longer than it takes to replace a gateway.
  await new Promise((passed) => setTimeout(passed, 12_000));
  server.control("start");
  const box = await b.hood.find("shop");
  await box.files.write("go", "");
  expect([(await process.wait()).exitCode, (await box.process(process.id).logs()).text]).toEqual([0, "done\n"]);
  await box.destroy();
});
