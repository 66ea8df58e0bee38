import type { Fumehood } from "../../client/index.js";
import { commandLineDefaults } from "../../config.js";
import type { Input } from "../../protocol/operations.js";
import type { Flags } from "../../server/settings.js";
import { connect } from "../hoods.js";
import { say } from "../output.js";
import { printJson, printTable, time } from "../tables.js";

type TokenFlags = Flags & { json?: boolean };

async function withTokens<T>(flags: Flags, work: (tokens: Fumehood["tokens"]) => Promise<T>): Promise<T> {
  if (commandLineDefaults().token && !flags.dataDir && !flags.config) {
    await using hood = await connect();
    return await work(hood.tokens);
  }
  const { withLocalTokens } = await import("../../server/local-tokens.js");
  return withLocalTokens(flags, work);
}

export async function create(flags: TokenFlags & Input<"token.create">): Promise<void> {
  const { tenant, user, role } = flags;
  const made = await withTokens(flags, (tokens) => tokens.create({ tenant, user, role }));
  if (flags.json) printJson(made);
  else console.log(made.token);
}

export async function list(flags: TokenFlags): Promise<void> {
  printTable(await withTokens(flags, (tokens) => tokens.list()), flags, {
    ID: ({ id }) => id,
    ROLE: ({ role }) => role,
    TENANT: ({ tenant }) => tenant,
    USER: ({ user }) => user,
    CREATED: ({ createdAt }) => time(createdAt),
    REVOKED: ({ revokedAt }) => revokedAt && time(revokedAt),
  });
}

/** The whole token will do too. */
export async function revoke(given: string, flags: TokenFlags): Promise<void> {
  const id = /^fh_([0-9a-f]+)_/.exec(given)?.[1] ?? given;
  const revoked = await withTokens(flags, (tokens) => tokens.revoke(id));
  if (flags.json) printJson(revoked);
  else say(`revoked ${id}`);
}
