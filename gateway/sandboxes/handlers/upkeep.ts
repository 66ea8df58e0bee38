import type { OwnedSandbox, upkeepOperations } from "../../protocol/operations/upkeep.js";
import type { SandboxRow } from "../../storage/sandbox-table.js";
import { destroyUnasked } from "../audit.js";
import { freeBytes } from "../policy.js";
import { identityOf, scopeOf } from "../principal.js";
import type { Registry } from "../registry.js";
import type { Handlers } from "./call.js";

function owned(row: SandboxRow, registry: Registry): OwnedSandbox {
  const { id, name, tenant, owner } = row;
  return { id, name, tenant, user: owner || null, lastUsedAt: registry.lastUsedAt(row) };
}

export const upkeepHandlers: Handlers<keyof typeof upkeepOperations> = {
  identity: async (_, { principal }) => identityOf(principal),

  "audit.list": async (page, { registry, principal }) => ({
    entries: await registry.services.audit.list(scopeOf(principal), page),
  }),

  async usage(_, { registry, principal }) {
    const { engine, table, database, snapshots } = registry.services;
    const [rows, sizes] = await Promise.all([table.list(scopeOf(principal)), engine.volumeSizes()]);
    const isAdmin = principal.role === "admin";
    return {
      sandboxes: rows.map((row) => ({
        ...owned(row, registry),
        bytes: (sizes.get(row.workspaceVolume) ?? 0) + (sizes.get(row.homeVolume) ?? 0),
      })),
      snapshotBytes: await snapshots.bytesOf(scopeOf(principal)),
      databaseBytes: isAdmin ? await database.sizeBytes() : null,
      freeBytes: isAdmin ? await freeBytes(registry.services) : null,
    };
  },

  async prune({ olderThanMs, dryRun }, { registry, principal }) {
    const { table, audit } = registry.services;
    const usedBefore = Date.now() - olderThanMs;
    const sandboxes: OwnedSandbox[] = [];
    for (const { id } of await table.list(scopeOf(principal))) {
      const status = await registry.live.get(id)?.container?.status();
      // It may have been used, or destroyed, while the ones before it were.
      const row = await table.get(id);
      if (!row?.tenant || status?.runningJobs || registry.lastUsedAt(row) >= usedBefore) continue;
      sandboxes.push(owned(row, registry));
      if (!dryRun) await destroyUnasked(registry.track(row), "sandbox.prune", principal.token ?? null, audit);
    }
    return { sandboxes };
  },
};
