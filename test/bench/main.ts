// Times Fumehood against the baseline, in turns, and prints the ratios. `npm run bench -- grep` runs matching rows.
import { strict as assert } from "node:assert";
import { randomBytes, randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { loadConfig } from "../../gateway/config.js";
import { prepareEngine } from "../../gateway/host.js";
import type * as Source from "../../gateway/index.js";
import { inToolCall } from "../support/tool-call.js";
import { DockerExecSandbox } from "./baseline.js";

// What users run is the build.
const { Fumehood, SandboxBackend }: typeof Source = await import(new URL("../../dist/index.js", import.meta.url).href);

const only = new RegExp(process.argv[2] ?? "");
const MEMORY_TARGET_MB = 12;
const dataDir = mkdtempSync(join(tmpdir(), "fumehood-bench-"));
const { client, image } = await prepareEngine(loadConfig());
const hood = await Fumehood.open({ dataDir });
const coldHood = await Fumehood.open({ dataDir: join(dataDir, "cold"), pool: { size: 0 } });
const ours = new SandboxBackend(hood, { name: "bench" });
const startBaseline = () => DockerExecSandbox.start(client.api, image);
const theirs = await startBaseline();
let misses = 0;

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const text = (lines) => Array.from({ length: lines }, () => `${randomBytes(24).toString("hex")}\n`).join("");
const unique = (name) => `/workspace/${randomUUID()}/${name}`;
const show = (ms) => ms.toFixed(ms < 10 ? 2 : 0);

/** Every call is a tool call of its own, so that it has a journal key. */
async function timed(work) {
  const start = performance.now();
  const result = await inToolCall({ thread: randomUUID() }, work);
  const ms = performance.now() - start;
  assert.equal(result.error, undefined);
  return { ms, result };
}

function report(name, figures, met) {
  if (!met) misses++;
  console.log(`| ${name} | ${figures.join(" | ")} |${met ? "" : " MISSED"}`);
}

/** `round(backend)` makes fresh data, times one call on it and checks the result. The sides take turns in batches. */
async function row(name, target, { batches, each = 1 }, round) {
  if (!only.test(name)) return;
  const times = new Map([ours, theirs].map((backend) => [backend, []]));
  for (let batch = 0; batch < batches; batch++) {
    for (const backend of batch % 2 ? [ours, theirs] : [theirs, ours]) {
      for (let index = 0; index < each; index++) times.get(backend).push(await round(backend));
    }
  }
  const [fumehood, baseline] = [ours, theirs].map((backend) => median(times.get(backend)));
  const ratio = baseline / fumehood;
  const figures = [show(baseline), show(fumehood), `${ratio.toFixed(1)}x`, target ? `${target}x` : ""];
  report(name, figures, !target || ratio >= target);
}

function sourceTree(root, count, needle = "") {
  return Array.from({ length: count }, (_, index) => [
    `${root}/package${index % 20}/module${index % 500}/file${index}.${index % 4 ? "txt" : "py"}`,
    Buffer.from(text(20) + (index % 100 ? "" : `${needle}\n`)),
  ]);
}

/** Gives `work` a new tree, and removes it afterwards. */
async function inTree(backend, count, work) {
  const [root, needle] = [unique("tree"), randomUUID()];
  await backend.uploadFiles(sourceTree(root, count, needle));
  await backend.execute("sync");
  const ms = await work(root, needle);
  await backend.execute(`rm -rf ${root}`);
  return ms;
}

async function smallCalls() {
  const many = { batches: 10, each: 20 };
  await row("`execute` of a trivial command", 12, many, async (backend) => {
    const word = randomUUID();
    const { ms, result } = await timed(() => backend.execute(`echo ${word}`));
    assert.deepEqual([result.output, result.exitCode], [`${word}\n`, 0]);
    return ms;
  });
  await row("read", 40, many, async (backend) => {
    const [path, content] = [unique("a.py"), text(50)];
    await backend.write(path, content);
    const { ms, result } = await timed(() => backend.read(path));
    assert.ok(result.content.includes(content.slice(-49)));
    return ms;
  });
  await row("ls", 40, many, async (backend) => {
    const folder = unique("src");
    await backend.uploadFiles(
      Array.from({ length: 20 }, (_, index) => [`${folder}/${index}.py`, Buffer.from(text(5))]),
    );
    const { ms, result } = await timed(() => backend.ls(folder));
    assert.equal(result.files.length, 20);
    return ms;
  });
  await row("write", 25, many, async (backend) => {
    const [path, content] = [unique("a.py"), text(50)];
    const { ms } = await timed(() => backend.write(path, content));
    assert.equal((await backend.readRaw(path)).data.content, content);
    return ms;
  });
  await row("edit", 25, { batches: 10, each: 10 }, async (backend) => {
    const [path, content] = [unique("a.py"), text(50)];
    await backend.write(path, content);
    const { ms, result } = await timed(() => backend.edit(path, content.slice(490, 538), "changed"));
    assert.equal(result.occurrences, 1);
    return ms;
  });
}

async function searches(count, targets) {
  const files = `${count.toLocaleString("en")} files`;
  await row(`glob, in ${files}`, targets?.glob, { batches: 5 }, (backend) =>
    inTree(backend, count, async (root) => {
      const { ms, result } = await timed(() => backend.glob("**/*.py", root));
      assert.equal(result.files.length, count / 4);
      return ms;
    }),
  );
  await row(`grep, in ${files}`, targets?.grep, { batches: 5 }, (backend) =>
    inTree(backend, count, async (root, needle) => {
      const { ms, result } = await timed(() => backend.grep(needle, root));
      assert.equal(result.matches.length, count / 100);
      return ms;
    }),
  );
}

async function firstResult(name, target, source) {
  await row(`new sandbox to first result, ${name}`, target, { batches: 15 }, async (side) => {
    // Lets the pool refill, and the engine finish removing the last round's container.
    await sleep(1000);
    const { ms, result } = await timed(async () => {
      const backend = side === ours ? new SandboxBackend(source, { name: randomUUID() }) : await startBaseline();
      return { backend, ...(await backend.execute("echo ready")) };
    });
    assert.equal(result.output, "ready\n");
    await (side === ours ? await result.backend.sandboxFor({}) : result.backend).destroy();
    return ms;
  });
}

async function transfers() {
  await row("upload 10,000 files", 1.3, { batches: 5 }, async (backend) => {
    const root = unique("tree");
    const files = sourceTree(root, 10_000);
    await backend.execute("sync");
    const { ms } = await timed(() => backend.uploadFiles(files));
    assert.equal((await backend.execute(`find ${root} -type f | wc -l; rm -rf ${root}`)).output, "10000\n");
    return ms;
  });
  for (const direction of ["in", "out"]) {
    await row(`64 MiB ${direction}`, 0.8, { batches: 7 }, async (backend) => {
      const [path, content] = [unique("big.bin"), randomBytes(64 * 1024 * 1024)];
      const upload = await timed(() => backend.uploadFiles([[path, content]]));
      const download = await timed(() => backend.downloadFiles([path]));
      assert.ok(content.equals(download.result[0].content));
      await backend.execute(`rm ${path}`);
      return (direction === "in" ? upload : download).ms;
    });
  }
}

/** The pages that a sandbox's processes have written, less the measuring shell's. The program files are shared. */
async function idleMemory(history, use) {
  const name = `an idle sandbox's private memory, ${history}`;
  if (!only.test(name)) return;
  await using box = await hood.sandbox();
  await use(new SandboxBackend(box));
  await sleep(12_000);
  const { stdout } = await box.exec(
    `for p in /proc/[0-9]*; do [ $p = /proc/$$ ] || cat $p/smaps_rollup; done | awk '/^Private_Dirty/ { kb += $2 } END { print kb }'`,
  );
  const mb = (Number(stdout) * 1024) / 1e6;
  report(name, ["", `${mb.toFixed(1)} MB`, "", `${MEMORY_TARGET_MB} MB`], mb > 0 && mb <= MEMORY_TARGET_MB);
}

async function memory() {
  await idleMemory("unused", () => {});
  await idleMemory("after 600 calls", async (backend) => {
    for (let round = 0; round < 100; round++) {
      await backend.write("a.py", text(50));
      await Promise.all([
        backend.read("a.py"),
        backend.ls("."),
        backend.glob("*.py"),
        backend.grep("a"),
        backend.execute("ls"),
      ]);
    }
  });
  await idleMemory("after a 64 MiB upload", (backend) => backend.uploadFiles([["big", randomBytes(64 * 1024 * 1024)]]));
}

try {
  const { Version } = await client.api.version();
  console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.versions.node}, Docker ${Version}\n`);
  console.log("| | baseline, ms | Fumehood, ms | ratio | target |\n|---|---|---|---|---|");
  await ours.execute("true");
  await sleep(1000);
  await smallCalls();
  await searches(10_000, { glob: 4, grep: 2 });
  await firstResult("from the pool", 25, hood);
  await firstResult("with an empty pool", 1.5, coldHood);
  await transfers();
  await memory();
  await searches(100);
  console.log(misses > 0 ? `\nTargets missed: ${misses}` : "\nEvery target was met.");
} finally {
  await Promise.allSettled([theirs.destroy(), ours.sandboxFor({}).then((box) => box.destroy())]);
  await Promise.all([hood.close(), coldHood.close()]);
  rmSync(dataDir, { recursive: true });
}
