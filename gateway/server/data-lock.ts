import { join } from "node:path";
import { FumehoodError } from "../protocol/errors.js";
import { type Location, schemaOf } from "../storage/open.js";
import { tryLock } from "../storage/sqlite.js";

/** Returns the way to unlock it. Whoever has the lock unshared knows that every earlier gateway on this data is dead. */
export async function lockData({ dataDir, databaseUrl }: Location, shared = false): Promise<() => void> {
  const unlock = databaseUrl
    ? await (await import("../storage/postgres.js")).tryLockPostgres(databaseUrl, schemaOf("gateway"), shared)
    : tryLock(join(dataDir, "gateway.lock"));
  if (unlock) return unlock;
  throw new FumehoodError("storage_failed", `Another gateway is using ${databaseUrl ? "the database" : dataDir}.`, {
    hint: `Stop it first, or choose another with ${databaseUrl ? "FUMEHOOD_DATABASE_URL. To share one, give each a peerAddress" : "--data-dir"}.`,
  });
}
