import type { Database } from "./database.js";
import { selection } from "./sql.js";

export interface StoreRow {
  namespace: string[];
  key: string;
  value: string;
  createdAt: number;
  updatedAt: number;
}

type Stored = Omit<StoreRow, "namespace"> & { namespace: string };

const ALL = selection(["namespace", "key", "value", "createdAt", "updatedAt"]);
const ONE = "namespace = ? AND key = ?";
const UNDER = "namespace >= ? AND namespace < ?";

// As JSON, any label or key can be stored, and a prefix of the text is a prefix of whole labels.
const encode = (namespace: string[]): string => namespace.map((label) => `${JSON.stringify(label)},`).join("");
const decode = (namespace: string): string[] => JSON.parse(`[${namespace.slice(0, -1)}]`);
const one = (namespace: string[], key: string): string[] => [encode(namespace), JSON.stringify(key)];
/** Every label starts with a quote, and # is the next character. */
const under = (prefix: string[]): string[] => [encode(prefix), `${encode(prefix)}#`];
const toRow = (row: Stored): StoreRow => ({ ...row, namespace: decode(row.namespace), key: JSON.parse(row.key) });

export class StoreTable {
  constructor(private readonly database: Database) {}

  async get(namespace: string[], key: string): Promise<StoreRow | undefined> {
    return (await this.database.query<Stored>(`SELECT ${ALL} FROM store WHERE ${ONE}`, one(namespace, key))).map(
      toRow,
    )[0];
  }

  async list(prefix: string[], limit: number, offset: number): Promise<StoreRow[]> {
    const sql = `SELECT ${ALL} FROM store WHERE ${UNDER} ORDER BY namespace, key LIMIT ? OFFSET ?`;
    return (await this.database.query<Stored>(sql, [...under(prefix), limit, offset])).map(toRow);
  }

  async namespaces(): Promise<string[][]> {
    const rows = await this.database.query<Stored>("SELECT DISTINCT namespace FROM store ORDER BY namespace");
    return rows.map(({ namespace }) => decode(namespace));
  }

  /** Given `replacing`, it is false unless the value is still that one, or is still absent for null. */
  async put(namespace: string[], key: string, value: string, replacing?: string | null): Promise<boolean> {
    const now = Date.now();
    const insert = "INSERT INTO store (namespace, key, value, created_at, updated_at) VALUES (?, ?, ?, ?, ?)";
    const onConflict =
      replacing === null ? "NOTHING" : "UPDATE SET value = excluded.value, updated_at = excluded.updated_at";
    const written = await (typeof replacing === "string"
      ? this.database.query(`UPDATE store SET value = ?, updated_at = ? WHERE ${ONE} AND value = ? RETURNING 1`, [
          ...[value, now, ...one(namespace, key), replacing],
        ])
      : this.database.query(`${insert} ON CONFLICT (namespace, key) DO ${onConflict} RETURNING 1`, [
          ...[...one(namespace, key), value, now, now],
        ]));
    return written.length > 0;
  }

  async delete(namespace: string[], key: string): Promise<void> {
    await this.database.query(`DELETE FROM store WHERE ${ONE}`, one(namespace, key));
  }

  async copyUnder(from: string[], to: string[]): Promise<void> {
    const columns = "key, value, created_at, updated_at";
    const sql = `INSERT INTO store (namespace, ${columns})
      SELECT ? || substr(namespace, length(?) + 1), ${columns} FROM store WHERE ${UNDER}`;
    await this.database.query(sql, [encode(to), encode(from), ...under(from)]);
  }

  async deleteUnder(prefix: string[]): Promise<void> {
    await this.database.query(`DELETE FROM store WHERE ${UNDER}`, under(prefix));
  }
}
