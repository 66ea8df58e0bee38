import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { z } from "zod";
import type { Endpoint } from "./engine/docker/client.js";
import type { BuildNetwork } from "./engine/docker/image.js";
import { BOUNDS } from "./protocol/bounds.js";
import { FumehoodError, sentence } from "./protocol/errors.js";
import { count, type Limits, limits, parseInput, path, withLimits } from "./protocol/schemas.js";
import type { Location } from "./storage/open.js";

/** Where `npm run setup` puts the engine that it starts on a machine that has none. */
export const PRIVATE_ENGINE_SOCKET = "/run/fumehood/docker.sock";

const DEFAULT_LIMITS: Limits = { memoryMb: 1024, cpus: 2, processes: 512, diskMb: 4096 };
const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;
export const duration = z.number().positive();

export const openOptions = z.strictObject({
  /** Holds the database. Processes that share it share sandbox names. */
  dataDir: path.optional(),
  /** A PostgreSQL database to use instead of SQLite. */
  databaseUrl: z
    .string()
    .regex(/^postgres(ql)?:\/\//, "Expected postgres://user:password@host/database")
    .optional(),
  /** The engine's address, as DOCKER_HOST would spell it. */
  dockerHost: path.optional(),
  /** An image built FROM the default one. */
  image: path.optional(),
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
  /** Told of an image build's steps. By default they go to stderr. */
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
  return {
    ...given,
    ...loadLocation({ dataDir: given.dataDir, databaseUrl: given.databaseUrl }, env),
    limits: withLimits(DEFAULT_LIMITS, given.limits),
    onProgress: given.onProgress ?? ((line) => process.stderr.write(`${line}\n`)),
    endpoints: engineEndpoints(given.dockerHost ?? env.DOCKER_HOST, home, env),
    buildNetwork: buildNetwork(env),
  };
}

/** What the command line takes from the environment. */
export function commandLineDefaults(
  env = process.env,
): Partial<Record<"url" | "token" | "user" | "config" | "editor", string>> {
  const [url, token, user, config] = ["URL", "TOKEN", "USER", "CONFIG"].map(
    (name) => env[`FUMEHOOD_${name}`] || undefined,
  );
  return { url, token, user, config, editor: env.VISUAL || env.EDITOR || undefined };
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

/** An engine that was asked for is the only one tried: on another, every sandbox's files would be missing. */
function engineEndpoints(host: string | undefined, home: string, env: NodeJS.ProcessEnv): Endpoint[] {
  const dockerFolder = env.DOCKER_CONFIG || join(home, ".docker");
  if (host)
    return [{ url: host, tlsFolder: env.DOCKER_CERT_PATH || (env.DOCKER_TLS_VERIFY ? dockerFolder : undefined) }];

  const context =
    env.DOCKER_CONTEXT || readJson<{ currentContext?: string }>(dockerFolder, "config.json")?.currentContext;
  if (context && context !== "default") return [contextEndpoint(dockerFolder, context)];

  if (process.platform === "win32") return [{ url: "npipe:////./pipe/docker_engine" }];
  const inHome = [".docker/run", ".docker/desktop", ".colima/default", ".orbstack/run", ".rd"];
  const sockets = [
    "/var/run/docker.sock",
    ...(env.XDG_RUNTIME_DIR ? [join(env.XDG_RUNTIME_DIR, "docker.sock")] : []),
    ...inHome.map((folder) => join(home, folder, "docker.sock")),
    PRIVATE_ENGINE_SOCKET,
  ];
  return sockets.map((socket) => ({ url: `unix://${socket}` }));
}

function contextEndpoint(dockerFolder: string, context: string): Endpoint {
  const id = createHash("sha256").update(context).digest("hex");
  type Meta = { Endpoints?: { docker?: { Host?: string } } };
  const url = readJson<Meta>(dockerFolder, `contexts/meta/${id}/meta.json`)?.Endpoints?.docker?.Host;
  if (!url) {
    const hint = "Choose another with `docker context use`, or set DOCKER_HOST.";
    throw new FumehoodError("engine_unavailable", `The Docker context '${context}' does not exist.`, { hint });
  }
  const tlsFolder = join(dockerFolder, "contexts/tls", id, "docker");
  return { url, tlsFolder: existsSync(tlsFolder) ? tlsFolder : undefined };
}

function readJson<Shape>(folder: string, name: string): Shape | undefined {
  const file = join(folder, name);
  if (!existsSync(file)) return undefined;
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync(file)).trim() || "{}");
  } catch (error) {
    const hint = "Repair it, or set DOCKER_HOST.";
    throw new FumehoodError("invalid_input", `${file} cannot be read: ${sentence(error)}`, { hint });
  }
}

function buildNetwork(env: NodeJS.ProcessEnv): BuildNetwork {
  const proxies = ["http_proxy", "https_proxy", "no_proxy"].flatMap((name) => [name, name.toUpperCase()]);
  const args = Object.fromEntries(
    [...proxies, "PIP_INDEX_URL"].flatMap((name) => (env[name] ? [[name, env[name]]] : [])),
  );
  return { args, caFile: [env.SSL_CERT_FILE, env.NODE_EXTRA_CA_CERTS].find((file) => file && existsSync(file)) };
}
