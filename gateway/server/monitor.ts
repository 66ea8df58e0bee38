import { destination, type Logger, pino } from "pino";
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry as Metrics } from "prom-client";
import { MIB } from "../protocol/bounds.js";
import { FumehoodError, isDisconnect } from "../protocol/errors.js";
import type { Operation } from "../protocol/operations/operation.js";
import { type Output, operations } from "../protocol/operations.js";
import type { EndedCall, Observer } from "../sandboxes/observer.js";
import { freeBytes } from "../sandboxes/policy.js";
import type { Registry } from "../sandboxes/registry.js";
import type { SandboxRow } from "../storage/sandbox-table.js";
import { History, PERIOD_MS } from "./history.js";

const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30, 300];

/** The JSON log and the Prometheus metrics. Neither holds a token, a command or a file's content. */
export class Monitor implements Observer {
  readonly log: Logger;
  readonly metrics = new Metrics();
  private history?: History;
  private readonly registers = [this.metrics];
  private readonly calls = new Counter({
    name: "fumehood_calls_total",
    help: "Calls that have ended, by their outcome: ok, a command's ending, or an error's code.",
    labelNames: ["operation", "outcome"],
    registers: this.registers,
  });
  private readonly durations = new Histogram({
    name: "fumehood_call_duration_seconds",
    help: "How long calls took, with any wait for a container.",
    labelNames: ["operation"],
    buckets: SECONDS,
    registers: this.registers,
  });
  private readonly lost = new Counter({
    name: "fumehood_containers_lost_total",
    help: "Containers that died or were given up while in use.",
    registers: this.registers,
  });

  constructor(level: string) {
    // If whatever reads the log stalls, lines are dropped, and calls go on.
    const output = destination({ dest: 1, sync: false, maxLength: 16 * MIB });
    const formatters = { level: (name: string) => ({ level: name }) };
    this.log = pino({ level, formatters, base: undefined, timestamp: pino.stdTimeFunctions.isoTime }, output);
    collectDefaultMetrics({ register: this.metrics });
  }

  call({ principal, name: operation, options, outcome, error, durationMs }: EndedCall): void {
    this.calls.inc({ operation, outcome });
    this.durations.observe({ operation }, durationMs / 1000);

    const { changes, unaudited }: Operation = operations[operation];
    const status = FumehoodError.isInstance(error) && !isDisconnect(error) ? error.status : 200;
    const isFault = status >= 500 || outcome === "failed";
    this.history?.noteCall(operation, durationMs, isFault);
    const level = isFault ? "error" : changes && !unaudited && status !== 429 ? "info" : "debug";
    if (!this.log.isLevelEnabled(level)) return;
    const { tenant, token } = principal;
    const [user, sandbox] = [options.user ?? principal.owner, options.sandbox].map(
      (text) => text?.slice(0, 200) || undefined,
    );
    const reason = isFault ? FumehoodError.from(error).reason : undefined;
    const ms = Math.round(durationMs * 10) / 10;
    this.log[level]({ operation, tenant, user, token, sandbox, outcome, ms, reason }, "call");
  }

  containerLost({ id, tenant }: SandboxRow, why: string): void {
    this.lost.inc();
    this.log.warn({ sandbox: id, tenant, why }, "container lost");
  }

  backgroundFailure(error: unknown): void {
    if (!isDisconnect(error)) this.log.warn({ reason: FumehoodError.from(error).reason }, "background work failed");
  }

  stats({ services: { settings } }: Registry): Output<"stats.gateway"> {
    const periods = this.history?.periods() ?? [];
    return { periodMs: PERIOD_MS, maxContainers: settings.maxContainers, periods };
  }

  watch(registry: Registry, connections: () => number): void {
    const { services, live } = registry;
    const containers = (pooled: boolean): number =>
      [...live.values()].filter(({ container, row }) => container && (row.tenant === "") === pooled).length;
    this.history = new History(() => ({
      containers: containers(false),
      pooled: containers(true),
      queued: services.admission.waiting,
    }));
    const gauges: Array<[name: string, help: string, read: () => number | Promise<number>]> = [
      ["containers", "Containers that sandboxes have.", () => containers(false)],
      ["containers_pooled", "Containers that wait in the pool.", () => containers(true)],
      ["containers_max", "The cap on containers.", () => services.settings.maxContainers],
      ["queue_length", "Sandboxes that wait for a container.", () => services.admission.waiting],
      ["connections", "Open WebSocket connections.", connections],
      [
        "disk_free_bytes",
        "Free space on the fuller of the engine's and the database's disks.",
        () => freeBytes(services),
      ],
      ["database_bytes", "The size of the database.", () => services.database.sizeBytes()],
    ];
    for (const [name, help, read] of gauges) {
      const gauge: Gauge = new Gauge({
        name: `fumehood_${name}`,
        help,
        registers: this.registers,
        collect: async () => gauge.set(await read()),
      });
    }
  }
}
