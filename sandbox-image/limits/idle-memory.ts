import { MIB } from "../../gateway/protocol/bounds.js";

const IDLE_MS = 10_000;
/** Collecting also drops compiled code, which slows the next call, so it has to be worth it. */
const WORTHWHILE_BYTES = 1.5 * MIB;

function footprint(): number {
  const { heapTotal, external } = process.memoryUsage();
  return heapTotal + external;
}

/** Returns a function to call on activity. When that stops, the executor gives back the memory that it grew by. */
export function shrinkWhenIdle(): () => void {
  let settled = footprint();
  let collect: ((options: object) => void) | undefined;
  const timer = setTimeout(async () => {
    if (footprint() - settled < WORTHWHILE_BYTES) return;
    const [v8, vm] = await Promise.all([import("node:v8"), import("node:vm")]);
    v8.setFlagsFromString("--expose-gc");
    collect ??= vm.runInNewContext("gc");
    // The second pass finishes freeing the buffers that the first found.
    for (let pass = 0; pass < 2; pass++) collect?.({ type: "major", execution: "sync", flavor: "last-resort" });
    settled = footprint();
  }, IDLE_MS);
  return () => timer.refresh();
}
