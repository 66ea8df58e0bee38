import type { Database, SqlValue } from "./database.js";

/** Whose rows to take. What is left out matches everyone. */
export type Scope = { tenant?: string; owner?: string };

export type Owner = Required<Scope>;

const BATCH = 500;

let lastTime = 0;
/** The time, but never the same twice, for rows whose order matters. */
export function stamp(): number {
  lastTime = Math.max(lastTime + 1, Date.now());
  return lastTime;
}

export const column = (field: string): string => field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

export const selection = (fields: string[]): string =>
  fields.map((field) => `${column(field)} AS "${field}"`).join(", ");

export function insertion(table: string, row: object): string {
  const columns = Object.keys(row).map(column);
  return `INSERT INTO ${table} (${columns}) VALUES (${columns.map(() => "?")})`;
}

/** Objects are stored as JSON. */
export const valuesOf = (row: object): SqlValue[] =>
  Object.values(row).map((value) => (typeof value === "object" && value ? JSON.stringify(value) : value));

/** For each value that is given, that its column or expression equals it. */
export function matching(filter: Record<string, string | undefined>): { condition: string; values: string[] } {
  const given = Object.entries(filter).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return {
    condition: ["TRUE", ...given.map(([expression]) => `${expression} = ?`)].join(" AND "),
    values: given.map(([, value]) => value),
  };
}

/** One statement for a year's rows would hold up every call for as long as it took. */
export async function deleteInBatches(
  database: Database,
  table: string,
  key: string,
  condition: string,
  value: SqlValue,
): Promise<void> {
  const batch = `SELECT ${key} FROM ${table} WHERE ${condition} LIMIT ${BATCH}`;
  const sql = `DELETE FROM ${table} WHERE (${key}) IN (${batch}) RETURNING 1`;
  while ((await database.query(sql, [value])).length === BATCH) await new Promise(setImmediate);
}
