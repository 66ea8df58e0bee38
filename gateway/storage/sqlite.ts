import { randomUUID } from "node:crypto";
import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import Sqlite from "better-sqlite3";
import { FumehoodError, sentence } from "../protocol/errors.js";
import type { Database, SqlValue, Storage } from "./database.js";
import { INSTANCE_TABLE, MIGRATIONS, migrationsAfter } from "./migrations.js";

/** Opens or creates the database, in the current format. */
export function openSqlite(file: string, migrations = MIGRATIONS): Storage {
  const failure = (error: unknown): FumehoodError =>
    FumehoodError.isInstance(error)
      ? error
      : new FumehoodError("storage_failed", `The database ${file} failed: ${sentence(error)}`, { cause: error });

  let sqlite: Sqlite.Database | undefined;
  try {
    // It holds commands' output and sandboxes' variables, so only its owner may read it.
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    createPrivately(file);
    sqlite = new Sqlite(file);
    sqlite.pragma("journal_mode = WAL");
    // A commit survives the death of this process. Surviving a power cut too would cost a disk flush for each call.
    sqlite.pragma("synchronous = NORMAL");
    const instanceId = sqlite.transaction(migrate).immediate(sqlite, migrations);
    return { database: adapt(sqlite, failure), instanceId };
  } catch (error) {
    sqlite?.close();
    throw failure(error);
  }
}

/** Copies a database as it is at one moment, while others go on writing to it. */
export function copySqlite(file: string, target: string): void {
  createPrivately(target);
  const sqlite = new Sqlite(file, { readonly: true });
  try {
    sqlite.prepare("VACUUM INTO ?").run(target);
  } finally {
    sqlite.close();
  }
}

/** Returns the way to unlock, or undefined if another process has the lock. The system frees it if this one dies. */
export function tryLock(file: string): (() => void) | undefined {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  const lock = new Sqlite(file, { timeout: 0 });
  try {
    lock.pragma("journal_mode = MEMORY");
    lock.exec("BEGIN EXCLUSIVE");
    return () => void lock.close();
  } catch (error) {
    lock.close();
    if ((error as { code?: string }).code !== "SQLITE_BUSY") throw error;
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

function migrate(sqlite: Sqlite.Database, migrations: string[]): string {
  sqlite.exec(INSTANCE_TABLE);
  sqlite.prepare("INSERT INTO instance SELECT ?, 0 WHERE NOT EXISTS (SELECT 1 FROM instance)").run(randomUUID());
  const { id, version } = sqlite.prepare("SELECT id, version FROM instance").get() as { id: string; version: number };
  for (const migration of migrationsAfter(version, migrations, sqlite.name)) sqlite.exec(migration);
  sqlite.prepare("UPDATE instance SET version = ?").run(migrations.length);
  return id;
}

function adapt(sqlite: Sqlite.Database, failure: (error: unknown) => FumehoodError): Database {
  const statements = new Map<string, Sqlite.Statement<SqlValue[]>>();
  return {
    async query<Row>(sql: string, parameters: SqlValue[] = []): Promise<Row[]> {
      try {
        const statement = statements.get(sql) ?? sqlite.prepare<SqlValue[]>(sql);
        statements.set(sql, statement);
        if (statement.reader) return statement.all(...parameters) as Row[];
        statement.run(...parameters);
        return [];
      } catch (error) {
        throw failure(error);
      }
    },
    async sizeBytes(): Promise<number> {
      return (
        Number(sqlite.pragma("page_count", { simple: true })) * Number(sqlite.pragma("page_size", { simple: true }))
      );
    },
    async close(): Promise<void> {
      sqlite.close();
    },
  };
}
