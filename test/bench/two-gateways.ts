// Two gateways on one PostgreSQL: what it costs to call the one that does not hold the sandbox.
import { strict as assert } from "node:assert";
import { randomUUID } from "node:crypto";
import { serve } from "../../examples/demo/serve.js";
import { startPostgres, urlOf } from "../support/postgres.js";
import { BUCKET, S3_ENV, startS3 } from "../support/s3.js";
import { fumehood, median, report, scratch, show, table, wanted } from "./harness.js";

export async function twoGateways() {
  table("Two gateways", ["the holder, ms", "the other, ms", "added", "target"]);
  if (!wanted("")) return;
  await using servers = new AsyncDisposableStack();
  const postgres = servers.adopt(startPostgres(), ({ stop }) => stop());
  const { endpoint } = servers.adopt(await startS3(), ({ stop }) => stop());
  const env = {
    ...S3_ENV,
    FUMEHOOD_DATABASE_URL: urlOf(postgres.folder, "postgres"),
    FUMEHOOD_SECRETS_KEY: randomUUID(),
  };
  const config = { peerAddress: "127.0.0.1:0", snapshotStore: { bucket: BUCKET, endpoint }, pool: { size: 0 } };
  const start = async () => servers.use(await serve(`${scratch}/${randomUUID()}`, config, { env }));
  const gateways = [await start(), await start()];
  const boxes = [];
  for (const { url } of gateways) {
    const box = await servers.use(await fumehood.Fumehood.connect({ url, token: gateways[0].token })).sandbox("bench");
    await box.files.write("a", "text");
    boxes.push(box);
  }
  servers.use(boxes[1]);

  const calls = {
    read: async (box) => assert.equal(await box.files.read("a"), "text"),
    "a trivial command": async (box) => assert.equal((await box.exec("echo 1")).stdout, "1\n"),
  };
  for (const [name, call] of Object.entries(calls)) {
    const times = [[], []];
    for (let round = 0; round < 2000; round++) {
      const [side, startedAt] = [Math.floor(round / 50) % 2, performance.now()];
      await call(boxes[side]);
      times[side].push(performance.now() - startedAt);
    }
    const [direct, forwarded] = times.map(median);
    report(name, [show(direct), show(forwarded), `${show(forwarded - direct)} ms`, "1 ms"], forwarded - direct <= 1);
  }

  await gateways[0].stop("SIGKILL");
  const killedAt = performance.now();
  await calls.read(boxes[1]);
  const seconds = (performance.now() - killedAt) / 1000;
  report("from the holder's `kill -9` to the next answer", ["", "", `${seconds.toFixed(1)} s`, "15 s"], seconds <= 15);
}
