import type { Fumehood } from "../client/fumehood.js";
import { operations } from "../protocol/operations.js";
import { parseInput } from "../protocol/schemas.js";
import { AuditedCall } from "../sandboxes/audit.js";
import { AuditTable } from "../storage/audit-table.js";
import type { Database } from "../storage/database.js";
import { openStorage } from "../storage/open.js";
import { TokenTable } from "../storage/token-table.js";
import { type Flags, loadServerSettings } from "./settings.js";
import { ADMIN_TENANT, Tokens } from "./tokens.js";

/** For whoever can open the gateway's database, and so needs no token. A running gateway sees the changes. */
export function localTokens(database: Database): Fumehood["tokens"] {
  const tokens = new Tokens(new TokenTable(database));
  const audited = async <T extends { id: string }>(operation: string, input: object, made: T): Promise<T> => {
    const call = new AuditedCall(
      new AuditTable(database),
      { tenant: ADMIN_TENANT, owner: "", role: "admin" },
      operation,
    );
    call.input = input;
    await call.succeeded(made);
    return made;
  };
  return {
    async create(given) {
      const input = parseInput(operations["token.create"].input, given, "token");
      return audited("token.create", input, await tokens.create(input));
    },
    list: () => tokens.list(),
    revoke: async (id) => audited("token.revoke", { id }, await tokens.revoke(id)),
  };
}

/** Tokens may be made before the gateway's first start. */
export async function withLocalTokens<T>(flags: Flags, work: (tokens: Fumehood["tokens"]) => Promise<T>): Promise<T> {
  const { database } = await openStorage(loadServerSettings(flags).config, "gateway");
  return work(localTokens(database)).finally(() => database.close());
}
