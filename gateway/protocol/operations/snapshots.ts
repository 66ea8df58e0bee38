import * as z from "zod";
import * as s from "../schemas.js";
import { nothing, type Operation } from "./operation.js";

/** An id, or a label, which means the newest snapshot that has it. */
const reference = s.label;

const snapshotInfo = z.object({
  id: z.string(),
  label: z.string().nullable(),
  /** What took it: a call, the release of an idle container, an agent's step, a restore or a fork. */
  cause: z.enum(["manual", "idle", "step", "restore", "fork"]),
  createdAt: z.number(),
  /** In the whole tree. Only what is new takes up space. */
  files: s.count,
  bytes: s.count,
});
export type SnapshotInfo = z.output<typeof snapshotInfo>;

/** The first hundred. */
const skipped = z.array(s.skipped);

export const snapshotOperations = {
  "snapshot.create": {
    summary: "Save the workspace and the home folder as they are now.",
    input: z.strictObject({ label: s.label.optional() }),
    output: snapshotInfo.extend({ skipped }),
    changes: true,
    path: "/snapshots",
  },
  "snapshot.list": {
    summary: "List the sandbox's snapshots, oldest first.",
    input: nothing,
    output: z.object({ snapshots: z.array(snapshotInfo) }),
    path: "/snapshots",
  },
  "snapshot.restore": {
    summary: "Put the files back as they were in a snapshot, first saving the present as another.",
    input: z.strictObject({ id: reference, keepPresent: z.boolean().default(true) }),
    output: z.object({ present: snapshotInfo.nullable(), skipped }),
    changes: true,
    path: "/snapshots/restore",
  },
  "snapshot.diff": {
    summary: "Compare a snapshot with another, or with the present: a list of files, and a patch that git applies.",
    input: z.strictObject({ from: reference.optional(), to: reference.optional() }),
    output: z.object({ files: z.array(s.changedFile), patch: z.string(), skipped }),
    path: "/snapshots/diff",
  },
  "snapshot.remove": {
    summary: "Remove a snapshot, and free what no other needs.",
    input: z.strictObject({ id: reference }),
    output: nothing,
    changes: true,
    path: "/snapshots/remove",
  },
  "sandbox.fork": {
    summary: "Make a new sandbox with this one's files and options.",
    input: z.strictObject({ name: s.label.optional(), withSteps: z.boolean().default(false) }),
    output: s.sandboxInfo,
    changes: true,
    path: "/fork",
  },
  "checkpoint.save": {
    summary: "For an agent: take the snapshot of a checkpoint, and drop those of the ones before `keptFrom`.",
    input: z.strictObject({ checkpoint: s.text(1024), keptFrom: s.label.optional() }),
    output: nothing,
    changes: true,
    unaudited: true,
  },
  "checkpoint.rewind": {
    summary: "For an agent: restore the files of a checkpoint.",
    input: z.strictObject({ checkpoint: s.label }),
    output: nothing,
    changes: true,
  },
} as const satisfies Record<string, Operation>;
