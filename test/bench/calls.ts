// The rows that run alike embedded and through a gateway.
import { strict as assert } from "node:assert";
import { randomBytes, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { fumehood, row, startBaseline, text, timed, unique } from "./harness.js";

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

export async function smallCalls(ours, targets) {
  const many = { batches: 10, each: 20 };
  await row(ours, "`execute` of a trivial command", targets.execute, many, async (backend) => {
    const word = randomUUID();
    const { ms, result } = await timed(() => backend.execute(`echo ${word}`));
    assert.deepEqual([result.output, result.exitCode], [`${word}\n`, 0]);
    return ms;
  });
  await row(ours, "read", targets.read, many, async (backend) => {
    const [path, content] = [unique("a.py"), text(50)];
    await backend.write(path, content);
    const { ms, result } = await timed(() => backend.read(path));
    assert.ok(result.content.includes(content.slice(-49)));
    return ms;
  });
  await row(ours, "ls", targets.read, many, async (backend) => {
    const folder = unique("src");
    await backend.uploadFiles(
      Array.from({ length: 20 }, (_, index) => [`${folder}/${index}.py`, Buffer.from(text(5))]),
    );
    const { ms, result } = await timed(() => backend.ls(folder));
    assert.equal(result.files.length, 20);
    return ms;
  });
  await row(ours, "write", targets.write, many, async (backend) => {
    const [path, content] = [unique("a.py"), text(50)];
    const { ms } = await timed(() => backend.write(path, content));
    assert.equal((await backend.readRaw(path)).data.content, content);
    return ms;
  });
  await row(ours, "edit", targets.write, { batches: 10, each: 10 }, async (backend) => {
    const [path, content] = [unique("a.py"), text(50)];
    await backend.write(path, content);
    const { ms, result } = await timed(() => backend.edit(path, content.slice(490, 538), "changed"));
    assert.equal(result.occurrences, 1);
    return ms;
  });
}

export async function searches(ours, count, targets) {
  const files = `${count.toLocaleString("en")} files`;
  await row(ours, `glob, in ${files}`, targets?.glob, { batches: 5 }, (backend) =>
    inTree(backend, count, async (root) => {
      const { ms, result } = await timed(() => backend.glob("**/*.py", root));
      assert.equal(result.files.length, count / 4);
      return ms;
    }),
  );
  await row(ours, `grep, in ${files}`, targets?.grep, { batches: 5 }, (backend) =>
    inTree(backend, count, async (root, needle) => {
      const { ms, result } = await timed(() => backend.grep(needle, root));
      assert.equal(result.matches.length, count / 100);
      return ms;
    }),
  );
}

export async function transfers(ours, targets) {
  await row(ours, "upload 10,000 files", targets?.many, { batches: 5 }, async (backend) => {
    const root = unique("tree");
    const files = sourceTree(root, 10_000);
    await backend.execute("sync");
    const { ms } = await timed(() => backend.uploadFiles(files));
    assert.equal((await backend.execute(`find ${root} -type f | wc -l; rm -rf ${root}`)).output, "10000\n");
    return ms;
  });
  for (const direction of ["in", "out"]) {
    await row(ours, `64 MiB ${direction}`, targets?.large, { batches: 7 }, async (backend) => {
      const [path, content] = [unique("big.bin"), randomBytes(64 * 1024 * 1024)];
      const upload = await timed(() => backend.uploadFiles([[path, content]]));
      const download = await timed(() => backend.downloadFiles([path]));
      assert.ok(content.equals(download.result[0].content));
      await backend.execute(`rm ${path}`);
      return (direction === "in" ? upload : download).ms;
    });
  }
}

export async function firstResult(source, name, target) {
  await row(source, `new sandbox to first result, ${name}`, target, { batches: 15 }, async (side) => {
    // Lets the pool refill, and the engine finish removing the last round's container.
    await sleep(1000);
    const { ms, result } = await timed(async () => {
      const backend =
        side === source ? new fumehood.SandboxBackend(source, { name: randomUUID() }) : await startBaseline();
      return { backend, ...(await backend.execute("echo ready")) };
    });
    assert.equal(result.output, "ready\n");
    await (side === source ? await result.backend.sandboxFor({}) : result.backend).destroy();
    return ms;
  });
}
