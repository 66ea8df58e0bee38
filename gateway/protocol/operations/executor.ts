import * as z from "zod";
import * as s from "../schemas.js";
import { ROOTS } from "../tree/roots.js";
import { boxOperations } from "./box.js";
import { command, processId, processOperations, spawn } from "./commands.js";
import { nothing, type Operation } from "./operation.js";
import { resources } from "./stats.js";

const job = z.strictObject({ id: z.string() });
/** Finished jobs whose results the gateway has, and which the executor may forget. */
const acknowledge = z.array(z.string());

/** The executor's whole table. Only the gateway calls the entries added here. */
export const executorOperations = {
  ...boxOperations,
  ...processOperations,
  "job.start": {
    summary: "Start a command, or join it if the id is known, and follow it to its result.",
    input: command.extend({ ...job.shape, timeoutMs: z.number(), stdin: z.boolean(), live: z.boolean(), acknowledge }),
    output: s.execResult,
  },
  "job.follow": {
    summary: "Send a job's live output from `offset`, take its stdin from `inputOffset`, and then give its result.",
    input: job.extend({ offset: s.count.optional(), inputOffset: s.count.optional() }),
    output: s.execResult,
  },
  "job.signal": { summary: "Cancel a job, killing all that it started.", input: job, output: nothing },
  "job.spawn": {
    summary: "Start a job whose output goes to a log.",
    input: spawn.extend(processId.shape),
    output: nothing,
  },
  "snapshot.scan": {
    summary: "Send the entries that changed since the scan that gave this token, or else all of them.",
    input: z.strictObject({ since: z.string().nullable() }),
    output: z.object({ token: s.text(100), whole: z.boolean() }),
  },
  "snapshot.read": boxOperations["tree.contents"],
  "snapshot.apply": {
    ...boxOperations["tree.apply"],
    input: s.treeChanges.extend({ root: z.enum(ROOTS), growthBytes: z.number() }),
  },
  "network.trust": {
    summary: "Have programs trust these CAs, beside the image's own.",
    input: z.strictObject({ certificates: z.array(z.string()) }),
    output: nothing,
  },
  ping: { summary: "Keep the executor alive.", input: z.strictObject({ acknowledge }), output: nothing },
  resources: { summary: "Say what the box is using.", input: nothing, output: resources },
  status: {
    summary: "Say what stopping the container would cost.",
    input: nothing,
    output: z.object({
      runningJobs: s.count,
      finishedJobs: s.list(z.string().regex(/^[\w-]{1,100}$/), 1000),
      hasProcessesOrTmpFiles: z.boolean(),
    }),
  },
} as const satisfies Record<string, Operation>;

/** What the gateway tells an executor when it starts it. */
export interface ExecutorSettings {
  sandboxId: string;
  workdir: string;
  limits: s.Limits;
  minFreeDiskMb: number;
  /** The executor exits after this long without a word from a gateway. It waits as long for a caller to come back. */
  orphanTimeoutMs: number;
}
