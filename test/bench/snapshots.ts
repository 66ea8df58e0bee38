// After a change to one file: against `docker commit`, a tar of the workspace, and the floor, a bare stat of each path.
import { strict as assert } from "node:assert";
import { join } from "node:path";
import { client, fumehood, image, median, report, scratch, show, table, wanted } from "./harness.js";

const FILL = (files) => `python -c "
import os
for n in range(${files}):
    folder = f'pkg{n // 2000}/module{n // 20 % 100}'
    os.makedirs(folder, exist_ok=True)
    open(f'{folder}/file{n}.py', 'wb').write(os.urandom(200_000_000 // ${files}))"`;
const CHANGE = "head -c 2000 /dev/urandom > pkg0/module7/file150.py";
const NODE = "/.fumehood/lib/executor --library-path /.fumehood/lib /.fumehood/lib/runtime";
/** In the executor's own Node, and timed once it is warm. */
const STAT_WALK = `${NODE} -e '
const walk = (folder) => { for (const name of fs.readdirSync(folder)) if (fs.lstatSync(folder + "/" + name).isDirectory()) walk(folder + "/" + name); };
walk("/workspace"); walk("/workspace"); const start = performance.now(); walk("/workspace"); console.log(String(performance.now() - start))'`;

async function ms(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** `docker commit` leaves volumes out, so this container has the tree in its own layer. */
async function commitMs() {
  const script = `${FILL(10_000)} && ${CHANGE}`;
  const container = await client.api.createContainer({
    Image: image,
    Cmd: ["bash", "-c", script],
    NetworkDisabled: true,
  });
  await container.start();
  assert.equal((await container.wait()).StatusCode, 0);
  const times = [];
  for (let round = 0; round < 3; round++) {
    const start = performance.now();
    const made = await container.commit({ comment: String(round) });
    times.push(performance.now() - start);
    await client.api.getImage(made.Id).remove();
  }
  await container.remove();
  return median(times);
}

async function measure(hood, files) {
  await using box = await hood.sandbox({ limits: { memoryMb: 1024 } });
  const run = async (command) => {
    const result = await box.exec(command, { timeoutMs: 600_000 });
    assert.equal(result.exitCode, 0, result.stderr);
    return result;
  };
  await run(`${FILL(files)}; sync -f .`);
  const first = await ms(() => box.snapshot());
  const samples = { snapshot: [], restore: [], walk: [], tar: [], growth: [] };
  const stored = async () => (await hood.home.database.query("SELECT SUM(bytes) AS bytes FROM packs"))[0].bytes;
  for (let round = 0; round < 11; round++) {
    await run(CHANGE);
    const [before, expected] = [await stored(), (await run("sha1sum pkg0/module7/*")).stdout];
    samples.snapshot.push(await ms(() => box.snapshot("last")));
    samples.growth.push((await stored()) - before);
    await run(CHANGE);
    samples.restore.push(await ms(() => box.restore("last")));
    assert.equal((await run("sha1sum pkg0/module7/*")).stdout, expected);
    samples.walk.push(Number((await run(STAT_WALK)).stdout));
    if (round < 3) samples.tar.push((await run("tar -c . | cat > /dev/null")).durationMs);
  }
  const fork = await ms(async () => {
    await using copy = await box.fork();
    await copy.exec("true");
  });
  return { first, fork, ...Object.fromEntries(Object.entries(samples).map(([name, all]) => [name, median(all)])) };
}

export async function snapshots() {
  table("Snapshots, 200 MB", ["Fumehood, ms", "`docker commit`", "tar", "stat walk", "100,000 files, ms", "cost"]);
  if (!wanted("")) return;
  await using hood = await fumehood.Fumehood.open({ dataDir: join(scratch, "snapshots"), pool: { size: 0 } });
  const [small, large, commit] = [await measure(hood, 10_000), await measure(hood, 100_000), await commitMs()];
  for (const what of ["snapshot", "restore"]) {
    const [ours, cost] = [small[what], large[what] / small[what]];
    const against = [commit, small.tar, small.walk].map(
      (theirs) => `${show(theirs)} ms, ${(theirs / ours).toFixed(1)}x`,
    );
    const isFast = Math.min(commit, small.tar) >= 10 * ours || ours <= 1.25 * small.walk;
    report(
      `${what} after a change to one file`,
      [show(ours), ...against, show(large[what]), `${cost.toFixed(1)}x`],
      isFast && cost <= 12,
    );
  }
  for (const [what, name] of [
    ["first", "the first snapshot"],
    ["fork", "a fork, its first result and its end"],
  ]) {
    report(name, [show(small[what]), "", "", "", show(large[what]), `${(large[what] / small[what]).toFixed(1)}x`]);
  }
  report("stored for that change of 2 KB", [
    `${show(small.growth / 1000)} KB`,
    "",
    "",
    "",
    `${show(large.growth / 1000)} KB`,
    "",
  ]);
}
