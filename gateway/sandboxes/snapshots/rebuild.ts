import { FumehoodError } from "../../protocol/errors.js";
import { ROOTS } from "../../protocol/tree/roots.js";
import type { SandboxRow } from "../../storage/sandbox-table.js";
import { containerSpec } from "../launch.js";
import { rebuiltNotice } from "../notices.js";
import type { Services } from "../services.js";
import { folderOf } from "./box-tree.js";

/**
 * For a container that could not be made: the changes to the row by which the next one gets new volumes for those
 * that vanished, filled from the last snapshot. Any other failure, or one with no snapshot, is thrown again.
 */
export async function planRebuild(error: unknown, row: SandboxRow, services: Services): Promise<Partial<SandboxRow>> {
  const { snapshots, engine, settings } = services;
  if (!row.volumesExist || !FumehoodError.isInstance(error, "files_lost")) throw error;
  const { restoring } = row;
  const last = await (restoring ? snapshots.table.get(restoring.id) : snapshots.table.newest(row.id, "matchedAt"));
  if (!last) throw error;
  const volumes = await engine.clearLostVolumes(containerSpec(row, settings));
  const lost = ROOTS.filter((root) => volumes.includes(row[`${root}Volume`]));
  const folders = lost.map((root) => folderOf(root, row));
  const notice = rebuiltNotice(folders, last, row.restingAt !== null);
  return {
    volumesExist: 0,
    restoring: { id: last.id, roots: [...new Set([...lost, ...(restoring?.roots ?? [])])], notice },
  };
}
