import { FumehoodError, isDisconnect } from "../protocol/errors.js";
import type { TokenInfo } from "../protocol/operations/upkeep.js";
import type { ExecResult, SandboxInfo } from "../protocol/schemas.js";
import type { AuditTable, Ending, NewEntry } from "../storage/audit-table.js";
import type { LiveSandbox } from "./live-sandbox.js";
import type { Principal } from "./principal.js";

/** The fields of an input that say what was done. Contents and variables may be secret, and are left out. */
const TELLING = new Set([
  ...["command", "cwd", "terminal", "id", "signal", "path", "port", "folders", "allow", "hosts"],
  ...["label", "from", "checkpoint"],
  ...[
    "name",
    "fresh",
    "image",
    "runtime",
    "workdir",
    "network",
    "limits",
    "olderThanMs",
    "dryRun",
    "tenant",
    "user",
    "role",
  ],
]);
const PATH_LISTS = new Set(["files", "write", "remove"]);
const MAX_TEXT_CHARS = 16_000;
const MAX_PATHS = 20;
/** What these start goes on after the call, and is recorded when it ends. */
const STARTS_A_JOB = /^(exec|process\.spawn)$/;

function detailOf(input: object): object {
  const detail: Record<string, unknown> = {};
  for (const [field, value] of Object.entries(input)) {
    if (PATH_LISTS.has(field)) {
      const paths = value.slice(0, MAX_PATHS).map((item: string | { path: string }) => cut(Object(item).path ?? item));
      detail[field] = { count: value.length, paths };
    } else if (TELLING.has(field)) detail[field] = typeof value === "string" ? cut(value) : value;
  }
  return detail;
}

function cut(text: string): string {
  const over = text.length - MAX_TEXT_CHARS;
  return over > 0 ? `${text.slice(0, MAX_TEXT_CHARS)}[... ${over} characters cut]` : text;
}

export function endingOf(output: unknown): Ending {
  const { ending, exitCode } = output as Partial<ExecResult>;
  return { outcome: ending ?? "ok", exitCode };
}

export function failureOf(error: unknown, signal?: AbortSignal): Ending {
  if (FumehoodError.isInstance(error)) return { outcome: error.code };
  return { outcome: signal?.aborted ? "cancelled" : "failed" };
}

/** One call's line in the trail. A call that reaches the box is written down first, so that a crash hides nothing. */
export class AuditedCall {
  /** These are filled in as the call gets past each check. */
  input: object = {};
  sandbox?: { id: string; name: string | null };
  /** Whether the call, if it never begins, was answered from the journal or gave up waiting. */
  mayDoNothing = false;
  private job?: string;
  private readonly startedAt = Date.now();

  constructor(
    private readonly table: AuditTable,
    public principal: Principal,
    private readonly operation: string,
  ) {}

  /** A repeat of a call shares the line of its first attempt. */
  async begin(job: string, isFirst: boolean): Promise<void> {
    this.job = job;
    if (isFirst) await this.table.add({ ...this.entry(), job });
  }

  async succeeded(output: unknown): Promise<void> {
    if (this.operation === "sandbox.open") this.sandbox = output as SandboxInfo;
    if (this.operation === "token.create") this.input = { ...this.input, id: (output as TokenInfo).id };
    if (this.job ? this.operation !== "process.spawn" : !this.mayDoNothing) await this.end(endingOf(output));
  }

  async failed(error: unknown, signal?: AbortSignal): Promise<void> {
    const willBeRepeated = isDisconnect(error) || FumehoodError.isInstance(error, "queue_full");
    if (willBeRepeated && (!this.job || STARTS_A_JOB.test(this.operation))) return;
    await this.end(failureOf(error, signal));
  }

  private end(ending: Ending): Promise<void> {
    if (this.job && this.sandbox) return this.table.end(this.sandbox.id, this.job, ending);
    return this.table.add({ ...this.entry(), ...ending });
  }

  private entry(): NewEntry {
    const { principal, operation, sandbox, startedAt } = this;
    const { tenant, owner, token } = principal;
    return { tenant, owner, token, operation, sandbox, startedAt, detail: detailOf(this.input) };
  }
}

/** For a prune or a retention. The line goes into the trail of the sandbox's owner, who did not ask for it. */
export async function destroyUnasked(
  sandbox: LiveSandbox,
  operation: string,
  token: string | null,
  table: AuditTable,
): Promise<void> {
  const { row } = sandbox;
  const entry = { tenant: row.tenant, owner: row.owner, token, operation, sandbox: row, startedAt: Date.now() };
  await sandbox.destroy();
  await table.add({ ...entry, detail: {}, outcome: "ok" });
}
