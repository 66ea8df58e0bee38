import { strict as assert } from "node:assert";
import { spawn } from "node:child_process";
import { createHash, randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { serve } from "../../examples/demo/serve.js";
import { firstResult, searches, smallCalls, transfers } from "./calls.js";
import { fumehood, percentile, report, row, scratch, show, table, theirs, timed, wanted } from "./harness.js";

const { Fumehood, SandboxBackend } = fumehood;

/** A new gateway, and a client of one tenant. */
export async function start(config = {}, options = {}) {
  const served = await serve(`${scratch}/${randomUUID()}`, config, options);
  const { url } = served;
  await using admin = await Fumehood.connect({ url, token: served.token });
  const [{ token }, neighbour] = await Promise.all(["a", "b"].map((tenant) => admin.tokens.create({ tenant })));
  const hood = await Fumehood.connect({ url, token });
  const status = () => readFileSync(`/proc/${served.child.pid}/status`, "utf8");
  return {
    ...{ url, token, hood, neighbourToken: neighbour.token },
    /** The most that it has ever had resident. */
    peakMb: () => Math.round((Number(/VmHWM:\s*(\d+)/.exec(status())[1]) * 1024) / 1e6),
    async [Symbol.asyncDispose]() {
      await Promise.all((await hood.list()).map(async ({ id }) => (await hood.find(id)).destroy()));
      await hood.close();
      await served.stop();
    },
  };
}

async function calls() {
  table("Through the gateway");
  await using gateway = await start();
  const ours = new SandboxBackend(gateway.hood, { name: "bench" });
  await ours.execute("sleep 1");
  await smallCalls(ours, { execute: 10, read: 20, write: 20 });
  await row(ours, "`execute` over REST", undefined, { batches: 10, each: 20 }, async (side) => {
    const command = `echo ${randomUUID()}`;
    const headers = { authorization: `Bearer ${gateway.token}`, "idempotency-key": command };
    const post = { method: "POST", headers, body: JSON.stringify({ command }) };
    const { ms, result } = await timed(async () =>
      side === theirs ? side.execute(command) : (await fetch(`${gateway.url}/v1/sandboxes/bench/exec`, post)).json(),
    );
    assert.equal(result.output ?? result.stdout, `${command.slice(5)}\n`);
    return ms;
  });
  await searches(ours, 10_000);
  await firstResult(gateway.hood, "from the pool");
  await transfers(ours);
}

async function manyLive(name) {
  await using gateway = await start({ maxContainers: 140 });
  const boxes = await Promise.all(Array.from({ length: 100 }, () => gateway.hood.sandbox()));
  for (let round = 0; round < 20; round++) {
    await Promise.all(boxes.map(async (box) => assert.equal((await box.exec(`echo ${box.id}`)).stdout, `${box.id}\n`)));
  }
  assert.equal((await gateway.hood.list()).filter(({ containerId }) => containerId).length, 100);
  report(name, [`${gateway.peakMb()} MB`, "under 250 MB"], gateway.peakMb() < 250);
}

async function manyTasks(name) {
  await using gateway = await start({ maxContainers: 20, quota: { containers: 20 } });
  const startedAt = performance.now();
  const results = await Promise.allSettled(
    Array.from({ length: 500 }, async (_, task) => {
      await using box = await gateway.hood.sandbox();
      await box.files.write("a.py", `print(${task} * 2)`);
      assert.equal((await box.exec("python a.py")).stdout, `${task * 2}\n`);
    }),
  );
  const errors = results.filter(({ reason }) => reason).length;
  report(name, [`${errors} errors, in ${show((performance.now() - startedAt) / 1000)} s`, "no error"], errors === 0);
}

async function hugeFile(name) {
  await using gateway = await start();
  const box = await gateway.hood.sandbox();
  async function roundTrip(mebibytes) {
    const [sent, got, block] = [createHash("sha1"), createHash("sha1"), randomBytes(2 ** 21)];
    async function* pieces() {
      for (let index = 0; index < mebibytes; index++) {
        const piece = block.subarray(index, index + 2 ** 20);
        sent.update(piece);
        yield piece;
      }
    }
    const startedAt = performance.now();
    await box.files.write("huge", pieces());
    for await (const piece of box.files.readStream("huge")) got.update(piece);
    assert.equal(got.digest("hex"), sent.digest("hex"));
    return { mb: gateway.peakMb(), seconds: (performance.now() - startedAt) / 1000 };
  }
  const [small, huge] = [await roundTrip(256), await roundTrip(2048)];
  const figure = `${huge.mb} MB, against ${small.mb} MB for 256 MiB; ${show(huge.seconds)} s`;
  report(name, [figure, "flat"], huge.mb < 1.25 * small.mb);
}

/** The neighbour is another process, which takes all the output of `yes` as fast as it can. */
async function flood(name) {
  await using gateway = await start();
  const box = await gateway.hood.sandbox();
  const source = `import { Fumehood } from "fumehood/client";
    const hood = await Fumehood.connect(${JSON.stringify({ url: gateway.url, token: gateway.neighbourToken })});
    const [box, stop] = [await hood.sandbox(), new AbortController()];
    process.stdin.on("end", () => stop.abort()).resume();
    let bytes = 0;
    const onOutput = (_text, _stream, piece) => { if (bytes === 0) console.log("flooding"); bytes += piece.length; };
    await box.exec("yes", { signal: stop.signal, onOutput });
    console.log(bytes);
    await hood.close();`;
  const times = { quiet: [], flooded: [] };
  async function measure(into) {
    for (let call = 0; call < 300; call++) {
      into.push((await timed(() => box.exec("true"))).ms);
      await sleep(5);
    }
  }
  await measure([]);
  for (let round = 0; round < 3; round++) {
    await sleep(1500);
    await measure(times.quiet);
    const neighbour = spawn(process.execPath, ["--input-type=module", "-e", source]);
    await once(neighbour.stdout, "data");
    await sleep(1500);
    await measure(times.flooded);
    neighbour.stdin.end();
    assert.ok(Number((await once(neighbour.stdout, "data"))[0]) > 50e6);
    await once(neighbour, "close");
  }
  const [quiet, flooded] = [percentile(times.quiet, 0.95), percentile(times.flooded, 0.95)];
  const figure = `${(flooded / quiet).toFixed(1)}x: ${show(quiet)} ms to ${show(flooded)} ms`;
  report(name, [figure, "3x or less"], flooded <= 3 * quiet);
}

export async function gateway() {
  await calls();
  table("The gateway under load", ["measured", "target"]);
  for (const [name, measure] of [
    ["peak memory with 100 live sandboxes", manyLive],
    ["500 tasks at once under a cap of 20", manyTasks],
    ["peak memory for a 2 GiB file in and out", hugeFile],
    ["p95 of `execute` beside a neighbour's output flood", flood],
  ]) {
    if (wanted(name)) await measure(name);
  }
}
