import type { Database } from "./database.js";
import { insertion, selection, valuesOf } from "./sql.js";

export interface SecretRow {
  tenant: string;
  /** "" for one that the tenant's users share. */
  owner: string;
  name: string;
  /** Each as host:port, with spaces between them. */
  hosts: string;
  sealed: string;
  updatedAt: number;
}

const ALL = selection(["tenant", "owner", "name", "hosts", "sealed", "updatedAt"]);

export class SecretTable {
  constructor(private readonly database: Database) {}

  /** The owner's own, and those of the tenant's that these do not override. */
  async usableBy(tenant: string, owner: string): Promise<SecretRow[]> {
    const sql = `SELECT ${ALL} FROM secrets WHERE tenant = ? AND owner IN ('', ?) ORDER BY name, owner`;
    const rows = await this.database.query<SecretRow>(sql, [tenant, owner]);
    return [...new Map(rows.map((row) => [row.name, row])).values()];
  }

  async set(row: SecretRow): Promise<void> {
    await this.database.query(
      `${insertion("secrets", row)} ON CONFLICT (tenant, owner, name)
        DO UPDATE SET hosts = excluded.hosts, sealed = excluded.sealed, updated_at = excluded.updated_at`,
      valuesOf(row),
    );
  }

  /** False if there was none. */
  async delete(tenant: string, owner: string, name: string): Promise<boolean> {
    const sql = "DELETE FROM secrets WHERE tenant = ? AND owner = ? AND name = ? RETURNING 1";
    return (await this.database.query(sql, [tenant, owner, name])).length > 0;
  }

  async isEmpty(): Promise<boolean> {
    return (await this.database.query("SELECT 1 FROM secrets LIMIT 1")).length === 0;
  }
}
