import * as z from "zod";
import * as s from "../schemas.js";
import { nothing, type Operation } from "./operation.js";

/** What a box says of itself. A figure is null where its runtime keeps none. */
export const resources = z.object({
  runningJobs: s.count,
  /** Without the file cache that the kernel can take back. */
  memoryBytes: s.count.nullable(),
  /** The cores in use, on average since it was last asked. */
  cpus: z.number().nonnegative().nullable(),
  /** Threads count too. */
  processes: s.count.nullable(),
  /** Null until the first count has ended. */
  diskBytes: s.count.nullable(),
});
export type Resources = z.output<typeof resources>;

const ms = z.number().nullable();
const latency = z.object({ count: s.count, p50Ms: ms, p95Ms: ms });
export type Latency = z.output<typeof latency>;

const period = z.object({
  startedAt: z.number(),
  /** These three are the most that were seen in the period. */
  containers: s.count,
  pooled: s.count,
  queued: s.count,
  commands: latency,
  fileCalls: latency,
  /** Calls of any kind that failed through no fault of their caller. */
  faults: s.count,
});
export type Period = z.output<typeof period>;

/** Neither starts a container, nor counts as use of a sandbox. */
export const statsOperations = {
  "stats.sandboxes": {
    summary: "Say what those of the caller's sandboxes that have a container, or wait for one, are using.",
    input: z.strictObject({ id: s.label.optional() }),
    output: z.object({
      sandboxes: z.array(
        z.object({
          id: z.string(),
          state: z.enum(["starting", "busy", "idle"]),
          /** Null until it has started, and if it is slow to answer. */
          resources: resources.nullable(),
        }),
      ),
    }),
    global: true,
  },
  "stats.gateway": {
    summary: "Give the last hour of the pool, the queue and the latency of calls, oldest first.",
    input: nothing,
    output: z.object({ periodMs: s.count, maxContainers: s.count, periods: z.array(period) }),
    global: true,
    admin: true,
  },
} as const satisfies Record<string, Operation>;
