import type { ExecResult, ProcessInfo } from "../protocol/schemas.js";
import type { Database } from "./database.js";
import { selection } from "./sql.js";

const KEPT_ENDED = 100;
const INFO = selection(["id", "command", "terminal", "startedAt", "ending", "exitCode"]);

type Stored = Omit<ProcessInfo, "terminal"> & { terminal: number };
const toInfo = (row: Stored): ProcessInfo => ({ ...row, terminal: row.terminal === 1 });

/** Spawned processes are recorded out here, so that the list and the results outlive the container. */
export class ProcessTable {
  constructor(private readonly database: Database) {}

  /** Also forgets the oldest of those that have ended. */
  async add(sandboxId: string, id: string, command: string, terminal: boolean): Promise<void> {
    await this.database.query(
      "INSERT INTO processes (sandbox_id, id, command, terminal, started_at) VALUES (?, ?, ?, ?, ?)",
      [sandboxId, id, command, Number(terminal), Date.now()],
    );
    const ended = "FROM processes WHERE sandbox_id = ? AND ending IS NOT NULL";
    const newest = `SELECT id ${ended} ORDER BY started_at DESC LIMIT ${KEPT_ENDED}`;
    await this.database.query(`DELETE ${ended} AND id NOT IN (${newest})`, [sandboxId, sandboxId]);
  }

  async get(sandboxId: string, id: string): Promise<ProcessInfo | undefined> {
    const sql = `SELECT ${INFO} FROM processes WHERE sandbox_id = ? AND id = ?`;
    return (await this.database.query<Stored>(sql, [sandboxId, id])).map(toInfo)[0];
  }

  async list(sandboxId: string): Promise<ProcessInfo[]> {
    const sql = `SELECT ${INFO} FROM processes WHERE sandbox_id = ? ORDER BY started_at`;
    return (await this.database.query<Stored>(sql, [sandboxId])).map(toInfo);
  }

  async result(sandboxId: string, id: string): Promise<ExecResult | undefined> {
    const sql = "SELECT result FROM processes WHERE sandbox_id = ? AND id = ?";
    const [row] = await this.database.query<{ result: string | null }>(sql, [sandboxId, id]);
    return row?.result ? JSON.parse(row.result) : undefined;
  }

  /** Gives the result to one process, or to all of the sandbox's. Only the first result counts. */
  async end(sandboxId: string, id: string | null, result: ExecResult): Promise<void> {
    await this.database.query(
      `UPDATE processes SET ending = ?, exit_code = ?, result = ?
        WHERE sandbox_id = ? AND id = COALESCE(?, id) AND ending IS NULL`,
      [result.ending, result.exitCode, JSON.stringify(result), sandboxId, id],
    );
  }

  async delete(sandboxId: string, id: string): Promise<void> {
    await this.database.query("DELETE FROM processes WHERE sandbox_id = ? AND id = ?", [sandboxId, id]);
  }
}
