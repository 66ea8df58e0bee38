import { randomBytes } from "node:crypto";
import type { AuditEntry } from "../protocol/operations/upkeep.js";
import type { Parsed } from "../protocol/operations.js";
import type { Database } from "./database.js";
import { deleteInBatches, matching, type Scope, selection } from "./sql.js";

export interface Ending {
  outcome: string;
  exitCode?: number | null;
}

export interface NewEntry extends Partial<Ending> {
  tenant: string;
  owner: string;
  token?: string | null;
  operation: string;
  sandbox?: { id: string; name: string | null };
  /** Finds the entry again when its end is known, perhaps in another process. */
  job?: string;
  detail: object;
  startedAt: number;
}

const ALL = `NULLIF(owner, '') AS "user", ${selection([
  ...["id", "tenant", "token", "operation", "sandboxId", "sandboxName", "detail"],
  ...["startedAt", "outcome", "exitCode", "endedAt"],
])}`;
const SANDBOX = "COALESCE(sandbox_name, sandbox_id)";
/** Two indexes have this very condition. */
const REFUSED = "outcome IN ('host_not_allowed', 'address_not_allowed', 'host_mismatch')";
const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, "0");

export class AuditTable {
  private readonly writer = randomBytes(4).toString("hex");
  private written = 0;

  constructor(private readonly database: Database) {}

  async add(entry: NewEntry): Promise<void> {
    const { tenant, owner, token = null, operation, sandbox, job = null, outcome = null, exitCode = null } = entry;
    await this.database.query(
      `INSERT INTO audit (id, tenant, owner, token, operation, sandbox_id, sandbox_name, job, detail,
        started_at, outcome, exit_code, ended_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
      [
        hex(Date.now(), 12) + hex(this.written++ % 2 ** 24, 6) + this.writer,
        ...[tenant, owner, token, operation, sandbox?.id ?? null, sandbox?.name ?? null, job],
        ...[JSON.stringify(entry.detail), entry.startedAt, outcome, exitCode, outcome ? Date.now() : null],
      ],
    );
  }

  /** Only the first ending counts. */
  async end(sandboxId: string | null, job: string, { outcome, exitCode = null }: Ending): Promise<void> {
    await this.database.query(
      `UPDATE audit SET outcome = ?, exit_code = ?, ended_at = ?
        WHERE COALESCE(sandbox_id, '') = ? AND job = ? AND outcome IS NULL`,
      [outcome, exitCode, Date.now(), sandboxId ?? "", job],
    );
  }

  /** Ends all that was under way in a container that has gone. */
  async endLost(sandboxId: string): Promise<void> {
    await this.database.query(
      `UPDATE audit SET outcome = 'sandbox_lost', ended_at = ?
        WHERE sandbox_id = ? AND outcome IS NULL AND operation <> 'sandbox.destroy'`,
      [Date.now(), sandboxId],
    );
  }

  async list(scope: Scope, page: Parsed<"audit.list">): Promise<AuditEntry[]> {
    const { condition, values } = matching({ ...scope, [SANDBOX]: page.sandbox });
    const rows = await this.database.query<Omit<AuditEntry, "detail"> & { detail: string }>(
      `SELECT ${ALL} FROM audit WHERE ${condition} AND ${page.refused ? REFUSED : "TRUE"} AND id < ? ORDER BY id DESC LIMIT ?`,
      [...values, page.before ?? "g", page.limit],
    );
    return rows.map((row) => ({ ...row, detail: JSON.parse(row.detail) }));
  }

  expire(before: number): Promise<void> {
    return deleteInBatches(this.database, "audit", "id", "id < ?", hex(Math.max(0, Math.floor(before)), 12));
  }
}
