import { spawn } from "node:child_process";
import { existsSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DockerClient } from "../gateway/engine/docker/client.js";

const START_DEADLINE_MS = 60_000;
/** gVisor is there for sandboxes that ask for it, once the package runsc is installed. */
export const RUNTIMES = { runsc: { path: "runsc", runtimeArgs: ["--network=none"] } };

export interface EngineFolders {
  /** Images and volumes. */
  data: string;
  /** The socket, the pid file and the log. Keep it short: a socket's path is limited to about 100 characters. */
  run: string;
}

/**
 * Starts a dockerd of our own, as root, that leaves the machine's routes and firewall alone. Returns its address.
 * With `ownNetwork` it runs in a new network namespace, where it may have bridges.
 */
export async function startPrivateEngine({ data, run }: EngineFolders, { ownNetwork = false } = {}): Promise<string> {
  const url = `unix://${join(run, "docker.sock")}`;
  const log = join(run, "dockerd.log");
  mkdirSync(run, { recursive: true });
  // A daemon that was killed leaves pid files, and their numbers may be other processes' by now.
  for (const pidFile of [join(run, "pid"), join(run, "exec/containerd/containerd.pid")]) {
    if (!daemonIn(pidFile, run)) rmSync(pidFile, { force: true });
  }
  // The machine's own daemon.json could clash with these flags.
  writeFileSync(join(run, "daemon.json"), JSON.stringify({ runtimes: RUNTIMES }));

  const flags = [
    ...["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"],
    ...[`--data-root=${data}`, `--exec-root=${join(run, "exec")}`, `--pidfile=${join(run, "pid")}`],
    ...[`--config-file=${join(run, "daemon.json")}`, `--host=${url}`],
  ];
  const output = openSync(log, "w");
  const [program = "", ...words] = [...(ownNetwork ? ["unshare", "--net"] : []), "dockerd", ...flags];
  const daemon = spawn(program, words, { detached: true, stdio: ["ignore", output, output] }).on("error", () => {});
  daemon.unref();

  for (const deadline = Date.now() + START_DEADLINE_MS; daemon.exitCode === null && Date.now() < deadline; ) {
    if (await DockerClient.find([{ url }]).catch(() => undefined)) return url;
    await sleep(100);
  }
  throw new Error(`dockerd did not start. The end of ${log}:\n${readFileSync(log, "utf8").slice(-2000)}`);
}

export async function stopPrivateEngine({ run }: EngineFolders): Promise<void> {
  const pid = daemonIn(join(run, "pid"), run);
  if (pid) process.kill(pid, "SIGTERM");
  while (pid && commandLineOf(pid).includes(run)) await sleep(100);
}

/** The pid in the file, if that process is one of the daemons that use `run`. */
function daemonIn(pidFile: string, run: string): number | undefined {
  const pid = existsSync(pidFile) ? Number(readFileSync(pidFile, "utf8")) : 0;
  return commandLineOf(pid).includes(run) ? pid : undefined;
}

function commandLineOf(pid: number): string {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, "utf8");
  } catch {
    return "";
  }
}
