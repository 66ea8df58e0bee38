import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { FumehoodError, sentence } from "../../protocol/errors.js";

export interface Endpoint {
  /** As DOCKER_HOST spells it. */
  url: string;
  /** Holds ca.pem, cert.pem and key.pem. */
  tlsFolder?: string;
}

/** Where `npm run setup` puts the engine that it starts on a machine that has none. */
export const PRIVATE_ENGINE_SOCKET = "/run/fumehood/docker.sock";

/** An engine that was asked for is the only one tried: on another, every sandbox's files would be missing. */
export function engineEndpoints(
  host: string | undefined,
  home: string,
  dockerFolder: string,
  env: NodeJS.ProcessEnv,
): Endpoint[] {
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

/** One of the Docker command line's files. */
export function readJson<Shape>(folder: string, name: string): Shape | undefined {
  const file = join(folder, name);
  if (!existsSync(file)) return undefined;
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync(file)).trim() || "{}");
  } catch (error) {
    const hint = "Repair it, or set DOCKER_HOST.";
    throw new FumehoodError("invalid_input", `${file} cannot be read: ${sentence(error)}`, { hint });
  }
}
