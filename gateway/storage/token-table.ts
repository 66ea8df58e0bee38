import type { Role, TokenInfo } from "../protocol/operations/upkeep.js";
import type { Database } from "./database.js";
import { insertion, selection, valuesOf } from "./sql.js";

const ALL = `NULLIF(owner, '') AS "user", ${selection(["id", "role", "tenant", "createdAt", "revokedAt"])}`;

export class TokenTable {
  constructor(private readonly database: Database) {}

  async add(token: { id: string; hash: string; role: Role; tenant: string; owner: string }): Promise<TokenInfo> {
    const row = { ...token, createdAt: Date.now() };
    const added = await this.database.query<TokenInfo>(`${insertion("tokens", row)} RETURNING ${ALL}`, valuesOf(row));
    return added[0] as TokenInfo;
  }

  async findByHash(hash: string): Promise<TokenInfo | undefined> {
    return (await this.database.query<TokenInfo>(`SELECT ${ALL} FROM tokens WHERE hash = ?`, [hash]))[0];
  }

  async isRevoked(id: string): Promise<boolean> {
    return (await this.database.query("SELECT 1 FROM tokens WHERE id = ? AND revoked_at IS NULL", [id])).length === 0;
  }

  list(): Promise<TokenInfo[]> {
    return this.database.query(`SELECT ${ALL} FROM tokens ORDER BY created_at`);
  }

  /** The row stays, since the audit trail refers to it. */
  async revoke(id: string): Promise<TokenInfo | undefined> {
    const sql = `UPDATE tokens SET revoked_at = COALESCE(revoked_at, ?) WHERE id = ? RETURNING ${ALL}`;
    return (await this.database.query<TokenInfo>(sql, [Date.now(), id]))[0];
  }
}
