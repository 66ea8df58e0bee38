import { spawn } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { connect, isIP, type Socket } from "node:net";
import { join } from "node:path";
import { connect as connectTls } from "node:tls";
import { FumehoodError } from "../../protocol/errors.js";
import { withoutBrackets } from "../../protocol/hosts.js";
import type { Endpoint } from "./endpoints.js";

/** Returns the way to open a connection to the engine. */
export function connectorFor({ url, tlsFolder }: Endpoint): () => Socket {
  const path = /^(?:unix|npipe):\/\/(.+)/.exec(url)?.[1];
  if (path) return () => connect(path);

  const address = URL.parse(url.includes("://") ? url : `tcp://${url}`);
  if (!address?.hostname) {
    throw new FumehoodError("invalid_input", `'${url}' is not the address of a Docker engine.`, {
      hint: "Write it like unix:///var/run/docker.sock, tcp://host:2376 or ssh://user@host.",
    });
  }
  if (address.protocol === "ssh:")
    return () => throughSsh(`ssh://${address.username && `${address.username}@`}${address.host}`);
  const host = withoutBrackets(address.hostname);
  const target = { host, port: Number(address.port || (tlsFolder ? 2376 : 2375)), noDelay: true };
  if (!tlsFolder) return () => connect(target);
  const [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"]
    .map((name) => join(tlsFolder, name))
    .map((file) => (existsSync(file) ? readFileSync(file) : undefined));
  const servername = isIP(host) ? undefined : host;
  return () => connectTls({ ...target, servername, ca, cert, key });
}

/**
 * As Docker's command line does it, so that the user's keys, settings and known hosts apply. dockerode's own way checks
 * no host's key. What ssh has to say goes to stderr.
 */
function throughSsh(destination: string): Socket {
  const script = 'exec ssh -T -o BatchMode=yes -- "$0" docker system dial-stdio <&3 >&3 3>&-';
  const ssh = spawn("sh", ["-c", script, destination], { stdio: ["ignore", "ignore", "inherit", "pipe"] });
  const socket = ssh.stdio[3] as Socket;
  ssh.on("error", (error) => socket.destroy(error)).unref();
  return socket.on("close", () => ssh.kill());
}
