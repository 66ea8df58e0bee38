import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { parse } from "yaml";
import * as z from "zod";
import { type HostedAgent, hostedAgent } from "../agent/settings.js";
import { type Config, commandLineDefaults, duration, loadConfig, openOptions } from "../config.js";
import { BOUNDS } from "../protocol/bounds.js";
import { FumehoodError, sentence } from "../protocol/errors.js";
import { fileError } from "../protocol/file-errors.js";
import type { Target } from "../protocol/hosts.js";
import { count, type Limits, limits, parseInput, path, tenant, withLimits } from "../protocol/schemas.js";
import { DEFAULT_PORT } from "../protocol/socket-channel.js";
import type { Policy } from "../sandboxes/settings.js";

const positive = z.int().min(1);
const quota = z.strictObject({
  containers: positive,
  sandboxes: count,
  snapshotsMb: count,
  /** Sandboxes that wait for a container. */
  queue: count,
  /** In flight at once. */
  calls: positive,
  callsPerSecond: positive,
  runs: count,
  connections: positive,
});
export type ServerQuota = z.output<typeof quota>;

const serverOptions = z.strictObject({
  host: path.default("127.0.0.1"),
  port: z.int().min(0).max(65_535).default(DEFAULT_PORT),
  /** PEM files. */
  tls: z.strictObject({ cert: path, key: path }).optional(),
  /** The names under which clients reach the gateway. Addresses and localhost need no entry. */
  allowedHosts: z.array(z.hostname().toLowerCase()).default([]),
  /** Web pages that may call the gateway from a browser. */
  allowedOrigins: z.array(z.url({ protocol: /^https?$/ }).transform((url) => new URL(url).origin)).default([]),
  /** Where other gateways on the same database reach this one. Without it, it runs alone. */
  peerAddress: path.optional(),
  agent: hostedAgent.default({}),
  /** The most that a sandbox may ask for. By default that is `limits`. */
  maxLimits: limits.partial().optional(),
  /** What a sandbox may choose instead of `image` and `runtime`. An entry may end with `*`. */
  images: z.array(path).default([]),
  runtimes: z.array(path).default([]),
  /** By default twice `minFreeDiskMb`, which leaves the sandboxes that exist some room. */
  newSandboxFreeDiskMb: count.optional(),
  /** For each tenant, unless `tenants` says otherwise. */
  quota: quota.partial().optional(),
  tenants: z.record(tenant, quota.partial()).default({}),
  /** How long SIGTERM waits for calls that could not be picked up again. */
  drainTimeoutMs: duration.max(BOUNDS.timeoutMs).default(25_000),
  /** A connection that is silent for three of these is closed. */
  heartbeatMs: duration.min(10).max(BOUNDS.timeoutMs).default(10_000),
  logLevel: z.enum(["debug", "info", "warn", "error"]).default("info"),
});
const configFile = serverOptions.extend(openOptions.omit({ onProgress: true }).shape).extend({
  // Long enough for an upgrade, with its install and its image build.
  orphanTimeoutMs: openOptions.shape.orphanTimeoutMs.unwrap().default(300_000),
});

export interface ServerSettings extends z.output<typeof serverOptions> {
  config: Config;
  peer?: Target;
  policy: Policy & { quotaOf(tenant: string): ServerQuota };
}

/** Flags outrank the file. The file's own paths are relative to it. */
export interface Flags {
  config?: string;
  agent?: string;
  dataDir?: string;
  host?: string;
  port?: number;
}

export function loadServerSettings(flags: Flags): ServerSettings {
  const { config: file = commandLineDefaults().config, dataDir, host, port } = flags;
  const what = file ? `config in ${file}` : "options";
  const inFile = parseInput(configFile, file ? readYaml(file) : {}, what);
  const given = parseInput(configFile, { ...inFile, host: host ?? inFile.host, port: port ?? inFile.port }, "options");
  const located = (name: string): string => resolve(dirname(file ?? "."), name);

  const { kubernetes } = given;
  const config = loadConfig({
    ...z.object(openOptions.shape).parse(given),
    egress: { ...given.egress, ca: given.egress.ca && located(given.egress.ca) },
    kubernetes: kubernetes && { ...kubernetes, kubeconfig: kubernetes.kubeconfig && located(kubernetes.kubeconfig) },
    dataDir: dataDir ?? (given.dataDir && located(given.dataDir)),
  });
  const maxLimits = withLimits(config.limits, given.maxLimits);
  refuseDefaultsAbove(config.limits, maxLimits, what);
  const defaults: ServerQuota = {
    // Running commands cannot be made to give way, so some room is always kept for the other tenants.
    containers: Math.ceil(0.75 * config.maxContainers),
    ...{ sandboxes: 10_000, queue: 1000, calls: 2000, callsPerSecond: 5000, connections: 500, runs: 200 },
    snapshotsMb: 20_480,
    ...given.quota,
  };
  const quotas = new Map(Object.entries(given.tenants).map(([name, own]) => [name, { ...defaults, ...own }]));
  return {
    ...given,
    agent: locatedAgent(given.agent, located, flags.agent),
    tls: given.tls && { cert: located(given.tls.cert), key: located(given.tls.key) },
    config,
    peer: peerOf(commandLineDefaults().peerAddress ?? given.peerAddress, config),
    policy: {
      maxLimits,
      images: given.images,
      runtimes: given.runtimes,
      newSandboxFreeDiskMb: given.newSandboxFreeDiskMb ?? 2 * config.minFreeDiskMb,
      quotaOf: (name) => quotas.get(name) ?? defaults,
    },
  };
}

function peerOf(address: string | undefined, { databaseUrl, secretsKey, snapshotStore }: Config): Target | undefined {
  if (address === undefined) return undefined;
  // Kubernetes gives a pod's IPv6 address without brackets.
  const url = URL.parse(`tcp://${address.replace(/^([\da-f]*:[\da-f:]*):(\d+)$/i, "[$1]:$2")}`);
  if (!url?.port || url.pathname || /^(0\.0\.0\.0|\[::\])$/.test(url.hostname)) {
    throw new FumehoodError("invalid_input", `The peerAddress '${address}' is not a host and a port.`, {
      hint: "Write the address at which other gateways reach this one, like 10.0.0.5:7412.",
    });
  }
  const shared = { FUMEHOOD_DATABASE_URL: databaseUrl, FUMEHOOD_SECRETS_KEY: secretsKey, snapshotStore };
  const missing = Object.entries(shared).flatMap(([name, value]) => (value ? [] : name));
  if (missing.length === 0) return { host: url.hostname, port: Number(url.port) };
  throw new FumehoodError("invalid_input", `A gateway with a peerAddress also needs ${missing.join(" and ")}.`, {
    hint: "Give every gateway the same.",
  });
}

function locatedAgent(agent: HostedAgent, located: (name: string) => string, flag?: string): HostedAgent {
  const module = flag ? resolve(flag) : agent.module && located(agent.module);
  const routes = Object.entries(agent.filesystem ?? {}).map(([prefix, route]) => [
    prefix,
    typeof route === "object" ? { folder: located(route.folder) } : route,
  ]);
  return { ...agent, ...(module && { module }), ...(agent.filesystem && { filesystem: Object.fromEntries(routes) }) };
}

/** JSON is YAML too. */
function readYaml(file: string): unknown {
  try {
    return parse(readFileSync(file, "utf8")) ?? {};
  } catch (error) {
    if ("syscall" in (error as object)) throw fileError(error, file);
    const problem = sentence(sentence(error).split(":\n")[0]);
    throw new FumehoodError("invalid_input", `${file} is not valid YAML or JSON: ${problem}`);
  }
}

function refuseDefaultsAbove(defaults: Limits, most: Limits, what: string): void {
  const name = limits.keyof().options.find((name) => defaults[name] > most[name]);
  if (!name) return;
  const reason = `Invalid ${what}: maxLimits.${name} is below limits.${name}, which is ${defaults[name]}.`;
  throw new FumehoodError("invalid_input", reason, { hint: `Set limits.${name} too.` });
}
