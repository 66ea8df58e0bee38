import type { AuditEntry, OwnedSandbox } from "../../client/index.js";
import { type ClientFlags, connect } from "../hoods.js";
import { say } from "../output.js";
import { counted, outcome, printJson, printTable, size, time } from "../tables.js";

const PAGE = 1000;
const COLUMNS: Record<string, (sandbox: OwnedSandbox) => unknown> = {
  TENANT: ({ tenant }) => tenant,
  USER: ({ user }) => user,
  SANDBOX: ({ name, id }) => name ?? id,
  "LAST USED": ({ lastUsedAt }) => time(lastUsedAt),
};

export async function usage(flags: ClientFlags): Promise<void> {
  await using hood = await connect(flags);
  const found = await hood.usage();
  if (flags.json) return printJson(found);
  const { sandboxes, databaseBytes, freeBytes } = found;
  printTable(
    sandboxes.toSorted((a, b) => b.bytes - a.bytes),
    flags,
    { ...COLUMNS, SIZE: ({ bytes }) => size(bytes) },
  );
  const total = `Sandboxes: ${size(sandboxes.reduce((sum, { bytes }) => sum + bytes, 0))}. Snapshots: ${size(found.snapshotBytes)}.`;
  const rest = databaseBytes === null ? "" : ` Database: ${size(databaseBytes)}. Free: ${size(freeBytes ?? 0)}.`;
  console.log(`\n${total}${rest}`);
}

export async function prune(flags: ClientFlags & { olderThan: number; dryRun?: boolean }): Promise<void> {
  await using hood = await connect(flags);
  const pruned = await hood.prune({ olderThanMs: flags.olderThan, dryRun: flags.dryRun });
  printTable(pruned, flags, COLUMNS);
  say(`${flags.dryRun ? "would destroy" : "destroyed"} ${counted(pruned.length, "sandbox")}`);
}

export async function audit(sandbox: string | undefined, flags: ClientFlags & { limit: number }): Promise<void> {
  await using hood = await connect(flags);
  const entries: AuditEntry[] = [];
  while (entries.length < flags.limit) {
    const page = await hood.audit({
      sandbox,
      before: entries.at(-1)?.id,
      limit: Math.min(PAGE, flags.limit - entries.length),
    });
    entries.push(...page);
    if (page.length < PAGE) break;
  }
  printTable(entries, flags, {
    TIME: ({ startedAt }) => time(startedAt),
    TENANT: ({ tenant }) => tenant,
    USER: ({ user }) => user,
    SANDBOX: ({ sandboxName, sandboxId }) => sandboxName ?? sandboxId,
    OPERATION: ({ operation }) => operation,
    OUTCOME: (entry) => outcome(entry.outcome, entry.exitCode),
    WHAT: ({ detail }) =>
      detail.command ??
      (detail.host ? `${detail.host}:${detail.port}${detail.path ?? ""}` : detail.path) ??
      JSON.stringify(detail).replace(/^{}$/, ""),
  });
}
