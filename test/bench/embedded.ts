import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { firstResult, searches, smallCalls, transfers } from "./calls.js";
import { fumehood, report, scratch, table, text, wanted } from "./harness.js";

const { Fumehood, SandboxBackend } = fumehood;
const MEMORY_TARGET_MB = 12;

/** The pages that a sandbox's processes have written, less the measuring shell's. The program files are shared. */
async function idleMemory(hood, history, use) {
  const name = `an idle sandbox's private memory, ${history}`;
  if (!wanted(name)) return;
  await using box = await hood.sandbox();
  await use(new SandboxBackend(box));
  await sleep(12_000);
  const { stdout } = await box.exec(
    `for p in /proc/[0-9]*; do [ $p = /proc/$$ ] || cat $p/smaps_rollup; done | awk '/^Private_Dirty/ { kb += $2 } END { print kb }'`,
  );
  const mb = (Number(stdout) * 1024) / 1e6;
  report(name, ["", `${mb.toFixed(1)} MB`, "", `${MEMORY_TARGET_MB} MB`], mb > 0 && mb <= MEMORY_TARGET_MB);
}

async function memory(hood) {
  await idleMemory(hood, "unused", () => {});
  await idleMemory(hood, "after 600 calls", async (backend) => {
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
  await idleMemory(hood, "after a 64 MiB upload", (backend) =>
    backend.uploadFiles([["big", randomBytes(64 * 1024 * 1024)]]),
  );
}

export async function embedded() {
  table("Embedded");
  await using hood = await Fumehood.open({ dataDir: `${scratch}/warm` });
  await using coldHood = await Fumehood.open({ dataDir: `${scratch}/cold`, pool: { size: 0 } });
  const ours = new SandboxBackend(hood, { name: "bench" });
  await using box = await ours.sandboxFor({});
  await box.exec("sleep 1");
  await smallCalls(ours, { execute: 12, read: 40, write: 25 });
  await searches(ours, 10_000, { glob: 4, grep: 2 });
  await searches(ours, 100);
  await firstResult(hood, "from the pool", 25);
  await firstResult(coldHood, "with an empty pool", 1.5);
  await transfers(ours, { many: 1.3, large: 0.8 });
  await memory(hood);
}
