import * as z from "zod";
import * as s from "../schemas.js";
import { nothing, type Operation } from "./operation.js";

const whose = z.object({ tenant: z.string(), user: z.string().nullable() });
const ownedSandbox = whose.extend({ id: z.string(), name: z.string().nullable(), lastUsedAt: z.number() });
export type OwnedSandbox = z.output<typeof ownedSandbox>;

const auditEntry = whose.extend({
  /** Ids sort by time. */
  id: z.string(),
  /** The id of the token that was used. */
  token: z.string().nullable(),
  operation: z.string(),
  sandboxId: z.string().nullable(),
  sandboxName: z.string().nullable(),
  /** The command, path or name in the input, and never a file's content or a variable's value. */
  detail: z.record(z.string(), z.unknown()),
  startedAt: z.number(),
  /** "ok", a command's ending or an error's code. It is null until the end is known. */
  outcome: z.string().nullable(),
  exitCode: z.int().nullable(),
  endedAt: z.number().nullable(),
});
export type AuditEntry = z.output<typeof auditEntry>;

/** A user's token covers that user, a service token its tenant, and an admin token everyone. */
export const upkeepOperations = {
  identity: { summary: "Say whom the caller acts as.", input: nothing, output: whose, global: true },
  "audit.list": {
    summary: "Read the audit trail, newest first. For the next page, pass the last id as before.",
    input: z.strictObject({
      before: s.label.optional(),
      /** An id or a name. */
      sandbox: s.label.optional(),
      /** Only the connections that were refused. */
      refused: z.boolean().default(false),
      limit: z.int().min(1).max(1000).default(100),
    }),
    output: z.object({ entries: z.array(auditEntry) }),
    global: true,
    path: "/audit",
  },
  usage: {
    summary: "Measure the disk space that the sandboxes take.",
    input: nothing,
    output: z.object({
      sandboxes: z.array(ownedSandbox.extend({ bytes: s.count })),
      snapshotBytes: s.count,
      /** These two are null unless the caller is an admin. */
      databaseBytes: s.count.nullable(),
      freeBytes: s.count.nullable(),
    }),
    global: true,
  },
  prune: {
    summary: "Destroy the sandboxes that have been unused for this long and have no running command or process.",
    input: z.strictObject({ olderThanMs: z.number().nonnegative(), dryRun: z.boolean().default(false) }),
    output: z.object({ sandboxes: z.array(ownedSandbox) }),
    changes: true,
    global: true,
  },
} as const satisfies Record<string, Operation>;

const role = z.enum(["admin", "metrics", "service", "user"]);
export type Role = z.output<typeof role>;
const tokenInfo = whose.extend({ id: z.string(), role, createdAt: z.number(), revokedAt: z.number().nullable() });
export type TokenInfo = z.output<typeof tokenInfo>;

export const tokenOperations = {
  "token.create": {
    summary: "Make a token for a tenant or one of its users, or one with a role. It is shown only this once.",
    input: z.strictObject({
      tenant: s.tenant.optional(),
      user: s.label.optional(),
      role: role.extract(["admin", "metrics"]).optional(),
    }),
    output: tokenInfo.extend({ token: z.string() }),
    changes: true,
    global: true,
    admin: true,
  },
  "token.list": {
    summary: "List the tokens.",
    input: nothing,
    output: z.object({ tokens: z.array(tokenInfo) }),
    global: true,
    admin: true,
  },
  "token.revoke": {
    summary: "Revoke a token, which ends its connections and calls.",
    input: z.strictObject({ id: z.string().regex(/^[0-9a-f]{12}$/, "Must be an id from the list of tokens") }),
    output: tokenInfo,
    changes: true,
    global: true,
    admin: true,
  },
} as const satisfies Record<string, Operation>;
