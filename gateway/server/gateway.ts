import { type AddressInfo, isIPv6 } from "node:net";
import type { FastifyInstance } from "fastify";
import { LazyAgentService } from "../agent/lazy-service.js";
import { type Host, openHost } from "../host.js";
import { FumehoodError, sentence } from "../protocol/errors.js";
import { openStorage } from "../storage/open.js";
import { RunTable } from "../storage/run-table.js";
import { SandboxTable } from "../storage/sandbox-table.js";
import { TokenTable } from "../storage/token-table.js";
import { Calls, restarting } from "./calls.js";
import { lockData } from "./data-lock.js";
import { createHttpServer } from "./http.js";
import { localTokens } from "./local-tokens.js";
import { Monitor } from "./monitor.js";
import type { PeerGateways } from "./peers/peer-gateways.js";
import type { ServerSettings } from "./settings.js";
import { Sockets } from "./sockets.js";
import { ThreadsApi } from "./threads-api.js";
import { Throttle } from "./throttle.js";
import { Tokens, tokenRevoked } from "./tokens.js";

/** `fumehood token revoke` may write to the database behind our back. */
const REVOCATION_CHECK_MS = 500;

/** `fumehood serve`: the sandboxes of one data folder, behind tokens. */
export class Gateway {
  readonly throttle: Throttle;
  readonly calls: Calls;
  readonly sockets = new Sockets(this);
  readonly threads = new ThreadsApi(this);
  private http?: FastifyInstance;
  private readonly timers: NodeJS.Timeout[];

  private constructor(
    readonly settings: ServerSettings,
    readonly host: Host,
    readonly tokens: Tokens,
    readonly monitor: Monitor,
    readonly agent: LazyAgentService,
    private readonly unlock: () => void,
    readonly peers?: PeerGateways,
  ) {
    this.throttle = new Throttle(settings.policy.quotaOf, peers);
    this.calls = new Calls(host.dispatcher, this.throttle, monitor);
    monitor.watch(host.registry, () => this.sockets.sessions.size);
    const every = (ms: number, work: () => Promise<void>): NodeJS.Timeout =>
      setInterval(() => work().catch((error) => monitor.backgroundFailure(error)), ms);
    this.timers = [
      every(REVOCATION_CHECK_MS, () => this.endRevoked()),
      every(settings.config.sweepEveryMs, () => this.touchSessions()),
      ...(peers ? [every(settings.config.sweepEveryMs, () => this.adoptRuns())] : []),
    ];
    peers?.serve(this);
  }

  /** Adopts what the last gateway left running. Nothing is served until `listen`. */
  static async open(settings: ServerSettings): Promise<Gateway> {
    const { config, peer } = settings;
    const unlock = await lockData(config, peer !== undefined);
    const monitor = new Monitor(settings.logLevel);
    const peers = peer && new (await import("./peers/peer-gateways.js")).PeerGateways(settings, monitor);
    try {
      if (peer) await peers?.join(peer);
      return await Gateway.openLocked(settings, monitor, unlock, peers);
    } catch (error) {
      await peers?.leave();
      unlock();
      throw error;
    }
  }

  private static async openLocked(
    settings: ServerSettings,
    monitor: Monitor,
    unlock: () => void,
    peers?: PeerGateways,
  ): Promise<Gateway> {
    const { config, policy } = settings;
    const storage = peers?.members.storage ?? (await openStorage(config, "gateway"));
    if (!peers) await new SandboxTable(storage.database).takeOver();
    const tokens = new Tokens(new TokenTable(storage.database));
    const agent = new LazyAgentService(() => host, settings.agent, settings.heartbeatMs);
    const host: Host = await openHost(config, storage, {
      policy,
      peers,
      observer: monitor,
      handlers: {
        ...agent.handlers,
        "stats.gateway": async (_, { registry }) => monitor.stats(registry),
        "token.create": (input) => tokens.create(input),
        "token.list": async () => ({ tokens: await tokens.list() }),
        async "token.revoke"({ id }, { principal }) {
          const revoked = await tokens.revoke(id);
          // A token that revokes itself still gets the answer.
          if (id !== principal.token) await gateway.endRevoked();
          return revoked;
        },
      },
    });
    const gateway: Gateway = new Gateway(settings, host, tokens, monitor, agent, unlock, peers);
    return gateway;
  }

  /** Refuses an agent that cannot work as it is set up, and carries on the runs that the last gateway left. */
  async startAgent(): Promise<void> {
    if (Object.keys(this.settings.agent).length > 0) await (await this.agent.get()).check();
    await this.adoptRuns();
  }

  async adoptRuns(): Promise<void> {
    if (this.calls.draining || (await new RunTable(this.host.registry.services.database).active()).length === 0) return;
    await (await this.agent.get()).runs.recoverAll();
    await this.endRevoked();
  }

  /** Returns its address. */
  async listen(): Promise<string> {
    const { host, port, tls } = this.settings;
    try {
      this.http = createHttpServer(this);
      await this.http.listen({ host, port });
    } catch (cause) {
      if (FumehoodError.isInstance(cause)) throw cause;
      const hint = this.http
        ? "Choose another with --port or --host."
        : "Check that tls names a certificate and its key, as PEM.";
      throw new FumehoodError("invalid_input", `Could not listen on ${host}:${port}: ${sentence(cause)}`, {
        hint,
        cause,
      });
    }
    return `${tls ? "https" : "http"}://${isIPv6(host) ? `[${host}]` : host}:${(this.http.server.address() as AddressInfo).port}`;
  }

  /** Undefined if there has ever been one. */
  async firstAdminToken(): Promise<string | undefined> {
    if ((await this.tokens.list()).some(({ role }) => role === "admin")) return undefined;
    return (await localTokens(this.host.registry.services.database).create({ role: "admin" })).token;
  }

  /** Drains, and leaves the containers running. */
  async close(): Promise<void> {
    const { drainTimeoutMs } = this.settings;
    const left = this.agent.loaded?.leave(restarting(), drainTimeoutMs);
    this.host.registry.services.admission.close(restarting());
    await Promise.all([left, this.calls.drain(drainTimeoutMs)]);
    for (const timer of this.timers) clearInterval(timer);
    // Lets the last answers be written.
    await new Promise(setImmediate);
    await this.sockets.closeAll();
    await this.host.close(restarting(), async () => this.peers?.leave());
    await this.http?.close();
    this.unlock();
  }

  private async endRevoked(): Promise<void> {
    const { calls, sockets, threads, agent } = this;
    const callers = [...calls.inFlight, ...sockets.sessions.values()].map(({ principal }) => principal);
    const inUse = [...callers, ...threads.open.values()].flatMap(({ token }) => token ?? []);
    for (const token of new Set([...inUse, ...(agent.loaded?.tokens ?? [])])) {
      if (!(await this.tokens.isRevoked(token))) continue;
      for (const call of calls.inFlight) if (call.principal.token === token) call.cancel(tokenRevoked());
      for (const [response, principal] of threads.open) if (principal.token === token) response.destroy();
      this.sockets.closeRevoked(token);
      this.monitor.log.info({ token }, "token revoked");
      await agent.loaded?.cancelRunsOf(token);
    }
  }

  private async touchSessions(): Promise<void> {
    for (const session of this.sockets.sessions.keys()) await this.host.registry.services.table.touchSession(session);
  }
}
