import type { Database } from "./database.js";
import type { SandboxRow } from "./sandbox-table.js";

/** Each tenant's line for containers, across gateways. The first in it, up to the quota, have them. */
export class PlaceTable {
  constructor(private readonly database: Database) {}

  /** Only one gateway at a time may do this for a tenant. One that is in line keeps its place. */
  async join({ id, tenant }: Pick<SandboxRow, "id" | "tenant">): Promise<void> {
    const sql = `INSERT INTO places (sandbox_id, tenant, position)
      SELECT ?, ?, COALESCE(MAX(position), 0) + 1 FROM places WHERE tenant = ? ON CONFLICT DO NOTHING`;
    await this.database.query(sql, [id, tenant, tenant]);
  }

  /** With no sandbox, all who are in line. */
  async countAhead(tenant: string, sandboxId = ""): Promise<number> {
    const sql = `SELECT COUNT(*) AS count FROM places WHERE tenant = ?
      AND NOT EXISTS (SELECT 1 FROM places mine WHERE mine.sandbox_id = ? AND mine.position <= places.position)`;
    return (await this.database.query<{ count: number }>(sql, [tenant, sandboxId]))[0]?.count ?? 0;
  }

  async leave(sandboxId: string): Promise<void> {
    await this.database.query("DELETE FROM places WHERE sandbox_id = ?", [sandboxId]);
  }

  async clearUnused(): Promise<void> {
    const unused = "SELECT id FROM sandboxes WHERE container_id IS NULL AND lease_holder IS NULL";
    await this.database.query(`DELETE FROM places WHERE sandbox_id IN (${unused})`);
  }

  lengths(): Promise<Array<{ tenant: string; length: number }>> {
    return this.database.query("SELECT tenant, COUNT(*) AS length FROM places GROUP BY tenant");
  }
}
