import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import * as z from "zod";
import { MIN_KEY_CHARS } from "./egress/master-key.js";
import type { OutboundSettings } from "./egress/outbound.js";
import { extraCertificates, proxies } from "./egress/upstream.js";
import { type Endpoint, engineEndpoints } from "./engine/docker/endpoints.js";
import type { BuildNetwork } from "./engine/docker/image.js";
import { clusterSettings } from "./engine/kubernetes/settings.js";
import { BOUNDS } from "./protocol/bounds.js";
import { parsePattern } from "./protocol/hosts.js";
import {
  count,
  hostPattern,
  imageName,
  type Limits,
  limits,
  parseInput,
  path,
  withLimits,
} from "./protocol/schemas.js";
import type { Location } from "./storage/open.js";

const DEFAULT_LIMITS: Limits = { memoryMb: 1024, cpus: 2, processes: 512, diskMb: 4096 };
const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;
export const duration = z.number().positive();

const hostOrRange = z
  .string()
  .refine(
    (entry) => z.union([z.cidrv4(), z.cidrv6(), z.ipv6()]).safeParse(entry).success || parsePattern(entry),
    "Write a host, like git.internal or 10.0.0.5:8443, or a range, like 10.0.0.0/8",
  );

const egress = z.strictObject({
  /** What sandboxes may be allowed, beside the groups. By default that is nothing on a gateway, and otherwise all. */
  hosts: z.array(hostPattern).optional(),
  groups: z.record(z.string().regex(/^[\w-]+$/), z.array(hostPattern)).default({}),
  /** What may be reached though it is on a private or local network. A sandbox must still be allowed it. */
  private: z.array(hostOrRange).default([]),
  /** Instead of HTTPS_PROXY and HTTP_PROXY. */
  proxy: z.url({ protocol: /^https?$/ }).optional(),
  /** A PEM file of CAs to trust, beside those of SSL_CERT_FILE and NODE_EXTRA_CA_CERTS. */
  ca: path.optional(),
});

export const openOptions = z.strictObject({
  /** Holds the database. Processes that share it share sandbox names. */
  dataDir: path.optional(),
  /** A PostgreSQL database to use instead of SQLite. */
  databaseUrl: z
    .string()
    .regex(/^postgres(ql)?:\/\//, "Expected postgres://user:password@host/database")
    .optional(),
  /** An S3-compatible bucket for snapshots, instead of the data folder. */
  snapshotStore: z
    .strictObject({
      bucket: path,
      prefix: z.string().default(""),
      /** For any other than AWS. */
      endpoint: z.url({ protocol: /^https?$/ }).optional(),
      region: path.optional(),
    })
    .optional(),
  /** The engine's address, as DOCKER_HOST would spell it. */
  dockerHost: path.optional(),
  /** Runs sandboxes as pods, instead of on Docker. */
  kubernetes: clusterSettings.optional(),
  /** For sandboxes that do not choose one. */
  image: imageName.optional(),
  egress: egress.prefault({}),
  /** One of the engine's runtimes, instead of its default. */
  runtime: path.optional(),
  /** For sandboxes that do not set their own. */
  limits: limits.partial().optional(),
  /** How many started containers wait for new sandboxes. */
  pool: z.strictObject({ size: count.default(2) }).prefault({}),
  /** The pool included. Calls that need one more wait. */
  maxContainers: z.int().min(1).default(32),
  /** For commands that do not set `timeoutMs`. */
  commandTimeoutMs: duration.max(BOUNDS.timeoutMs).default(5 * MINUTE),
  /** A sandbox that is idle for this long loses its container and keeps its files. */
  idleTimeoutMs: duration.default(15 * MINUTE),
  /** A container that hears from no gateway for this long removes itself. */
  orphanTimeoutMs: duration.min(3000).max(BOUNDS.timeoutMs).default(MINUTE),
  /** If set, a named sandbox that is unused for this long is destroyed, files and all. */
  retentionMs: duration.optional(),
  /** An idempotency key and its result are remembered for this long. */
  journalRetentionMs: duration.default(7 * DAY),
  auditRetentionMs: duration.default(90 * DAY),
  /** How often old entries expire, and what dead processes left behind is removed. */
  sweepEveryMs: duration
    .min(100)
    .max(60 * MINUTE)
    .default(MINUTE),
  /** Sandboxes may not write the engine's disk fuller than this. */
  minFreeDiskMb: count.default(1024),
  /** Told of the steps of an image's build or pull. By default they go to stderr. */
  onProgress: z
    .custom<(line: string) => void>((value) => typeof value === "function", "Expected a function")
    .optional(),
});

export type OpenOptions = z.input<typeof openOptions>;

export interface Config extends z.output<typeof openOptions> {
  dataDir: string;
  limits: Limits;
  onProgress: (line: string) => void;
  /** Where an engine may be, in order. */
  endpoints: Endpoint[];
  buildNetwork: BuildNetwork;
  /** Holds the user's credentials for registries. */
  dockerFolder: string;
  egress: z.output<typeof egress> & OutboundSettings;
  /** Instead of the key in the data folder. */
  secretsKey?: string;
}

const location = openOptions.pick({ dataDir: true, databaseUrl: true });

export function loadLocation(options: z.input<typeof location>, env = process.env): Location {
  const { dataDir = env.FUMEHOOD_DATA_DIR, databaseUrl = env.FUMEHOOD_DATABASE_URL } = parseInput(
    location,
    options,
    "options",
  );
  const dataHome = env.XDG_DATA_HOME || join(env.HOME || homedir(), ".local/share");
  return {
    dataDir: resolve(dataDir || join(dataHome, "fumehood")),
    databaseUrl: parseInput(location.shape.databaseUrl, databaseUrl || undefined, "FUMEHOOD_DATABASE_URL"),
  };
}

export function loadConfig(options: OpenOptions = {}, env: NodeJS.ProcessEnv = process.env): Config {
  const given = parseInput(openOptions, options, "options for Fumehood.open");
  const home = env.HOME || homedir();
  const dockerFolder = env.DOCKER_CONFIG || join(home, ".docker");
  return {
    ...given,
    ...loadLocation({ dataDir: given.dataDir, databaseUrl: given.databaseUrl }, env),
    limits: withLimits(DEFAULT_LIMITS, given.limits),
    onProgress: given.onProgress ?? ((line) => process.stderr.write(`${line}\n`)),
    endpoints: engineEndpoints(given.dockerHost ?? env.DOCKER_HOST, home, dockerFolder, env),
    buildNetwork: buildNetwork(env),
    dockerFolder,
    egress: {
      ...given.egress,
      proxies: proxies(given.egress.proxy, env),
      certificates: extraCertificates(given.egress.ca, env),
    },
    secretsKey: parseInput(
      z.string().min(MIN_KEY_CHARS).optional(),
      env.FUMEHOOD_SECRETS_KEY || undefined,
      "FUMEHOOD_SECRETS_KEY",
    ),
  };
}

/** What the command line takes from the environment. */
export function commandLineDefaults(
  env = process.env,
): Partial<Record<"url" | "token" | "user" | "config" | "editor" | "peerAddress", string>> {
  const [url, token, user, config, peerAddress] = ["URL", "TOKEN", "USER", "CONFIG", "PEER_ADDRESS"].map(
    (name) => env[`FUMEHOOD_${name}`] || undefined,
  );
  return { url, token, user, config, peerAddress, editor: env.VISUAL || env.EDITOR || undefined };
}

/** The providers' clients read the keys themselves. */
export function modelEnvironment(env = process.env): {
  model?: string;
  hasAnthropicKey: boolean;
  hasOpenAiKey: boolean;
  openAiUrl?: string;
} {
  return {
    model: env.FUMEHOOD_MODEL || undefined,
    hasAnthropicKey: Boolean(env.ANTHROPIC_API_KEY),
    hasOpenAiKey: Boolean(env.OPENAI_API_KEY),
    openAiUrl: env.OPENAI_BASE_URL || undefined,
  };
}

export function withoutModelKeys(text: string, env = process.env): string {
  const keys = [env.ANTHROPIC_API_KEY, env.OPENAI_API_KEY].filter((key): key is string => (key?.length ?? 0) >= 8);
  return keys.reduce((rest, key) => rest.replaceAll(key, "[key]"), text);
}

function buildNetwork(env: NodeJS.ProcessEnv): BuildNetwork {
  const proxies = ["http_proxy", "https_proxy", "no_proxy"].flatMap((name) => [name, name.toUpperCase()]);
  const args = Object.fromEntries(
    [...proxies, "PIP_INDEX_URL"].flatMap((name) => (env[name] ? [[name, env[name]]] : [])),
  );
  return { args, caFile: [env.SSL_CERT_FILE, env.NODE_EXTRA_CA_CERTS].find((file) => file && existsSync(file)) };
}
