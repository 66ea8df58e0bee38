// The half of run.ts that is inside the namespaces. It never runs on the machine's own network or mounts.
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { configure, type Daemons, NODE_ADDRESS, PAUSE_IMAGE } from "./daemons.js";
import { provideVolumes } from "./volumes.js";

const [folder = "", image = "", program = "bash", ...words] = process.argv.slice(2);
const START_DEADLINE_MS = 180_000;
const run = (script: string): Promise<unknown> => promisify(execFile)("bash", ["-eo", "pipefail", "-c", script]);
const logOf = (name: string): string => join(folder, `${name}.log`);

const PREPARE = `
  # The kubelet would set these for the whole machine, unless it finds them set.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \\
      kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p .) && echo "\${setting#*=}" > "$file" && mount --bind "$file" "/proc/sys/\${setting%=*}"
  done
  for path in /run/containerd /run/netns /var/lib/cni /var/lib/kubelet /var/log; do
    mkdir -p "$path" ".$path" && mount --bind ".$path" "$path"
  done
  mount --make-rshared /
  ip link set lo up
  ip link add cni0 type bridge && ip address add ${NODE_ADDRESS}/22 dev cni0 && ip link set cni0 up
  ip route add default dev cni0
  echo 1 | tee /proc/sys/net/ipv4/ip_forward /proc/sys/net/bridge/bridge-nf-call-iptables`;

function startAll(daemons: Daemons): void {
  for (const [name, flags] of Object.entries(daemons)) {
    const log = openSync(logOf(name), "w");
    spawn(name, flags, { stdio: ["ignore", log, log] }).on("exit", (code) => fail(name, `it ended with ${code}`));
  }
}

function fail(name: string, why: string): never {
  console.error(
    `The cluster's ${name} failed: ${why}. Its log ends:\n${readFileSync(logOf(name), "utf8").slice(-3000)}`,
  );
  process.exit(1);
}

async function until(name: string, script: string): Promise<void> {
  for (const deadline = Date.now() + START_DEADLINE_MS; ; await sleep(500)) {
    const failure = await run(script).then(
      () => undefined,
      (error: Error) => error,
    );
    if (!failure) return;
    if (Date.now() > deadline) fail(name, failure.message);
  }
}

async function loadImages(): Promise<void> {
  await until("containerd", "ctr version");
  await run(`printf 'FROM ${image}\\nENTRYPOINT ["sleep", "infinity"]' | DOCKER_BUILDKIT=0 docker build -qt ${PAUSE_IMAGE} -
    docker save ${image} ${PAUSE_IMAGE} | ctr --namespace k8s.io images import -`);
}

if (process.ppid !== 1) throw new Error("Start the cluster with run.ts.");
console.error("Starting a Kubernetes cluster...");
execFileSync("bash", ["-ec", PREPARE], { cwd: folder });
const { first, onApi, onNode } = configure(folder);
startAll(first);
const loaded = loadImages();
await until("kube-apiserver", "kubectl get --raw /readyz");
startAll(onApi);
await until("kubelet", "kubectl wait --for=condition=Ready node --all");
startAll(onNode);
await Promise.all([loaded, provideVolumes(join(folder, "volumes"))]);
await until("kube-router", "iptables --list KUBE-ROUTER-FORWARD --numeric");

const [code] = await once(spawn(program, words, { stdio: "inherit" }), "close");
process.exit(code ?? 1);
