import { randomUUID } from "node:crypto";
import { createReadStream, rmSync } from "node:fs";
import { join } from "node:path";
import type { Writable } from "node:stream";
import type { Config } from "../../config.js";
import { openEngine } from "../../engine/open.js";
import { FumehoodError } from "../../protocol/errors.js";
import { BlobTable } from "../../storage/blob-table.js";
import { openPackStore } from "../../storage/pack-store.js";
import { type SandboxRow, SandboxTable } from "../../storage/sandbox-table.js";
import { SecretTable } from "../../storage/secret-table.js";
import { type Member, writeArchive } from "./archive.js";
import { openExisting, saveTo, withFile } from "./database.js";
import { packMembers } from "./packs.js";
import { DATABASE, memberOf, type Progress, volumeSpec } from "./volumes.js";

/**
 * Writes the database, the snapshots and every sandbox's volumes, whether or not a gateway is running on them. Returns how many
 * sandboxes it saved, and those whose volumes had vanished.
 */
export async function backup(
  config: Config,
  output: Writable,
  { signal, onSandbox }: Progress,
): Promise<{ saved: number; lost: SandboxRow[]; hasSecrets: boolean }> {
  const { database, instanceId } = await openExisting(config);
  const copy = join(config.dataDir, `backup-${randomUUID()}.db`);
  const lost: SandboxRow[] = [];
  let saved = 0;

  async function* members(): AsyncGenerator<Member> {
    const engine = await openEngine(config, instanceId);
    await using _ = await BlobTable.holdForBackup(database);
    await saveTo(copy, config);
    const rows = await withFile(copy, (saved) => new SandboxTable(saved).list({}));
    yield { name: DATABASE, content: createReadStream(copy) };
    yield* packMembers(await withFile(copy, BlobTable.packsInUse), await openPackStore(config, instanceId));

    /** Empty if the files are gone, which a restore passes on. */
    async function* filesOf(row: SandboxRow): AsyncGenerator<Buffer> {
      const spec = volumeSpec(row, config, engine.defaultImage);
      try {
        yield* engine.exportVolumes(spec);
        saved++;
      } catch (error) {
        if (!FumehoodError.isInstance(error, "files_lost")) throw error;
        if ((await new SandboxTable(database).get(row.id))?.tenant) lost.push(row);
        // It was destroyed since the copy, and looking for its volumes made empty ones.
        else for (const { id } of spec.volumes) await engine.removeVolume(id);
      }
    }
    for (const [done, row] of rows.entries()) {
      onSandbox(done, rows.length);
      if (row.volumesExist) yield { name: memberOf(row), content: filesOf(row) };
      else saved++;
    }
    engine.close();
  }

  try {
    await writeArchive(members(), output, signal);
    return { saved, lost, hasSecrets: !(await new SecretTable(database).isEmpty()) };
  } finally {
    await database.close();
    rmSync(copy, { force: true });
  }
}
