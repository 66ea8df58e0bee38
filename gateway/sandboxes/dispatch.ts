import { setMaxListeners } from "node:events";
import type { CallOptions, Sink } from "../protocol/channel.js";
import { FumehoodError } from "../protocol/errors.js";
import {
  type BoxOperationName,
  type DispatchOptions,
  type Input,
  type Operation,
  type OperationName,
  type Output,
  operations,
  type Parsed,
} from "../protocol/operations.js";
import { TMP } from "../protocol/paths.js";
import { parseInput, type SandboxInfo } from "../protocol/schemas.js";
import type { BaselineTable } from "../storage/baseline-table.js";
import { exec } from "./exec.js";
import { type Attempt, unjournalled } from "./journal.js";
import { sandboxNotFound } from "./leases.js";
import type { LiveSandbox } from "./live-sandbox.js";
import type { Principal, Registry } from "./registry.js";

/** Operations whose time grows with the amount of data. The others have the connection's default deadline. */
const BULK = /^(tree\.|files\.(read|write|writeMany|remove)$)/;
const BULK_DEADLINE_MS = 30 * 60_000;

interface Call extends CallOptions {
  sandbox: LiveSandbox;
  /** Runs the call through the journal, if it has a key and changes something. */
  record<T>(run: (attempt: Attempt) => Promise<T>): Promise<T>;
}

type OwnName = Exclude<OperationName, BoxOperationName | "sandbox.open">;
type OwnHandlers = { [Name in OwnName]: (input: Parsed<Name>, call: Call) => Promise<Output<Name>> };

/** The one path that every call takes: validate, authorise, lease, journal, handle. */
export class Dispatcher {
  private readonly inFlight = new Set<Promise<unknown>>();
  private closed?: FumehoodError;

  private readonly own: OwnHandlers = {
    exec: ({ timeoutMs = this.registry.services.settings.commandTimeoutMs, ...command }, call) =>
      exec(call.sandbox, { ...command, timeoutMs }, call, call.record),
    "sandbox.info": (_, { sandbox }) => this.describe(sandbox),
    "sandbox.markPrepared": (_, { sandbox }) => sandbox.change({ prepared: 1 }).then(() => ({})),
    "sandbox.destroy": (_, { sandbox }) => sandbox.destroy().then(() => ({})),
    "baseline.get": async ({ origin }, { sandbox }) => ({ entries: await this.baselines.get(sandbox.row.id, origin) }),
    "baseline.set": ({ origin, entries }, { sandbox }) =>
      this.baselines.set(sandbox.row.id, origin, entries).then(() => ({})),
  };

  constructor(
    private readonly registry: Registry,
    private readonly baselines: BaselineTable,
  ) {}

  dispatch<Name extends OperationName>(
    principal: Principal,
    operation: Name,
    input: Input<Name>,
    options: DispatchOptions = {},
  ): Promise<Output<Name>> {
    const result = this.handle(principal, operation, input, options);
    const leave = (): boolean => this.inFlight.delete(settled);
    const settled: Promise<unknown> = result.then(leave, leave);
    this.inFlight.add(settled);
    return result as Promise<Output<Name>>;
  }

  /** Refuses new calls, and ends those in flight by stopping their containers. */
  async close(): Promise<void> {
    this.closed = new FumehoodError("closed", "Fumehood has been closed.");
    await this.registry.close(this.closed);
    await Promise.all(this.inFlight);
  }

  private async handle(
    principal: Principal,
    name: OperationName,
    given: unknown,
    options: DispatchOptions,
  ): Promise<unknown> {
    if (this.closed) throw this.closed;
    const operation: Operation = operations[name];
    const input = parseInput(operation.input, given, `input for ${name}`);
    if (name === "sandbox.open") return this.describe(await this.registry.open(principal, input));

    const sandbox = await this.registry.get(principal, options.sandbox);
    const { key, signal } = options;
    // One signal often covers many calls at once, which Node would warn of as a leak.
    if (signal) setMaxListeners(0, signal);
    const record: Call["record"] = (run) =>
      key !== undefined && operation.changes
        ? this.registry.services.journal.once({ sandboxId: sandbox.row.id, key, request: [name, input], signal }, run)
        : run(unjournalled());
    const call = { ...options, sandbox, record };
    if (name in this.own) return this.own[name as OwnName](input as never, call);
    return this.passToBox(name as BoxOperationName, input, call, !operation.changes);
  }

  private async passToBox(name: BoxOperationName, input: object, call: Call, repeatable: boolean): Promise<unknown> {
    const { sandbox, body, signal } = call;
    const sink: Sink | undefined =
      call.sink &&
      ((bytes, side) => {
        repeatable = false;
        return call.sink?.(bytes, side);
      });
    const deadlineMs = BULK.test(name) ? BULK_DEADLINE_MS : undefined;
    try {
      return await call.record((attempt) =>
        sandbox.use(signal, async (container) => {
          if (await attempt.begin()) return container.call(name, input as never, { body, sink, signal, deadlineMs });
          throw new FumehoodError("sandbox_lost", "An earlier try of this call was cut off, so it was not run again.");
        }),
      );
    } catch (error) {
      if (!FumehoodError.isInstance(error)) throw error;
      if (error.code === "sandbox_lost" && repeatable) return this.passToBox(name, input, call, false);
      const missingFromTmp = error.code === "file_not_found" && error.reason.startsWith(`'${TMP}/`);
      if (error.code !== "sandbox_lost" && !missingFromTmp) throw error;
      // The loss explains this failure, so now is the time to tell of it.
      await sandbox.settled();
      const loss = await sandbox.takeNotice();
      throw loss ? new FumehoodError(error.code, `${error.reason} ${loss}`, { hint: error.hint }) : error;
    }
  }

  private async describe(sandbox: LiveSandbox): Promise<SandboxInfo> {
    const { table, settings } = this.registry.services;
    const row = await table.get(sandbox.row.id);
    if (!row) throw sandboxNotFound();
    const { id, name, containerId, createdAt, spec } = row;
    const image = spec.image ?? settings.image;
    return { id, name, containerId, image, limits: spec.limits, prepared: row.prepared === 1, createdAt };
  }
}
