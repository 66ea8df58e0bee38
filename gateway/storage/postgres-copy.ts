// A backup holds a SQLite file whichever database it came from, so it restores into either.
import type { Database, SqlValue } from "./database.js";
import { inTransaction } from "./postgres.js";
import { insertion } from "./sql.js";

type Row = Record<string, SqlValue>;
const BATCH = 100;

/** In the order of their creation, so that each comes after those that it refers to. */
async function tablesOf(sqlite: Database): Promise<string[]> {
  const sql = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid";
  return (await sqlite.query<{ name: string }>(sql)).map(({ name }) => name);
}

/** Copies the schema as it is at one moment into a new database of the same format. */
export function exportPostgres(url: string, schema: string, sqlite: Database): Promise<void> {
  return inTransaction(url, schema, async (client) => {
    await client.query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ");
    await sqlite.query("DELETE FROM instance");
    for (const table of await tablesOf(sqlite)) {
      await client.query(`DECLARE every_row CURSOR FOR SELECT * FROM ${table}`);
      const fetch = async (): Promise<Row[]> => (await client.query(`FETCH ${BATCH} FROM every_row`)).rows;
      for (let rows = await fetch(); rows.length > 0; rows = await fetch()) {
        for (const row of rows) await sqlite.query(insertion(table, row), Object.values(row));
      }
      await client.query("CLOSE every_row");
    }
  });
}

/** Fills an empty schema of the same format: wholly, or not at all. */
export function importPostgres(url: string, schema: string, sqlite: Database): Promise<void> {
  return inTransaction(url, schema, async (client) => {
    await client.query("DELETE FROM instance");
    for (const table of await tablesOf(sqlite)) {
      const name = client.escapeIdentifier(table);
      const page = `SELECT rowid AS rowid, * FROM ${name} WHERE rowid > ? ORDER BY rowid LIMIT ${BATCH}`;
      for (let rows = await sqlite.query<Row>(page, [0]); rows.length > 0; ) {
        const json = JSON.stringify(rows).replace(/(?<!\\)((?:\\\\)*)\\u0000/g, "$1\ufffd");
        await client.query(`INSERT INTO ${name} SELECT * FROM json_populate_recordset(NULL::${name}, $1)`, [json]);
        rows = await sqlite.query<Row>(page, [rows.at(-1)?.rowid as number]);
      }
    }
  });
}
