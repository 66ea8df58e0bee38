// Every feature through every interface that has it, on a small input and on a large one.
import { strict as assert } from "node:assert";
import { randomUUID } from "node:crypto";
import { mkdirSync } from "node:fs";
import { CLI } from "../../../examples/demo/serve.js";
import { start } from "../gateway.js";
import { client, fumehood, image, median, report, scratch, show, table, wanted } from "../harness.js";
import { FEATURES } from "./features.js";
import { cli, library, mcp, python, rest, run } from "./interfaces.js";

/** An interface gets up to this many rounds, and no more once it has had this long, its set-up included. */
const [ROUNDS, ENOUGH_MS] = [15, 600];

/** Undefined if the interface does not have the feature. */
async function oneRound(feature, given, name, way) {
  const step = await feature.ready({ ...given, mark: randomUUID() });
  const { box = given.box, shows, check, made } = step;
  try {
    const take = step.without?.includes(name) ? undefined : way(step, box);
    if (!take) return undefined;
    const startedAt = performance.now();
    const answer = await take();
    const ms = answer?.ownMs ?? performance.now() - startedAt;
    if (check) assert.equal((await box.exec(check)).exitCode, 0, `${name}: ${check}`);
    else if (step.verify) assert.ok(await step.verify(), name);
    else assert.ok((Buffer.isBuffer(answer) ? answer : JSON.stringify(answer)).includes(shows), `${name}: ${shows}`);
    if (made) await (await given.hood.find(made)).destroy();
    return ms;
  } finally {
    await step.box?.destroy();
  }
}

async function features() {
  await using stack = new AsyncDisposableStack();
  const gateway = stack.use(await start({ pool: { size: 0 } }));
  const embedded = stack.use(await fumehood.Fumehood.open({ dataDir: `${scratch}/width`, pool: { size: 0 } }));
  stack.defer(() => embedded.prune({ olderThanMs: 0 }));
  const ways = {
    ...{ library, ws: library, REST: rest(gateway), CLI: cli(gateway) },
    ...{ Python: await python(gateway, stack), MCP: await mcp(gateway, stack) },
  };
  table("Width, ms", Object.keys(ways));
  for (const [title, feature] of Object.entries(FEATURES)) {
    for (const [amount, size] of Object.entries(feature.sizes)) {
      if (!wanted(`${title}, ${amount}`)) continue;
      const places = new Map();
      for (const hood of [embedded, gateway.hood]) {
        const place = { hood, size, box: await hood.sandbox("plain") };
        await place.box.exec("sync");
        places.set(hood, { ...place, box: (await feature.once?.(place)) ?? place.box });
      }
      const cells = [];
      for (const [name, way] of Object.entries(ways)) {
        const times = [];
        const place = places.get(name === "library" ? embedded : gateway.hood);
        for (const until = Date.now() + ENOUGH_MS; times.length < ROUNDS && Date.now() < until; ) {
          const ms = await oneRound(feature, place, name, way);
          if (ms === undefined) break;
          times.push(ms);
        }
        cells.push(times.length > 0 ? show(median(times)) : "");
      }
      report(`${title}, ${amount}`, cells);
    }
  }
}

async function commandLine() {
  table("The command line", ["ms", "beside", "ms", "target"]);
  const cwd = `${scratch}/empty`;
  mkdirSync(cwd);
  const env = { FUMEHOOD_URL: "", FUMEHOOD_TOKEN: "", FUMEHOOD_DATA_DIR: `${scratch}/run`, DOCKER_HOST: client.url };
  async function pair(name, ours, beside, [program, ...words], target, isMet) {
    if (!wanted(name)) return;
    const times = [[], []];
    for (let round = 0; round < 30; round++) {
      const startedAt = performance.now();
      await (round % 2 ? run(program, words, { env }) : run(process.execPath, [CLI, ...ours], { env, cwd }));
      times[round % 2].push(performance.now() - startedAt);
    }
    const [mine, other] = times.map(median);
    report(name, [show(mine), beside, show(other), target], isMet(mine, other));
  }
  await pair(
    "`fumehood --help`",
    ["--help"],
    "`node -e 0`",
    [process.execPath, "-e", "0"],
    "100 ms",
    (ms) => ms <= 100,
  );
  const docker = ["docker", "run", "--rm", "--network=none", image, "true"];
  await pair("`fumehood run -- true`", ["run", "true"], "`docker run`", docker, "under 2x", (ms, its) => ms < 2 * its);
}

export async function width() {
  await commandLine();
  await features();
}
