import { hash, randomBytes } from "node:crypto";
import { FumehoodError } from "../protocol/errors.js";
import type { TokenInfo } from "../protocol/operations/upkeep.js";
import type { Output, Parsed } from "../protocol/operations.js";
import type { Principal } from "../sandboxes/principal.js";
import type { TokenTable } from "../storage/token-table.js";

/** Where an admin's own sandboxes are. No tenant can be given this name. */
export const ADMIN_TENANT = "@admin";

/** A token is 256 random bits, so a fast hash protects it as well as a slow one would. */
const hashOf = (token: string): string => hash("sha256", token);

export class Tokens {
  constructor(private readonly table: TokenTable) {}

  async create({ tenant, user, role }: Parsed<"token.create">): Promise<Output<"token.create">> {
    if (role ? tenant || user : !tenant) {
      throw new FumehoodError("invalid_input", "A token is either for a tenant, perhaps with a user, or for a role.", {
        hint: "Give a tenant, or give the role admin or metrics alone.",
      });
    }
    // The id is part of it, so that whoever finds a token knows which to revoke.
    const id = randomBytes(6).toString("hex");
    const token = `fh_${id}_${randomBytes(32).toString("base64url")}`;
    const owner = { tenant: tenant ?? ADMIN_TENANT, owner: user ?? "" };
    const info = await this.table.add({ id, hash: hashOf(token), role: role ?? (user ? "user" : "service"), ...owner });
    return { ...info, token };
  }

  list(): Promise<TokenInfo[]> {
    return this.table.list();
  }

  async revoke(id: string): Promise<TokenInfo> {
    const revoked = await this.table.revoke(id);
    if (revoked) return revoked;
    throw new FumehoodError("not_found", `There is no token ${id}.`, { hint: "`fumehood token list` shows the ids." });
  }

  isRevoked(id: string): Promise<boolean> {
    return this.table.isRevoked(id);
  }

  /** From an Authorization header. */
  async authenticate(header: string | undefined): Promise<Principal> {
    const token = /^Bearer +(\S+)$/i.exec(header ?? "")?.[1];
    if (!token) {
      throw new FumehoodError("unauthorized", "The request has no token.", {
        hint: "Send Authorization: Bearer TOKEN.",
      });
    }
    const found = await this.table.findByHash(hashOf(token));
    if (!found) throw new FumehoodError("unauthorized", "The token is not one of this gateway's.");
    if (found.revokedAt !== null) throw tokenRevoked();
    return { tenant: found.tenant, owner: found.user ?? "", role: found.role, token: found.id, session: "" };
  }
}

export function tokenRevoked(): FumehoodError {
  return new FumehoodError("unauthorized", "The token has been revoked.");
}
