import { randomUUID } from "node:crypto";
import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { DatabaseSync, type StatementSync } from "node:sqlite";
import { FumehoodError, sentence } from "../protocol/errors.js";
import type { Database, SqlValue, Storage } from "./database.js";
import { INSTANCE_TABLE, MIGRATIONS, migrationsAfter } from "./migrations.js";

const BUSY_TIMEOUT_MS = 5000;
const SQLITE_BUSY = 5;

/** Opens or creates the database, in the current format. */
export function openSqlite(file: string, migrations = MIGRATIONS): Storage {
  const failure = (error: unknown): FumehoodError =>
    FumehoodError.isInstance(error)
      ? error
      : new FumehoodError("storage_failed", `The database ${file} failed: ${sentence(error)}`, { cause: error });

  let sqlite: DatabaseSync | undefined;
  try {
    // It holds commands' output and sandboxes' variables, so only its owner may read it.
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    createPrivately(file);
    sqlite = new DatabaseSync(file, { timeout: BUSY_TIMEOUT_MS });
    sqlite.exec("PRAGMA journal_mode = WAL");
    // A commit survives the death of this process. Surviving a power cut too would cost a disk flush for each call.
    sqlite.exec("PRAGMA synchronous = NORMAL");
    return { instanceId: migrate(sqlite, migrations, file), database: adapt(sqlite, failure) };
  } catch (error) {
    sqlite?.close();
    throw failure(error);
  }
}

/** Copies a database as it is at one moment, while others go on writing to it. */
export function copySqlite(file: string, target: string): void {
  createPrivately(target);
  using sqlite = new DatabaseSync(file, { readOnly: true, timeout: BUSY_TIMEOUT_MS });
  sqlite.prepare("VACUUM INTO ?").run(target);
}

/** Returns the way to unlock, or undefined if another process has the lock. The system frees it if this one dies. */
export function tryLock(file: string): (() => void) | undefined {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  const lock = new DatabaseSync(file);
  try {
    lock.exec("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");
    return () => lock[Symbol.dispose]();
  } catch (error) {
    lock.close();
    if ((error as { errcode?: number }).errcode !== SQLITE_BUSY) throw error;
  }
}

/** Never opens a file that exists: closing it would drop the locks of this process's other connections to it. */
function createPrivately(file: string): void {
  try {
    closeSync(openSync(file, "wx", 0o600));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
}

/** All or nothing: on a failure the caller closes the database, which rolls back. */
function migrate(sqlite: DatabaseSync, migrations: string[], file: string): string {
  sqlite.exec("BEGIN IMMEDIATE");
  sqlite.exec(INSTANCE_TABLE);
  sqlite.prepare("INSERT INTO instance SELECT ?, 0 WHERE NOT EXISTS (SELECT 1 FROM instance)").run(randomUUID());
  const { id, version } = sqlite.prepare("SELECT id, version FROM instance").get() as { id: string; version: number };
  for (const migration of migrationsAfter(version, migrations, file)) sqlite.exec(migration);
  sqlite.prepare("UPDATE instance SET version = ?").run(migrations.length);
  sqlite.exec("COMMIT");
  return id;
}

function adapt(sqlite: DatabaseSync, failure: (error: unknown) => FumehoodError): Database {
  const statements = new Map<string, StatementSync>();
  return {
    async query<Row>(sql: string, parameters: SqlValue[] = []): Promise<Row[]> {
      try {
        return statements.getOrInsertComputed(sql, () => sqlite.prepare(sql)).all(...parameters) as Row[];
      } catch (error) {
        throw failure(error);
      }
    },
    async sizeBytes(): Promise<number> {
      const sql = "SELECT page_count * page_size AS bytes FROM pragma_page_count, pragma_page_size";
      return Number(sqlite.prepare(sql).get()?.bytes);
    },
    async close(): Promise<void> {
      sqlite[Symbol.dispose]();
    },
  };
}
