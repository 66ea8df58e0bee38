// The executor's memory counts against the sandbox's limit.
import { MIB } from "../../gateway/protocol/bounds.js";

const IDLE_MS = 10_000;
/** Collecting also drops compiled code, which slows the next call, so it has to be worth it. */
const WORTHWHILE_BYTES = 1.5 * MIB;
const COLLECT_EVERY_BYTES = 8 * MIB;
const MAX_BUFFER_BYTES = 24 * MIB;

let uncollectedBytes = 0;
let collector: ((options: object) => void) | undefined;

function collect(options: object): void {
  if (!collector) process.getBuiltinModule("node:v8").setFlagsFromString("--expose-gc");
  collector ??= process.getBuiltinModule("node:vm").runInNewContext("gc");
  collector?.({ execution: "sync", ...options });
}

function footprint(): number {
  const { heapTotal, external } = process.memoryUsage();
  return heapTotal + external;
}

/** By itself, Node lets over 100 MB of the buffers that have passed through pile up. */
export function noteTraffic(bytes: number): void {
  uncollectedBytes += bytes;
  if (uncollectedBytes < COLLECT_EVERY_BYTES) return;
  uncollectedBytes = 0;
  // Those that were kept for a while, as a command's output is, outlive a quick collection.
  collect({ type: process.memoryUsage().arrayBuffers > MAX_BUFFER_BYTES ? "major" : "minor" });
}

/** Returns a function to call on activity. When that stops, the executor gives back the memory that it grew by. */
export function shrinkWhenIdle(): () => void {
  let settled = footprint();
  const timer = setTimeout(() => {
    if (footprint() - settled < WORTHWHILE_BYTES) return;
    // The second pass finishes freeing the buffers that the first found.
    for (let pass = 0; pass < 2; pass++) collect({ type: "major", flavor: "last-resort" });
    settled = footprint();
  }, IDLE_MS);
  return () => timer.refresh();
}
