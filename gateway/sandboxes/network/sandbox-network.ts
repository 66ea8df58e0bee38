import { setTimeout as sleep } from "node:timers/promises";
import type { Gate } from "../../egress/gate.js";
import type { Route } from "../../egress/outbound.js";
import type { IncomingCall } from "../../protocol/channel.js";
import { FumehoodError } from "../../protocol/errors.js";
import { type HostPattern, matches, nameOf, type Target } from "../../protocol/hosts.js";
import type { SandboxRow } from "../../storage/sandbox-table.js";
import type { Container } from "../container.js";
import type { Services } from "../services.js";
import { networkVariables } from "./variables.js";

/** A box that connects in a loop must not fill the audit trail. Past a burst, each entry makes it wait this long. */
const PACE_MS = { allowed: 1, failed: 100, burst: 10_000 };
const MAX_TOLD = 3;
/** Made once, as a stack trace for each connection is costly. */
const ENDED = new DOMException("The connection has ended.", "AbortError");
let proxy: Promise<typeof import("../../egress/proxy.js")> | undefined;

/** One sandbox's way out: it decides on each connection, records that, and keeps the refusals for the caller. */
export class SandboxNetwork {
  /** Each open connection, with the target that it last asked for. */
  private readonly open = new Map<AbortController, Target | undefined>();
  private readonly refusals = new Map<string, FumehoodError>();
  private opened?: { allow: string[]; patterns: HostPattern[] };
  private paidUntil = 0;

  constructor(
    private readonly sandbox: { row: SandboxRow },
    private readonly services: Services,
  ) {}

  /** What a command is given beside its own variables. By then the container trusts the gateway's CA. */
  async variablesFor(container: Container): Promise<Record<string, string>> {
    await this.equip(container);
    return networkVariables(this.patterns, await this.services.secrets.list(this.sandbox.row));
  }

  async equip(container: Container | undefined): Promise<void> {
    if (!container || container.hasCertificates || this.patterns.length === 0) return;
    const { settings, egress } = this.services;
    const certificates = [...settings.egress.certificates, await egress.authority.certificate()];
    await container.call("network.trust", { certificates });
    container.hasCertificates = true;
  }

  /** Ends the connections that the list no longer allows. */
  enforce(): void {
    for (const [connection, target] of this.open) if (target && !this.allows(target)) connection.abort();
  }

  async serve(call: IncomingCall): Promise<void> {
    proxy ??= import("../../egress/proxy.js");
    const { serveProxy } = await proxy;
    const connection = new AbortController();
    const signal = AbortSignal.any([connection.signal, call.signal]);
    const gate: Gate = {
      signal,
      admit: (target, traffic) => this.admit(target, traffic, connection, signal),
      secretsFor: (target) => this.services.secrets.openFor(this.sandbox.row, target),
      noteSecretsUsed: (target, request) => this.record("secret.use", { ...target, ...request }, "ok", signal),
      noteFailure: (target, error) => {
        if (this.refusals.size < MAX_TOLD) this.refusals.set(nameOf(target), error);
        return this.record("network.connect", target, error.code, signal);
      },
    };
    try {
      await serveProxy(call, gate, this.services.egress);
    } finally {
      this.open.delete(connection);
      connection.abort(ENDED);
    }
  }

  /** Why connections have failed since the last time that this was asked. */
  takeNotice(): string | undefined {
    if (this.refusals.size === 0) return undefined;
    const errors = [...this.refusals.values()];
    this.refusals.clear();
    const hints = new Set(errors.map(({ hint }) => hint));
    return [...errors.map(({ reason }) => reason), ...hints].join(" ");
  }

  private get patterns(): HostPattern[] {
    const { allow } = this.sandbox.row.spec;
    if (!allow) return [];
    if (this.opened?.allow !== allow) this.opened = { allow, patterns: this.services.allowLists.patternsOf(allow) };
    return this.opened.patterns;
  }

  private allows(target: Target): boolean {
    return this.patterns.some((pattern) => matches(pattern, target));
  }

  /** The list comes first: even to look a name up would carry it out. */
  private async admit(
    target: Target,
    traffic: "tunnel" | "plain",
    connection: AbortController,
    signal: AbortSignal,
  ): Promise<Route> {
    if (!this.allows(target)) {
      const mayAsk = this.services.allowLists.permits({ host: target.host, ports: [target.port] });
      const hint = mayAsk ? undefined : "The gateway's operator would first have to add it to egress.hosts.";
      throw new FumehoodError("host_not_allowed", `The sandbox may not reach ${nameOf(target)}.`, { hint });
    }
    this.open.set(connection, target);
    const route = await this.services.egress.outbound.route(target, traffic, signal);
    const way = route.proxy ? { proxy: route.proxy.host } : { addresses: route.addresses };
    await this.record("network.connect", { ...target, ...way }, "ok", signal);
    return route;
  }

  private async record(operation: string, detail: object, outcome: string, signal: AbortSignal): Promise<void> {
    const { row } = this.sandbox;
    while (this.paidUntil > Date.now()) await sleep(this.paidUntil - Date.now(), null, { signal });
    const startedAt = Date.now();
    this.paidUntil =
      Math.max(this.paidUntil, startedAt - PACE_MS.burst) + PACE_MS[outcome === "ok" ? "allowed" : "failed"];
    await this.services.audit.add({
      tenant: row.tenant,
      owner: row.owner,
      sandbox: row,
      operation,
      detail,
      outcome,
      startedAt,
    });
  }
}
