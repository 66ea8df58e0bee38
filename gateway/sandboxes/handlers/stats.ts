import type { Output } from "../../protocol/operations.js";
import type { LiveSandbox } from "../live-sandbox.js";
import type { Handlers } from "./call.js";

/** One box that is overloaded or silent must not hold up the list. */
const PATIENCE_MS = 1500;

/** Not through `sandbox.use`, which would start a container and put off its idle release. */
async function statsOf({ row, container, callers }: LiveSandbox): Promise<Output<"stats.sandboxes">["sandboxes"][0]> {
  if (!container?.ready) return { id: row.id, state: "starting", resources: null };
  const resources = await container
    .call("resources", {}, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .catch(() => null);
  return { id: row.id, state: callers > 0 || resources?.runningJobs ? "busy" : "idle", resources };
}

export const statsHandlers: Handlers<"stats.sandboxes"> = {
  async "stats.sandboxes"({ id }, { registry, principal: { tenant, owner } }) {
    const own = registry.live
      .values()
      .filter(({ row }) => row.tenant === tenant && row.owner === owner && row.id === (id ?? row.id))
      .filter(({ container, callers }) => container || callers > 0);
    return { sandboxes: await Promise.all(own.map(statsOf)) };
  },
};
