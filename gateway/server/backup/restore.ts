import { randomUUID } from "node:crypto";
import { createWriteStream, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Config } from "../../config.js";
import { openEngine } from "../../engine/open.js";
import { volumesOf } from "../../sandboxes/launch.js";
import { lostNotice } from "../../sandboxes/notices.js";
import { recordLoss } from "../../sandboxes/unclaimed.js";
import { AuditTable } from "../../storage/audit-table.js";
import type { Database } from "../../storage/database.js";
import { openPackStore } from "../../storage/pack-store.js";
import { ProcessTable } from "../../storage/process-table.js";
import { type SandboxRow, SandboxTable } from "../../storage/sandbox-table.js";
import { lockData } from "../data-lock.js";
import { type Member, notABackup, readArchive } from "./archive.js";
import { installFrom, refuseUnlessEmpty, withFile } from "./database.js";
import { packIdOf } from "./packs.js";
import { DATABASE, memberOf, type Progress, volumeSpec } from "./volumes.js";

/** Fills an empty database, and the engine, from a backup: all of it or nothing. Returns the number of sandboxes. */
export async function restore(config: Config, input: Readable, progress: Progress): Promise<number> {
  const unlock = await lockData(config);
  const staged = join(config.dataDir, "restoring.db");
  const unstage = (): void => {
    for (const suffix of ["", "-wal", "-shm"]) rmSync(staged + suffix, { force: true });
  };
  const members = readArchive(input, progress.signal);
  try {
    await refuseUnlessEmpty(config);
    mkdirSync(config.dataDir, { recursive: true, mode: 0o700 });
    unstage();
    const first = await members.next();
    if (first.value?.name !== DATABASE) throw notABackup("it has no database");
    await pipeline(first.value.content, createWriteStream(staged, { mode: 0o600, flush: true }));
    return await restoreSandboxes(config, staged, members, progress);
  } finally {
    await members.return(undefined);
    unstage();
    unlock();
  }
}

async function restoreSandboxes(
  config: Config,
  staged: string,
  members: AsyncIterable<Member>,
  { onSandbox }: Progress,
): Promise<number> {
  // A new instance with new volumes, so that it can share an engine with the one that it was copied from.
  const instanceId = randomUUID();
  const engine = await openEngine(config, instanceId);
  const rows = await withFile(staged, (database) => becomeInstance(database, instanceId));
  const awaited = new Map(rows.filter((row) => row.volumesExist).map((row) => [memberOf(row), row]));
  const [store, packs] = [await openPackStore(config, instanceId), [] as string[]];
  const made: SandboxRow[] = [];
  try {
    for await (const { name, content } of members) {
      const pack = packIdOf(name);
      if (pack) {
        packs.push(pack);
        await store.write(pack, content);
        continue;
      }
      const row = awaited.get(name);
      if (!row) throw notABackup("it has files for a sandbox that its database lacks");
      onSandbox(rows.length - awaited.size, rows.length);
      awaited.delete(name);
      made.push(row);
      await importFiles(content, (archive) =>
        engine.importVolumes({ ...volumeSpec(row, config, engine.defaultImage), newVolumes: true }, archive),
      );
    }
    if (awaited.size > 0) throw notABackup(`it lacks the files of ${awaited.size} sandboxes`);
    await installFrom(staged, config);
    return rows.length;
  } catch (error) {
    await Promise.allSettled(packs.map((id) => store.remove(id)));
    await Promise.allSettled(
      made.flatMap((row) => [row.workspaceVolume, row.homeVolume]).map((id) => engine.removeVolume(id)),
    );
    throw error;
  } finally {
    engine.close();
  }
}

/** A sandbox whose files were lost before the backup gets no volumes, and so goes on saying that they are lost. */
async function importFiles(
  content: AsyncIterable<Buffer>,
  put: (archive: AsyncIterable<Buffer>) => Promise<void>,
): Promise<void> {
  const parts = content[Symbol.asyncIterator]();
  let next = parts.next();
  async function* archive(): AsyncGenerator<Buffer> {
    for (; !(await next).done; next = parts.next()) yield (await next).value;
  }
  // A damaged backup explains more than tar's complaint about it does.
  if ((await next).value.length > 0) await put(archive()).finally(() => next);
  // tar may stop reading before the padding at the end.
  for await (const _ of archive());
}

/** No container, process or pool comes back. */
async function becomeInstance(database: Database, instanceId: string): Promise<SandboxRow[]> {
  const table = new SandboxTable(database);
  const records = { processes: new ProcessTable(database), audit: new AuditTable(database) };
  await database.query("UPDATE instance SET id = ?", [instanceId]);
  for (const table of ["backups", "gateways", "places"]) await database.query(`DELETE FROM ${table}`);
  await database.query("DELETE FROM sandboxes WHERE tenant = ''");
  for (const row of await table.list({})) {
    const notice = row.containerSpec ? lostNotice("the gateway was restored from a backup") : row.notice;
    const volumes = volumesOf(`${row.id}-${instanceId.slice(0, 8)}`);
    await table.update(row, { ...volumes, containerId: null, containerSpec: null, restingAt: null, notice });
    await recordLoss(row.id, records);
  }
  return table.list({});
}
