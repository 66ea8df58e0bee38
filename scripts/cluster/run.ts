// Runs a command beside a real one-node Kubernetes cluster that lasts as long as it does: `run.ts kubectl get nodes`.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { globSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { loadConfig } from "../../gateway/config.js";
import { prepareEngine } from "../../gateway/engine/docker/prepare.js";
import { installTools, missingForCluster, TOOLS } from "./tools.js";

/** The cluster's routes, firewall, mounts and processes all end with the first process in these. */
const NAMESPACES = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];

const missing = missingForCluster();
if (missing) {
  console.error(`${process.env.CI ? "FAILED" : "SKIPPED"}: the test cluster needs ${missing}.`);
  process.exit(process.env.CI ? 1 : 0);
}
installTools();
const { client, image } = await prepareEngine(loadConfig());
client.close();

const folder = mkdtempSync("/var/tmp/fumehood-cluster-");
const inside = [process.execPath, "--import=tsx", join(import.meta.dirname, "inside.ts"), folder, image];
// A shell comes first, to reap the containers' orphans.
const words = [...NAMESPACES, "bash", "-c", '"$@"; exit', "bash", ...inside, ...process.argv.slice(2)];
const cluster = spawn("unshare", words, {
  stdio: "inherit",
  env: {
    ...process.env,
    PATH: `${join(TOOLS, "bin")}:${process.env.PATH}`,
    DOCKER_HOST: client.url,
    // No proxy can be reached from in there.
    NO_PROXY: "*",
    KUBECONFIG: join(folder, "kubeconfig"),
  },
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => cluster.kill("SIGKILL"));
const [code] = await once(cluster, "close");

rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
// Control groups belong to no namespace. The kernel refuses to remove any that is in use.
spawnSync("find", [...globSync("/sys/fs/cgroup/{,*/}k8s.io"), "/dev/null", "-depth", "-type", "d", "-delete"]);
process.exit(code ?? 1);
