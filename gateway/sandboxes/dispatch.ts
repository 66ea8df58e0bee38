import { setMaxListeners } from "node:events";
import * as z from "zod";
import { FumehoodError } from "../protocol/errors.js";
import type { Operation } from "../protocol/operations/operation.js";
import {
  type DispatchOptions,
  type Input,
  type OperationName,
  type Output,
  operations,
} from "../protocol/operations.js";
import { label, parseInput } from "../protocol/schemas.js";
import { AuditedCall } from "./audit.js";
import { boxHandlers } from "./handlers/box.js";
import type { GlobalCall, Handlers, SandboxCall } from "./handlers/call.js";
import { exec } from "./handlers/exec.js";
import { processHandlers } from "./handlers/processes.js";
import { sandboxHandlers } from "./handlers/sandboxes.js";
import { secretHandlers } from "./handlers/secrets.js";
import { snapshotHandlers } from "./handlers/snapshots.js";
import { statsHandlers } from "./handlers/stats.js";
import { upkeepHandlers } from "./handlers/upkeep.js";
import { type Attempt, attemptId, UNJOURNALLED } from "./journal.js";
import type { LiveSandbox } from "./live-sandbox.js";
import { HeldElsewhere, type Peers } from "./peers.js";
import { authorise, type Principal } from "./principal.js";
import type { Registry } from "./registry.js";

/** Longer than any client tries to reconnect, and than any transfer may take. */
const TRANSIENT_KEY_MS = 2 * 60 * 60_000;
export const addressing = z.object({ sandbox: label.optional(), user: label.optional(), key: label.optional() });

/** The one path that every call takes: validate, authorise, lease, journal, handle, audit. */
export class Dispatcher {
  private readonly inFlight = new Set<Promise<unknown>>();
  private readonly handlers: Partial<Handlers>;
  private closed?: FumehoodError;

  constructor(
    private readonly registry: Registry,
    /** For the operations that only a server has. */
    more: Partial<Handlers> = {},
  ) {
    this.handlers = {
      ...sandboxHandlers,
      exec,
      ...processHandlers,
      ...boxHandlers,
      ...snapshotHandlers,
      ...secretHandlers,
      ...statsHandlers,
      ...upkeepHandlers,
      ...more,
    };
  }

  dispatch<Name extends OperationName>(
    principal: Principal,
    operation: Name,
    input: Input<Name>,
    options: DispatchOptions = {},
  ): Promise<Output<Name>> {
    const { peers } = this.registry.services;
    const result = peers
      ? this.routed(peers, principal, operation, input, options)
      : this.audited(principal, operation, input, options);
    const leave = (): boolean => this.inFlight.delete(settled);
    const settled: Promise<unknown> = result.then(leave, leave);
    this.inFlight.add(settled);
    return result as Promise<Output<Name>>;
  }

  /** Refuses new calls, and ends those in flight by stopping their containers or by leaving them. */
  async close(reason: FumehoodError, containers: "close" | "leave"): Promise<void> {
    this.closed = reason;
    await this.registry.close(reason, containers);
    await Promise.all(this.inFlight);
  }

  /** Among several gateways, a call is for the one that holds its sandbox. That may show only when it needs the lease. */
  private async routed(
    peers: Peers,
    caller: Principal,
    name: OperationName,
    input: unknown,
    given: DispatchOptions,
  ): Promise<unknown> {
    const operation: Operation = operations[name];
    const find = async (): Promise<LiveSandbox> =>
      this.registry.get(authorise(caller, operation, given.user), given.sandbox);
    // Whatever is wrong with the call is found again below, and audited.
    const id = operation.global ? undefined : (await find().catch(() => undefined))?.row.id;
    const options = { ...given, sandbox: id ?? given.sandbox };
    const call = { caller, name, input, options };
    if (id && !this.closed && !this.registry.services.leases.holds(id) && (await peers.isElsewhere(id, options)))
      return peers.forward(id, call);
    return this.audited(caller, name, input, options).catch((error) =>
      error instanceof HeldElsewhere ? peers.forward(error.id, call) : Promise.reject(error),
    );
  }

  private async audited(
    caller: Principal,
    name: OperationName,
    given: unknown,
    options: DispatchOptions,
  ): Promise<unknown> {
    if (this.closed) throw this.closed;
    const { changes, unaudited }: Operation = operations[name];
    const audit = changes && !unaudited ? new AuditedCall(this.registry.services.audit, caller, name) : undefined;
    let output: unknown;
    try {
      output = await this.handle(caller, name, given, options, audit);
    } catch (error) {
      if (!(error instanceof HeldElsewhere && this.registry.services.peers)) await audit?.failed(error, options.signal);
      throw error;
    }
    await audit?.succeeded(output);
    return output;
  }

  private async handle(
    caller: Principal,
    name: OperationName,
    given: unknown,
    options: DispatchOptions,
    audit: AuditedCall | undefined,
  ): Promise<unknown> {
    const operation: Operation = operations[name];
    const { user, sandbox: idOrName } = parseInput(addressing, options, "call");
    const principal = authorise(caller, operation, user);
    if (audit) audit.principal = principal;
    const input = parseInput(operation.input, given, `input for ${name}`);
    if (audit) audit.input = input;
    const handler = this.handlers[name] as ((input: unknown, call: GlobalCall) => Promise<unknown>) | undefined;
    if (!handler) throw new FumehoodError("invalid_input", `Only a gateway has ${name}.`, { hint: "Connect to one." });
    // One signal often covers many calls at once, which Node would warn of as a leak.
    if (options.signal) setMaxListeners(0, options.signal);

    const call = { ...options, caller, principal, registry: this.registry };
    if (operation.global) return handler(input, call);
    const sandbox = await this.registry.get(principal, idOrName);
    this.registry.outputPace.noteCall(sandbox);
    if (audit) audit.sandbox = sandbox.row;
    return handler(input, { ...call, ...this.recording(sandbox, name, input, options, audit) });
  }

  private recording(
    sandbox: LiveSandbox,
    name: OperationName,
    input: { timeoutMs?: number },
    { key, transient, signal }: DispatchOptions,
    audit: AuditedCall | undefined,
  ): Pick<SandboxCall, "sandbox" | "id" | "record"> {
    const { journal, settings } = this.registry.services;
    const { changes, duplex }: Operation = operations[name];
    const isKeyed = key !== undefined && changes && !duplex;
    const sandboxId = sandbox.row.id;
    const id = changes ? attemptId(sandboxId, isKeyed ? key : undefined) : "";

    const record: SandboxCall["record"] = (run, job = id) => {
      if (audit) audit.mayDoNothing = true;
      const audited = (attempt: Attempt): ReturnType<typeof run> =>
        run({
          ...attempt,
          async begin() {
            const isFirst = await attempt.begin();
            await audit?.begin(job, isFirst);
            return isFirst;
          },
        });
      if (!isKeyed) return audited(UNJOURNALLED);
      const runsMs = input.timeoutMs ?? settings.commandTimeoutMs;
      const keepMs = Math.ceil(runsMs + (transient ? TRANSIENT_KEY_MS : settings.journalRetentionMs));
      return journal.once({ sandboxId, id, request: [name, input], keepMs, signal }, audited);
    };
    return { sandbox, id, record };
  }
}
