// The rows for Kubernetes. This file starts a cluster, and runs itself again inside it.
import { strict as assert } from "node:assert";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { globSync, readFileSync, rmSync } from "node:fs";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { serve } from "../../examples/demo/serve.js";
import { kubectl, newNamespace } from "../support/cluster.js";
import { fumehood, image, median, misses, report, scratch, show, table, theirs, timed, wanted } from "./harness.js";

const { Fumehood, SandboxBackend } = fumehood;
const SECTION = "On Kubernetes";
const ROWS = {
  execute: "`execute` of a trivial command",
  pooled: "new sandbox to first result, from the pool",
  cold: "new sandbox to first result, with an empty pool",
  costs: "what each live sandbox costs",
};
const LIVE = 60;
const REST_MS = 30_000;

export async function cluster() {
  table(SECTION);
  if (!Object.values(ROWS).some(wanted)) return;
  const node = [process.execPath, "--import=tsx"];
  const words = [node[1], "scripts/cluster/run.ts", ...node, import.meta.filename, ...process.argv.slice(2)];
  const child = spawn(node[0], words, { stdio: ["ignore", "pipe", "inherit"] });
  const ended = new Promise((resolve) => child.on("close", resolve));
  for await (const line of createInterface({ input: child.stdout })) {
    console.log(line);
    if (line.endsWith("MISSED")) misses.push(`${SECTION}: ${line.split("|")[1].trim()}`);
  }
  assert.equal(await ended, 0);
}

/** What a program would do without Fumehood: a bare pod with no volume, and the client's own exec for each command. */
async function plainKubernetes() {
  const { CoreV1Api, Exec, KubeConfig, Watch } = await import("@kubernetes/client-node");
  const config = new KubeConfig();
  config.loadFromDefault();
  const [core, namespace] = [config.makeApiClient(CoreV1Api), "default"];

  async function start() {
    const name = `plain-${randomUUID()}`;
    const { promise, resolve } = Promise.withResolvers();
    const onEvent = (_, pod) => pod.status.phase === "Running" && resolve();
    const spec = {
      containers: [{ name: "box", image, command: ["sleep", "infinity"] }],
      terminationGracePeriodSeconds: 1,
    };
    await core.createNamespacedPod({ namespace, body: { metadata: { name }, spec } });
    const path = `/api/v1/namespaces/${namespace}/pods`;
    const watch = await new Watch(config).watch(path, { fieldSelector: `metadata.name=${name}` }, onEvent, () => {});
    await promise;
    watch.abort();
    return {
      async execute(command) {
        const output = new PassThrough();
        await new Exec(config).exec(namespace, name, "box", ["bash", "-c", command], output, output, null, false);
        return { output: await text(output) };
      },
      destroy: () => kubectl(["delete", "pod", name]),
    };
  }
  return start;
}

async function echo(backend) {
  const word = randomUUID();
  assert.equal((await backend.execute(`echo ${word}`)).output, `${word}\n`);
  return backend;
}

/** The sides take turns, and each round gives a list of times. */
async function compare(name, target, rounds, baseline, ours) {
  if (!wanted(name)) return;
  const times = [[], []];
  for (let round = 0; round < rounds; round++) {
    for (const side of round % 2 ? [0, 1] : [1, 0]) times[side].push(...(await [baseline, ours][side]()));
  }
  const [plain, mine] = times.map(median);
  const figures = [show(plain), show(mine), `${(plain / mine).toFixed(1)}x`, target ? `${target}x` : ""];
  report(name, figures, !target || plain / mine >= target);
}

async function speed(kubernetes) {
  table(SECTION);
  const startPlain = await plainKubernetes();
  await using warm = await Fumehood.open({ dataDir: `${scratch}/warm`, kubernetes });
  await using cold = await Fumehood.open({ dataDir: `${scratch}/cold`, kubernetes, pool: { size: 0 } });

  const [plain, box] = await Promise.all([startPlain(), cold.sandbox().then((box) => echo(new SandboxBackend(box)))]);
  const batchOn = (backend) => async () => {
    const times = [];
    while (times.length < 20) times.push((await timed(() => echo(backend))).ms);
    return times;
  };
  await compare(ROWS.execute, 10, 10, batchOn(plain), batchOn(box));
  await plain.destroy();

  const firstResult = (start) => async () => {
    // Neither side starts while the pool is filling.
    await sleep(5000);
    const { ms, result } = await timed(start);
    await result.destroy();
    return [ms];
  };
  const newPod = firstResult(async () => echo(await startPlain()));
  const newSandbox = (hood) =>
    firstResult(async () => {
      const box = await hood.sandbox();
      await echo(new SandboxBackend(box));
      return box;
    });
  await compare(ROWS.pooled, 10, 7, newPod, newSandbox(warm));
  await compare(ROWS.cold, undefined, 5, newPod, newSandbox(cold));
}

/** The private memory and the processor time of the processes in the cluster's namespace, by what they are part of. */
function usage(gatewayPid) {
  const partOf = (name, pid, status) => {
    if (pid === gatewayPid) return "the gateway";
    if (/^(kube-apiserver|etcd)$/.test(name)) return "the API server and etcd";
    if (/^(kubelet|containerd|kube-router)$/.test(name)) return "the kubelet, containerd and kube-router";
    if (name === "containerd-shim" || /^Uid:\s1000/m.test(status)) return "its pod, with the shim";
  };
  const parts = new Map();
  for (const folder of globSync("/proc/[0-9]*")) {
    try {
      const [status, stat] = ["status", "stat"].map((file) => readFileSync(`${folder}/${file}`, "utf8"));
      const part = partOf(/\((.*)\)/.exec(stat)[1], Number.parseInt(stat, 10), status);
      const [user, system] = stat.split(") ")[1].split(" ").slice(11, 13).map(Number);
      const { mb = 0, ms = 0 } = parts.get(part) ?? {};
      if (part) parts.set(part, { mb: mb + /RssAnon:\s+(\d+)/.exec(status)[1] / 1000, ms: ms + 10 * (user + system) });
    } catch {
      // It has exited.
    }
  }
  return parts;
}

async function costs(kubernetes) {
  table(SECTION);
  if (!wanted(ROWS.costs)) return;
  await using gateway = await serve(`${scratch}/costs`, { kubernetes, pool: { size: 0 }, maxContainers: 2 * LIVE });
  const { url } = gateway;
  await using admin = await Fumehood.connect({ url, token: gateway.token });
  await using hood = await Fumehood.connect({ url, token: (await admin.tokens.create({ tenant: "bench" })).token });
  const atRest = async () => {
    await sleep(REST_MS / 2);
    const from = usage(gateway.child.pid);
    await sleep(REST_MS);
    return { from, to: usage(gateway.child.pid) };
  };
  const startOne = async () => echo(new SandboxBackend(await hood.sandbox()));
  await startOne();
  const few = await atRest();
  const { ms } = await timed(() => Promise.all(Array.from({ length: LIVE }, startOne)));
  const many = await atRest();

  table(`Each of ${LIVE} live sandboxes costs`, [
    "memory, MB",
    "processor at rest, millicores",
    "processor to start, ms",
  ]);
  for (const [part, { mb }] of many.to) {
    const spent = (from, to) => to.get(part).ms - from.get(part).ms;
    const resting = (1000 * (spent(many.from, many.to) - spent(few.from, few.to))) / REST_MS;
    const totals = [mb - few.to.get(part).mb, resting, spent(few.to, many.from)];
    report(
      part,
      totals.map((total) => show(total / LIVE)),
    );
  }
  const { items } = JSON.parse(await kubectl(["get", "pods,pvc,pv", "-A", "-o=json", "--show-managed-fields"]));
  const kb = JSON.stringify(items).length / (LIVE + 1) / 1000;
  console.log(
    `\nAll ${LIVE} started in ${show(ms / 1000)} s. A sandbox's pod, claim and volume are ${show(kb)} kB of JSON.`,
  );
  const destroy = async ({ id }) => (await hood.find(id)).destroy();
  for (const left = await hood.list(); left.length > 0; ) await Promise.all(left.splice(0, 10).map(destroy));
}

if (import.meta.main) {
  try {
    const kubernetes = await newNamespace();
    // First, before anything else has made the cluster's programs grow.
    await costs(kubernetes);
    await speed({ ...kubernetes, acceptOpenNetwork: false });
  } finally {
    await theirs.destroy();
    rmSync(scratch, { recursive: true });
  }
}
