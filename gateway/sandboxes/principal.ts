import { FumehoodError } from "../protocol/errors.js";
import type { Operation } from "../protocol/operations/operation.js";
import type { Role } from "../protocol/operations/upkeep.js";
import type { Identity } from "../storage/sandbox-table.js";
import type { Scope } from "../storage/sql.js";

/** Who is calling. A sandbox belongs to one owner within one tenant; the owner "" is the tenant itself. */
export interface Principal {
  tenant: string;
  owner: string;
  role: Role;
  /** The id of the token that proved it. */
  token?: string;
  /** What an unnamed sandbox lasts as long as: see `SandboxRow.session`. Absent for the gateway's own process. */
  session?: string;
}

/** The identity of pooled sandboxes, and of those being destroyed. No caller has it. */
export const NOBODY: Identity = { tenant: "", owner: "", name: null, session: null };

/** Whether a sandbox lasts only as long as the process that made it. */
export const isTransient = ({ name, session }: Identity): boolean => name === null && session === null;

export const identityOf = ({ tenant, owner }: Principal): { tenant: string; user: string | null } => ({
  tenant,
  user: owner || null,
});

/** Returns the principal as whom the call acts, or refuses it. */
export function authorise(caller: Principal, operation: Pick<Operation, "admin">, user: string | undefined): Principal {
  if (caller.role === "metrics") throw new FumehoodError("forbidden", "This token may only read /metrics.");
  if (user !== undefined && caller.role === "user" && user !== caller.owner) {
    throw new FumehoodError("forbidden", "A user's token cannot act for another user.", {
      hint: "Use the tenant's service token, which is one made with no user.",
    });
  }
  const principal: Principal = user === undefined ? caller : { ...caller, owner: user, role: "user" };
  if (operation.admin && principal.role !== "admin") {
    throw new FumehoodError("forbidden", "This takes an admin token.", {
      hint: "On the gateway's machine, `fumehood token` works with --data-dir instead.",
    });
  }
  return principal;
}

/** Whose usage and audit trail the principal may see, and whose unused sandboxes it may prune. */
export function scopeOf({ role, tenant, owner }: Principal): Scope {
  if (role === "admin") return {};
  return role === "service" ? { tenant } : { tenant, owner };
}
