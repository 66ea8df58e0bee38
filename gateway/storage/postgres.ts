import { hash, randomUUID } from "node:crypto";
import pg from "pg";
import { FumehoodError, sentence } from "../protocol/errors.js";
import type { Database, SqlValue, Storage } from "./database.js";
import { INSTANCE_TABLE, MIGRATIONS, migrationsAfter } from "./migrations.js";

const CONNECT_DEADLINE_MS = 10_000;
const QUERY_DEADLINE_MS = 60_000;
const RELOCK_MS = 1000;

/** Without its user and password. */
const nameOf = (url: string): string => (URL.canParse(url) ? new URL(url).host + new URL(url).pathname : "");

export function failure(url: string, error: unknown): FumehoodError {
  if (FumehoodError.isInstance(error)) return error;
  const why = sentence((error as Error).message || (error as NodeJS.ErrnoException).code);
  return new FumehoodError("storage_failed", `The PostgreSQL database ${nameOf(url)} failed: ${why}`, {
    hint: "Check the server, and FUMEHOOD_DATABASE_URL.",
  });
}

export function connection(url: string): pg.ClientConfig {
  const types = new pg.TypeOverrides();
  // Times and counts, all far below 2 ** 53.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  return { connectionString: url, connectionTimeoutMillis: CONNECT_DEADLINE_MS, keepAlive: true, types };
}

/** Opens or creates the schema, in the current format. */
export async function openPostgres(
  url: string,
  schema: string,
  migrations = MIGRATIONS,
  admit?: (client: pg.ClientBase) => Promise<void>,
): Promise<Storage> {
  const instanceId = await inTransaction(url, schema, (client) => migrate(client, url, schema, migrations));
  const pool = new pg.Pool({
    ...connection(url),
    query_timeout: QUERY_DEADLINE_MS,
    allowExitOnIdle: true,
    async onConnect(client) {
      await client.query(`SET search_path TO ${schema}`);
      await admit?.(client);
    },
  });
  // An idle connection that breaks is replaced on the next query.
  pool.on("error", () => {});
  const statements = new Map<string, { name: string; text: string }>();

  const database: Database = {
    async query<Row>(sql: string, parameters: SqlValue[] = []): Promise<Row[]> {
      const statement = statements.get(sql) ?? { name: hash("sha1", sql), text: numbered(sql) };
      statements.set(sql, statement);
      // PostgreSQL's text cannot hold a NUL. What users store is JSON, which escapes it; this is for a box's last words.
      const values = parameters.map((value) => (typeof value === "string" ? value.replaceAll("\0", "\ufffd") : value));
      const { rows } = await pool.query({ ...statement, values }).catch((error) => Promise.reject(failure(url, error)));
      return rows;
    },
    async sizeBytes(): Promise<number> {
      const [size] = await this.query<{ bytes: number }>("SELECT pg_database_size(current_database()) AS bytes");
      return size?.bytes ?? 0;
    },
    close: () => pool.end(),
  };
  return { database, instanceId };
}

function numbered(sql: string): string {
  let count = 0;
  return sql.replaceAll("?", () => `$${++count}`);
}

/** On a connection of its own, whose end rolls back whatever was not committed. */
export async function inTransaction<T>(
  url: string,
  schema: string,
  work: (client: pg.Client) => Promise<T>,
): Promise<T> {
  let client: pg.Client | undefined;
  try {
    client = new pg.Client(connection(url)).on("error", () => {});
    await client.connect();
    await client.query(`SET search_path TO ${schema}; BEGIN`);
    const result = await work(client);
    await client.query("COMMIT");
    return result;
  } catch (error) {
    throw failure(url, error);
  } finally {
    await client?.end();
  }
}

async function migrate(client: pg.Client, url: string, schema: string, migrations: string[]): Promise<string> {
  await client.query(`SELECT pg_advisory_xact_lock(hashtext('${schema} migration'))`);
  await client.query(`CREATE SCHEMA IF NOT EXISTS ${schema}; ${INSTANCE_TABLE}`);
  await client.query("INSERT INTO instance SELECT $1, 0 WHERE NOT EXISTS (SELECT 1 FROM instance)", [randomUUID()]);
  const [{ id, version }] = (await client.query("SELECT id, version FROM instance")).rows;
  // Text must sort by its bytes, as it does in SQLite.
  for (const migration of migrationsAfter(version, migrations, nameOf(url))) {
    await client.query(migration.replaceAll(" TEXT", ' TEXT COLLATE "C"'));
  }
  await client.query("UPDATE instance SET version = $1", [migrations.length]);
  return id;
}

/** Returns the way to unlock, or undefined if another process has the lock. The server frees it if this one dies. */
export async function tryLockPostgres(url: string, schema: string, shared: boolean): Promise<(() => void) | undefined> {
  let client: pg.Client | undefined;
  let retry: NodeJS.Timeout | undefined;
  let isWanted = true;
  const take = async (): Promise<void> => {
    client = new pg.Client(connection(url)).on("error", () => {});
    try {
      await client.connect();
      // The wait lets the server notice that the last holder has just died.
      await client.query(
        `SET lock_timeout = '2s'; SELECT pg_advisory_lock${shared ? "_shared" : ""}(hashtext('${schema}'))`,
      );
      client.on("end", takeAgain);
    } catch (error) {
      await client.end();
      throw error;
    }
  };
  // A restart of the server drops the lock.
  const takeAgain = (): void => {
    if (isWanted) retry = setTimeout(() => take().catch(takeAgain), RELOCK_MS);
  };
  try {
    await take();
  } catch (error) {
    if ((error as { code?: string }).code === "55P03") return undefined;
    throw failure(url, error);
  }
  return () => {
    isWanted = false;
    clearTimeout(retry);
    void client?.end();
  };
}
