import { existsSync } from "node:fs";
import { join } from "node:path";
import { FumehoodError } from "../protocol/errors.js";
import type { Storage } from "../storage/database.js";
import { openSqlite, tryLock } from "../storage/sqlite.js";

/** Not an embedded Fumehood's file: one opened on the same folder would adopt the gateway's containers. */
export const databaseFile = (dataDir: string): string => join(dataDir, "gateway.db");

/** Returns the way to unlock it. Whoever has the lock knows that every earlier gateway on this folder is dead. */
export function lockDataFolder(dataDir: string): () => void {
  const unlock = tryLock(join(dataDir, "gateway.lock"));
  if (unlock) return unlock;
  throw new FumehoodError("storage_failed", `Another gateway is using ${dataDir}.`, {
    hint: "Stop it first, or choose another folder with --data-dir.",
  });
}

/** For commands that would be pointless on a folder that was mistyped. */
export function openExisting(dataDir: string): Storage {
  if (existsSync(databaseFile(dataDir))) return openSqlite(databaseFile(dataDir));
  throw new FumehoodError("storage_failed", `No gateway has its data in ${dataDir}.`, {
    hint: "Name its folder with --data-dir, --config or FUMEHOOD_DATA_DIR.",
  });
}
