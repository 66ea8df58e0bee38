// A backup holds the database as one SQLite file, whichever kind it came from or goes to.
import { existsSync, renameSync } from "node:fs";
import { FumehoodError } from "../../protocol/errors.js";
import type { Database, Storage } from "../../storage/database.js";
import { fileOf, type Location, openStorage, schemaOf } from "../../storage/open.js";
import { exportPostgres, importPostgres } from "../../storage/postgres-copy.js";
import { copySqlite, openSqlite } from "../../storage/sqlite.js";

/** A gateway makes a token as it first starts. */
async function holdsData(location: Location): Promise<boolean> {
  if (!location.databaseUrl) return existsSync(fileOf(location, "gateway"));
  const { database } = await openStorage(location, "gateway");
  return (await database.query("SELECT 1 FROM tokens LIMIT 1").finally(() => database.close())).length > 0;
}

const nameOf = ({ databaseUrl, dataDir }: Location): string => (databaseUrl ? "the PostgreSQL database" : dataDir);

/** A backup of a place that was mistyped would be worse than none. */
export async function openExisting(location: Location): Promise<Storage> {
  if (await holdsData(location)) return openStorage(location, "gateway");
  throw new FumehoodError("storage_failed", `No gateway has its data in ${nameOf(location)}.`, {
    hint: "Name the place with --data-dir, --config, FUMEHOOD_DATA_DIR or FUMEHOOD_DATABASE_URL.",
  });
}

export async function refuseUnlessEmpty(location: Location): Promise<void> {
  if (!(await holdsData(location))) return;
  throw new FumehoodError("storage_failed", `A gateway already has its data in ${nameOf(location)}.`, {
    hint: "Restore into a new folder with --data-dir, or into a new database.",
  });
}

export async function withFile<T>(file: string, work: (database: Database) => Promise<T>): Promise<T> {
  const { database } = openSqlite(file);
  return work(database).finally(() => database.close());
}

export async function saveTo(file: string, location: Location): Promise<void> {
  const { databaseUrl } = location;
  if (databaseUrl) await withFile(file, (copy) => exportPostgres(databaseUrl, schemaOf("gateway"), copy));
  else copySqlite(fileOf(location, "gateway"), file);
}

export async function installFrom(file: string, location: Location): Promise<void> {
  const { databaseUrl } = location;
  if (databaseUrl) await withFile(file, (copy) => importPostgres(databaseUrl, schemaOf("gateway"), copy));
  else renameSync(file, fileOf(location, "gateway"));
}
