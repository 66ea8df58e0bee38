import type { Limits } from "../protocol/schemas.js";
import type { Root } from "../protocol/tree/roots.js";
import type { Database, SqlValue } from "./database.js";
import { column, insertion, matching, type Scope, selection, valuesOf } from "./sql.js";

export interface Spec {
  /** Absent for the instance's image, so that such a sandbox follows upgrades. */
  image?: string;
  runtime?: string;
  /** Absent for /workspace. */
  workdir?: string;
  /** The hosts and groups of hosts that it may reach. */
  allow?: string[];
  limits: Limits;
  env: Record<string, string>;
  /** Of the folders that are otherwise writable. */
  readOnly?: string[];
}

export interface Restoring {
  id: string;
  roots: Root[];
  /** For the caller, once it is done. */
  notice?: string;
}

export interface SandboxRow {
  id: string;
  tenant: string;
  owner: string;
  name: string | null;
  /** For an unnamed sandbox of a gateway: the client that it lasts as long as, or "" if it lasts until destroyed. */
  session: string | null;
  spec: Spec;
  workspaceVolume: string;
  homeVolume: string;
  volumesExist: 0 | 1;
  prepared: 0 | 1;
  containerId: string | null;
  /** What the container was started with, to tell when it is outdated. Null until it is up: nothing can be lost yet. */
  containerSpec: string | null;
  /** A loss that the caller has not yet been told of. */
  notice: string | null;
  /** The snapshot that the files have to be brought to before any call may see them. */
  restoring: Restoring | null;
  /** The snapshot that has the files as they are, since nothing has run from then on. */
  restingAt: string | null;
  leaseHolder: string | null;
  leaseEpoch: number;
  /** With no holder, this is when the sandbox was last in use. */
  leaseExpiresAt: number;
  createdAt: number;
}

export type Identity = Pick<SandboxRow, "tenant" | "owner" | "name" | "session">;
type Stored = Omit<SandboxRow, "spec" | "restoring"> & { spec: string; restoring: string | null };

const ALL = selection([
  ...["id", "tenant", "owner", "name", "session", "spec", "workspaceVolume", "homeVolume", "volumesExist", "prepared"],
  ...["containerId", "containerSpec", "notice", "leaseHolder", "leaseEpoch", "leaseExpiresAt", "createdAt"],
  ...["restoring", "restingAt"],
]);

export class SandboxTable {
  constructor(private readonly database: Database) {}

  async get(id: string): Promise<SandboxRow | undefined> {
    return (await this.rows(`SELECT ${ALL} FROM sandboxes WHERE id = ?`, [id]))[0];
  }

  async find({ tenant, owner, name }: Omit<Identity, "session">): Promise<SandboxRow | undefined> {
    const sql = `SELECT ${ALL} FROM sandboxes WHERE tenant = ? AND owner = ? AND name = ?`;
    return (await this.rows(sql, [tenant, owner, name]))[0];
  }

  /** Oldest first. Those of the pool, and those that are being destroyed, are nobody's and are left out. */
  list(scope: Scope & { session?: string }): Promise<SandboxRow[]> {
    const { condition, values } = matching(scope);
    return this.rows(`SELECT ${ALL} FROM sandboxes WHERE ${condition} AND tenant <> '' ORDER BY created_at`, values);
  }

  async count(tenant: string): Promise<number> {
    const sql = "SELECT COUNT(*) AS count FROM sandboxes WHERE tenant = ?";
    return (await this.database.query<{ count: number }>(sql, [tenant]))[0]?.count ?? 0;
  }

  /** All but the named sandboxes that are at rest and were last used after `restingSince`. */
  unsettled(restingSince: number): Promise<SandboxRow[]> {
    const unsettled = "name IS NULL OR container_id IS NOT NULL OR lease_holder IS NOT NULL OR lease_expires_at < ?";
    return this.rows(`SELECT ${ALL} FROM sandboxes WHERE ${unsettled}`, [restingSince]);
  }

  /** Undefined if the name is taken. */
  async insert(row: Partial<SandboxRow>): Promise<SandboxRow | undefined> {
    const sql = `${insertion("sandboxes", row)} ON CONFLICT DO NOTHING RETURNING ${ALL}`;
    return (await this.rows(sql, valuesOf(row)))[0];
  }

  /** Changes the row only if its lease is still as in `seen`, and a new name is free. Otherwise undefined. */
  async update(seen: SandboxRow, changes: Partial<SandboxRow>): Promise<SandboxRow | undefined> {
    const assignments = Object.keys(changes).map((field) => `${column(field)} = ?`);
    const { tenant = seen.tenant, owner = seen.owner, name = null } = changes;
    const sql = `UPDATE sandboxes SET ${assignments} WHERE id = ? AND lease_epoch = ?
      AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE tenant = ? AND owner = ? AND name = ?) RETURNING ${ALL}`;
    return (await this.rows(sql, [...valuesOf(changes), seen.id, seen.leaseEpoch, tenant, owner, name]))[0];
  }

  /** Returns the ids of the sandboxes that `holder` still has. */
  async renewLeases(holder: string, expiresAt: number): Promise<string[]> {
    const sql = "UPDATE sandboxes SET lease_expires_at = ? WHERE lease_holder = ? RETURNING id";
    return (await this.database.query<{ id: string }>(sql, [expiresAt, holder])).map(({ id }) => id);
  }

  async containersOf(holder: string): Promise<string[]> {
    const sql = "SELECT container_id AS id FROM sandboxes WHERE lease_holder = ? AND container_id IS NOT NULL";
    return (await this.database.query<{ id: string }>(sql, [holder])).map(({ id }) => id);
  }

  /** For a process that has the database to itself: every holder is dead, and no client could have come meanwhile. */
  async takeOver(): Promise<void> {
    const sql =
      "UPDATE sandboxes SET lease_holder = NULL, lease_expires_at = ? WHERE lease_holder IS NOT NULL OR session <> ''";
    await this.database.query(sql, [Date.now()]);
    await this.database.query("DELETE FROM gateways");
  }

  /** Counts a client's unnamed sandboxes as in use. */
  async touchSession(session: string): Promise<void> {
    const sql = "UPDATE sandboxes SET lease_expires_at = ? WHERE session = ? AND lease_holder IS NULL";
    await this.database.query(sql, [Date.now(), session]);
  }

  async delete(id: string): Promise<void> {
    await this.database.query("DELETE FROM sandboxes WHERE id = ?", [id]);
  }

  private async rows(sql: string, parameters: SqlValue[]): Promise<SandboxRow[]> {
    const stored = await this.database.query<Stored>(sql, parameters);
    return stored.map((row) => ({
      ...row,
      spec: JSON.parse(row.spec),
      restoring: JSON.parse(row.restoring ?? "null"),
    }));
  }
}
