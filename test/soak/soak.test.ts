// SOAK_MINUTES and SOAK_SEED choose the length and the faults. The seed fixes their order, though not what each hits.
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { ifMissing } from "../../gateway/engine/docker/client.js";
import { PATIENTLY } from "../support/fixtures.js";
import { networkTo } from "../support/gateway.js";
import { startHosted } from "../support/hosted.js";
import { psql, startPostgres, urlOf } from "../support/postgres.js";
import { spareEngine } from "../support/spare-engine.js";
import { randomFrom, Worker } from "./worker.js";

const MINUTES = Number(process.env.SOAK_MINUTES ?? 10);
const SEED = Number(process.env.SOAK_SEED ?? 1);
const TENANTS = ["red", "green", "blue"];
const AGENTS = 30;
const WATCHED = ["sandboxes", "blobs", "packs", "snapshots", "journal", "checkpoints", "runs", "processes"];

test(`${AGENTS} agents lose nothing in ${MINUTES} minutes of faults, with the seed ${SEED}`, {
  timeout: (MINUTES + 10) * 60_000,
}, async ({ skip }) => {
  const engine = await spareEngine(skip);
  const postgres = startPostgres();
  onTestFinished(postgres.stop);
  const databaseUrl = urlOf(postgres.folder, "postgres");
  const NODE_OPTIONS = `--expose-gc --import=${new URL("live-memory.js", import.meta.url)}`;
  const env = { DOCKER_HOST: engine.url, FUMEHOOD_DATABASE_URL: databaseUrl, NODE_OPTIONS };
  const { gateway } = await startHosted({ sweepEveryMs: 5000, agent: { keepCheckpoints: 30 } }, { env });
  const descriptors = () => readdirSync(`/proc/${gateway.process.child.pid}/fd`).length;
  const atStart = descriptors();
  const network = await networkTo(gateway.url);
  const workers: Worker[] = [];
  for (let n = 0; n < AGENTS; n++) {
    const [name, tenant] = [`agent${Math.floor(n / TENANTS.length)}`, TENANTS[n % TENANTS.length]];
    const apiKey = await gateway.token(tenant);
    const hood = await gateway.connect(apiKey, { url: network.url });
    const box = await hood.sandbox(`thread:${name}`);
    workers.push(new Worker(name, tenant, hood, box, randomFrom(SEED * 1000 + n), { apiUrl: network.url, apiKey }));
  }
  await Promise.all(workers.map((worker) => worker.start()));

  const random = randomFrom(SEED);
  const faults = {
    async containers() {
      const doomed = (await engine.api.listContainers()).filter(() => random(4) === 0);
      await Promise.allSettled(doomed.map(({ Id }) => engine.api.getContainer(Id).kill()));
    },
    connections: () => network.cut(),
    "gateway, by kill -9": () => gateway.restart("SIGKILL"),
    "gateway, by SIGTERM": () => gateway.restart("SIGTERM"),
    async engine() {
      process.kill(Number(engine.pid()), "SIGKILL");
      await sleep(random(3000) + 500);
      await engine.start();
    },
    async database() {
      postgres.control("stop", "--mode=immediate");
      await sleep(random(3000));
      postgres.control("start");
    },
  };
  let isOver = false;
  const working = workers.map(async (worker) => {
    while (!isOver) await worker.step();
  });
  const caused: string[] = [];
  try {
    // In rounds, so that a short run has each kind too.
    for (let left = [], end = Date.now() + MINUTES * 60_000; Date.now() < end || left.length > 0; ) {
      if (left.length === 0) left = Object.keys(faults);
      const [fault] = left.splice(random(left.length), 1);
      await sleep(3000 + random(6000));
      caused.push(fault);
      await faults[fault]();
    }
    // One gateway now works undisturbed, but for its containers and connections, so that a leak can show.
    const { child, output } = gateway.process;
    const liveMb = async () => {
      output.stderr = "";
      child.kill("SIGUSR2");
      await expect.poll(() => output.stderr, PATIENTLY).toMatch(/live bytes \d+\n/);
      return Number(/live bytes (\d+)/.exec(output.stderr)[1]) / 1e6;
    };
    const usage = async () => {
      const samples = [];
      for (let round = 0; round < Math.max(3, MINUTES); round++) {
        await Promise.all([faults.containers(), faults.connections(), sleep(6000)]);
        samples.push(await liveMb());
      }
      return Math.min(...samples);
    };
    await usage();
    const [earlyMb, lateMb] = [await usage(), await usage()];
    console.log(`The gateway's live memory: ${earlyMb.toFixed(0)} MB, and later ${lateMb.toFixed(0)} MB.`);
    expect(lateMb).toBeLessThan(1.25 * earlyMb);
  } finally {
    isOver = true;
    await Promise.all(working);
  }

  const outcomes = {};
  for (const [outcome, count] of workers.flatMap((worker) => [...worker.outcomes]))
    outcomes[outcome] = (outcomes[outcome] ?? 0) + count;
  console.log(`${caused.length} faults. The calls:`, outcomes);
  expect(workers.flatMap(({ problems }) => problems)).toEqual([]);
  await Promise.all(workers.map((worker) => worker.verify()));

  await Promise.all(workers.map((worker) => worker.end()));
  // As it starts, Docker 20.10 can put a container that it has just removed back in its list, though nothing is left of it.
  const stateOf = async ({ Id }) => (await engine.api.getContainer(Id).inspect().catch(ifMissing))?.State;
  const leftOver = async () => ({
    containers: (await Promise.all((await engine.api.listContainers({ all: true })).map(stateOf))).filter(Boolean),
    volumes: ((await engine.api.listVolumes()).Volumes ?? []).length,
    rows: WATCHED.filter((table) => psql(databaseUrl, `SELECT 1 FROM ${table} LIMIT 1`, "fumehood_gateway")),
  });
  // What a killed gateway had half stored is kept for two hours, in case it lives.
  const aged =
    "UPDATE snapshots SET created_at = 1 WHERE state = 'pending'; UPDATE packs SET opened_at = 1 WHERE opened_at > 0";
  psql(databaseUrl, aged, "fumehood_gateway");
  await expect.poll(leftOver, { ...PATIENTLY, interval: 1000 }).toEqual({ containers: [], volumes: 0, rows: [] });
  await Promise.all(workers.map(({ hood }) => hood.close()));
  network.cut();
  // The database's pool may have grown to its ten connections.
  await expect.poll(descriptors, PATIENTLY).toBeLessThanOrEqual(atStart + 10);
});
