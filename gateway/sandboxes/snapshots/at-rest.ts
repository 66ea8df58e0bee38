import type { SandboxRow } from "../../storage/sandbox-table.js";
import { NOBODY } from "../principal.js";
import type { Services } from "../services.js";
import type { History } from "./history.js";

/** Others may be waiting for the container's slot. */
const DEADLINE_MS = 60_000;

/** Saves an idle sandbox's files, and returns the snapshot's id. Its container goes whether or not this works. */
export async function snapshotAtRest(
  row: SandboxRow,
  historyUntil: (signal: AbortSignal) => History,
  interrupted: AbortSignal,
  { snapshots, observer }: Services,
): Promise<string | undefined> {
  if (row.tenant === NOBODY.tenant || row.restoring) return undefined;
  const history = historyUntil(AbortSignal.any([interrupted, AbortSignal.timeout(DEADLINE_MS)]));
  try {
    const { snapshot } = await history.take({ cause: "idle" });
    await snapshots.table.trim(row.id, "idle", 1);
    return snapshot.id;
  } catch (error) {
    if (!interrupted.aborted) observer.backgroundFailure(error);
  }
}
