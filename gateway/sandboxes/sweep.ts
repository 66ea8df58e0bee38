import { destroyUnasked } from "./audit.js";
import { ABANDONED_AFTER_MS, isAbandoned } from "./leases.js";
import { isTransient } from "./principal.js";
import type { Registry } from "./registry.js";

/** Deals with all that dead processes of this instance left behind, and with sandboxes past their retention. */
export async function sweep(registry: Registry): Promise<void> {
  const { engine, table, leases, settings, audit } = registry.services;
  // Containers first: a row is written before its container is made, so each of these has its row in what follows.
  const containers = await engine.list();
  const expiredBefore = settings.retentionMs === undefined ? 0 : Date.now() - settings.retentionMs;
  const rows = new Map((await table.unsettled(expiredBefore)).map((row) => [row.id, row]));

  const strays = containers.filter(({ id, sandboxId }) => {
    const row = rows.get(sandboxId);
    return !row || (row.containerId !== id && !leases.isAnothers(row) && !leases.holds(row.id));
  });
  const unheld = [...rows.values()].filter((row) => !leases.isAnothers(row) && !leases.holds(row.id));

  // Each may fail, if another process got there first or the engine falters. The next sweep tries again.
  await Promise.allSettled(
    strays.map(async ({ id, sandboxId, everStarted, volumes }) => {
      await engine.remove(id);
      // The engine finished creating it only after its row had gone. Volumes that were ever used are never swept.
      if (everStarted || (await table.get(sandboxId))) return;
      for (const volume of volumes) await engine.removeVolume(volume);
    }),
  );
  await Promise.allSettled(
    unheld.map(async (row) => {
      const keptSince = row.session ? Math.max(expiredBefore, Date.now() - ABANDONED_AFTER_MS) : expiredBefore;
      if (isTransient(row)) {
        if (isAbandoned(row) || registry.services.peers) await registry.track(row).destroy();
      } else if (row.leaseExpiresAt < keptSince && !row.containerId) {
        await destroyUnasked(registry.track(row), "sandbox.expire", null, audit);
      } else if (row.containerId || row.leaseHolder) await registry.track(row).recover();
    }),
  );
}
