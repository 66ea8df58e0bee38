import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { canInstall, install, isInstalled } from "../apt.js";

export const TOOLS = "/var/lib/fumehood/cluster-tools";
const FROM_CONDA = [
  "kubernetes-server",
  "kubernetes-node",
  "kubernetes-client",
  "kubernetes-helm",
  "etcd",
  "cni-plugins",
  // This and PostgreSQL are for the tests of several gateways, which can install nothing from inside.
  "seaweedfs",
];
const FROM_DEBIAN = {
  containerd: "containerd",
  docker: "docker.io",
  ip: "iproute2",
  iptables: "iptables",
  ipset: "ipset",
  conntrack: "conntrack",
  openssl: "openssl",
  pg_ctlcluster: "postgresql",
};
/** It enforces network policies, which Kubernetes itself does not. */
const KUBE_ROUTER = "github.com/cloudnativelabs/kube-router/v2/cmd/kube-router@v2.12.1";

/** What this machine lacks for a cluster, and that cannot be installed for it. */
export function missingForCluster(): string | undefined {
  if (!canInstall) return "root on Debian or Ubuntu";
  if (!has("kubelet") && !isInstalled("micromamba")) return "micromamba, to install Kubernetes";
  if (!has("kube-router") && !isInstalled("go")) return "Go, to build kube-router";
}

export function installTools(): void {
  for (const [program, debianPackage] of Object.entries(FROM_DEBIAN)) install(program, debianPackage);
  if (!has("kubelet")) {
    console.error(`Installing Kubernetes in ${TOOLS}...`);
    execFileSync("micromamba", ["create", "--yes", "--prefix", TOOLS, "--channel", "conda-forge", ...FROM_CONDA]);
  }
  if (!has("kube-router")) {
    console.error("Building kube-router, which takes a few minutes...");
    // Unoptimised, it compiles in a quarter less time.
    execFileSync("go", ["install", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w", KUBE_ROUTER], {
      env: { ...process.env, GOBIN: join(TOOLS, "bin"), CGO_ENABLED: "0" },
      stdio: "pipe",
    });
  }
}

const has = (program: string): boolean => existsSync(join(TOOLS, "bin", program));
