import { BOUNDS } from "../../protocol/bounds.js";
import { FumehoodError } from "../../protocol/errors.js";
import type { SnapshotInfo, snapshotOperations } from "../../protocol/operations/snapshots.js";
import type { Skipped } from "../../protocol/schemas.js";
import type { SnapshotRow } from "../../storage/snapshot-table.js";
import { shownPath } from "../snapshots/box-tree.js";
import { diff, type Side } from "../snapshots/diff.js";
import { type Occasion, snapshotOf } from "../snapshots/history.js";
import { Template } from "../snapshots/templates.js";
import type { Handlers, SandboxCall } from "./call.js";
import { describe } from "./sandboxes.js";

/** Of those that Fumehood takes by itself, only the newest stay. */
const KEPT = { step: 1000, restore: 20 };
const MAX_SKIPPED = 100;

function infoOf({ id, label, cause, createdAt, files, bytes }: SnapshotRow): SnapshotInfo {
  return { id, label, cause, createdAt, files, bytes };
}

/** A second try does no harm, so it runs again if the first was cut off. */
function recorded<T>({ record }: SandboxCall, work: () => Promise<T>): Promise<T> {
  return record((attempt) => attempt.begin().then(work));
}

/** A sandbox that has had no container since its last snapshot needs none for this one. */
async function take(occasion: Occasion, { sandbox, registry, signal }: SandboxCall): Promise<SnapshotRow> {
  const { table, snapshots } = registry.services;
  const row = await table.get(sandbox.row.id);
  if (row?.restingAt && !row.containerId) {
    const copy = await snapshots.table.copy(row.restingAt, { ...snapshotOf(row, occasion), state: "whole" });
    if (copy) return copy;
  }
  const scan = async (): Promise<SnapshotRow> =>
    (await sandbox.withHistory(signal, (history) => history.take(occasion))).snapshot;
  return scan().catch((error) => (FumehoodError.isInstance(error, "sandbox_lost") ? scan() : Promise.reject(error)));
}

async function restore(
  find: () => Promise<SnapshotRow>,
  keepPresent: boolean,
  { sandbox, registry, signal }: SandboxCall,
): Promise<{ present: SnapshotInfo | null; skipped: Skipped[] }> {
  // Before a container is started for it, and again when nothing can remove it.
  await find();
  return sandbox.withHistory(signal, async (history) => {
    const { present, skipped } = await history.restore(await find(), keepPresent);
    await registry.services.snapshots.table.trim(sandbox.row.id, "restore", KEPT.restore);
    return { present: present ? infoOf(present) : null, skipped: skipped.slice(0, MAX_SKIPPED) };
  });
}

export const snapshotHandlers: Handlers<keyof typeof snapshotOperations> = {
  "snapshot.create": ({ label }, call) =>
    recorded(call, async () => {
      const { snapshots } = call.registry.services;
      if ((await snapshots.table.count(call.sandbox.row.id, "manual")) >= BOUNDS.snapshots) {
        const reason = `A sandbox is limited to ${BOUNDS.snapshots} snapshots.`;
        throw new FumehoodError("quota_exceeded", reason, { hint: "Remove some." });
      }
      const snapshot = await take({ cause: "manual", label }, call);
      const tree = await snapshots.treeOf(snapshot);
      const entries = await tree.entries(tree.chunks.filter(({ skipped }) => skipped > 0).slice(0, MAX_SKIPPED));
      const gaps = entries.filter((entry) => entry.type === "skipped").slice(0, MAX_SKIPPED);
      return { ...infoOf(snapshot), skipped: gaps.map(({ path, reason }) => ({ path: shownPath(path), reason })) };
    }),

  "snapshot.list": async (_, { sandbox, registry }) => ({
    snapshots: (await registry.services.snapshots.table.list(sandbox.row.id)).map(infoOf),
  }),

  "snapshot.restore": ({ id, keepPresent }, call) =>
    recorded(call, () =>
      restore(() => call.registry.services.snapshots.find(call.sandbox.row.id, id), keepPresent, call),
    ),

  async "snapshot.diff"({ from, to }, { sandbox, registry, signal }) {
    const { snapshots } = registry.services;
    const sideOf = async (reference?: string): Promise<Side> => {
      const { id } = sandbox.row;
      const row = await (reference ? snapshots.find(id, reference) : snapshots.table.lastChosen(id));
      if (!row) throw new FumehoodError("snapshot_not_found", "The sandbox has no snapshot to compare with.");
      return { tree: await snapshots.treeOf(row), read: (files) => snapshots.blobsOf(row).read(files) };
    };
    const before = await sideOf(from);
    if (to) return diff(before, await sideOf(to));
    return sandbox.withHistory(signal, async (history) => diff(before, await history.presentSide()));
  },

  "snapshot.remove": ({ id }, call) =>
    recorded(call, async () => {
      const { sandbox, registry } = call;
      const { snapshots } = registry.services;
      await sandbox.holding(async () => {
        const row = await snapshots.find(sandbox.row.id, id);
        if (row.id !== sandbox.row.restoring?.id) return snapshots.table.remove(row.id);
        throw new FumehoodError("invalid_input", "The sandbox's files are still to be restored from that snapshot.", {
          hint: "Run a command in it first.",
        });
      });
      await snapshots.collector
        .collect(sandbox.row.tenant)
        .catch((error) => registry.services.observer.backgroundFailure(error));
      return {};
    }),

  "sandbox.fork": ({ name, withSteps }, call) =>
    recorded(call, async () => {
      const { sandbox, registry, principal } = call;
      const { services } = registry;
      const { table } = services.snapshots;
      const taken = await take({ cause: "fork" }, call);
      const template = (): Promise<Template> => Template.of(taken.id, principal, principal, services);
      const fork = await registry
        .open(principal, { name }, () => {}, { template, mustBeNew: true })
        .finally(() => table.remove(taken.id));
      if ((await services.table.get(sandbox.row.id))?.prepared) await fork.change({ prepared: 1 });
      for (const step of withSteps ? await table.steps(sandbox.row.id) : []) {
        const { state, createdAt } = step;
        await table.copy(step.id, { ...snapshotOf(fork.row, step), state, createdAt, matchedAt: createdAt });
      }
      return describe(fork, registry);
    }),

  async "checkpoint.save"({ checkpoint, keptFrom }, call) {
    const { sandbox, registry } = call;
    const { table } = registry.services.snapshots;
    const step = { cause: "step", checkpoint } as const;
    await take(step, call).catch(async (error) => {
      if (!call.signal?.aborted) registry.services.observer.backgroundFailure(error);
      // Otherwise a rewind to here would quietly get the files of the step before.
      await table.insert({
        ...snapshotOf(sandbox.row, step),
        state: "failed",
        label: FumehoodError.from(error).reason,
      });
      throw error;
    });
    await sandbox.holding(async () => {
      if (sandbox.row.restoring) return;
      if (keptFrom) await table.expireSteps(sandbox.row.id, keptFrom);
      await table.trim(sandbox.row.id, "step", KEPT.step);
    });
    return {};
  },

  async "checkpoint.rewind"({ checkpoint }, call) {
    const find = async (): Promise<SnapshotRow> => {
      const steps = await call.registry.services.snapshots.table.steps(call.sandbox.row.id);
      const step = steps.findLast((row) => (row.checkpoint as string) <= checkpoint);
      if (step?.state === "whole") return step;
      const why = step ? `could not be saved. ${step.label}` : "are no longer kept.";
      throw new FumehoodError("snapshot_not_found", `The files of that checkpoint ${why}`, {
        hint: "Nothing was changed. Choose another checkpoint.",
      });
    };
    await restore(find, true, call);
    return {};
  },
};
