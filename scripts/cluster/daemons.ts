import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { TOOLS } from "./tools.js";

export const NODE_ADDRESS = "10.244.0.1";
export const PAUSE_IMAGE = "fumehood-test:pause";
const NODE_NAME = "node";
const SERVICES = "10.96.0.0/24";
/** In place of the kubelet's podPidsLimit, which needs control groups of the kubelet's own. */
const PROCESS_LIMIT = 512;

/** Each program, with its flags. */
export type Daemons = Record<string, string[]>;

/** Writes the keys and settings into `folder`. The daemons come in three groups, each of which needs the one before. */
export function configure(folder: string): Record<"first" | "onApi" | "onNode", Daemons> {
  const at = (name: string): string => join(folder, name);
  const write = (name: string, content: string | object): string => {
    writeFileSync(at(name), typeof content === "string" ? content : JSON.stringify(content));
    return at(name);
  };

  // One self-signed certificate is the CA, the API server's, and what that shows to the kubelet.
  const [cert, key, token] = [at("cert.pem"), at("key.pem"), randomUUID()];
  const request = [
    "req",
    "-x509",
    "-newkey",
    "rsa:2048",
    "-nodes",
    "-subj",
    "/CN=cluster",
    "-keyout",
    key,
    "-out",
    cert,
  ];
  execFileSync("openssl", [...request, "-addext", `subjectAltName=IP:${NODE_ADDRESS},IP:10.96.0.1,IP:127.0.0.1`], {
    stdio: "pipe",
  });
  const kubeconfig = `--kubeconfig=${write("kubeconfig", {
    ...{ apiVersion: "v1", kind: "Config", "current-context": "test" },
    clusters: [{ name: "test", cluster: { server: `https://${NODE_ADDRESS}:6443`, "certificate-authority": cert } }],
    users: [{ name: "admin", user: { token } }],
    contexts: [{ name: "test", context: { cluster: "test", user: "admin" } }],
  })}`;

  mkdirSync(at("cni"));
  const ipam = { type: "host-local", subnet: "10.244.0.0/22", routes: [{ dst: "0.0.0.0/0" }] };
  const bridge = { type: "bridge", bridge: "cni0", isGateway: true, ipam };
  write("cni/bridge.conflist", { cniVersion: "1.0.0", name: "pods", plugins: [bridge] });

  const containerSpec = JSON.parse(execFileSync("ctr", ["oci", "spec"], { encoding: "utf8" }));
  containerSpec.linux.resources.pids = { limit: PROCESS_LIMIT };
  containerSpec.process.rlimits = [];
  containerSpec.mounts = containerSpec.mounts.filter(
    ({ destination }: Record<string, string>) => destination !== "/run",
  );
  const runtime = `runtime_type = "io.containerd.runc.v2", base_runtime_spec = "${write("container.json", containerSpec)}"`;
  const containerd = `version = 2
    root = "${at("containerd")}"
    [plugins."io.containerd.internal.v1.opt"]
    path = "${at("opt")}"
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "${PAUSE_IMAGE}"
    restrict_oom_score_adj = true
    disable_apparmor = true
    disable_hugetlb_controller = true
    cni = { bin_dir = "${TOOLS}/lib/cni", conf_dir = "${at("cni")}" }
    [plugins."io.containerd.grpc.v1.cri".containerd.runtimes]
    runc = { ${runtime} }
    second = { ${runtime} }`;

  const kubelet = {
    ...{ apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration" },
    containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
    authentication: { x509: { clientCAFile: cert }, webhook: { enabled: false } },
    authorization: { mode: "AlwaysAllow" },
    volumePluginDir: at("plugins"),
    singleProcessOOMKill: true,
    // The rest keeps the kubelet from managing a machine that is not its own.
    ...{ cgroupsPerQOS: false, enforceNodeAllocatable: [], oomScoreAdj: 0, makeIPTablesUtilChains: false },
    ...{ failSwapOn: false, failCgroupV1: false, imageGCHighThresholdPercent: 100 },
    evictionHard: { "memory.available": "0%", "nodefs.available": "0%", "imagefs.available": "0%" },
    featureGates: { KubeletInUserNamespace: true },
  };

  const node = [kubeconfig, `--hostname-override=${NODE_NAME}`];
  const alone = [kubeconfig, "--leader-elect=false", "--secure-port=0"];
  return {
    first: {
      containerd: [`--config=${write("containerd.toml", containerd)}`],
      etcd: [`--data-dir=${at("etcd")}`, "--unsafe-no-fsync"],
      "kube-apiserver": [
        ...["--etcd-servers=http://127.0.0.1:2379", `--advertise-address=${NODE_ADDRESS}`],
        ...[`--tls-cert-file=${cert}`, `--tls-private-key-file=${key}`, `--service-cluster-ip-range=${SERVICES}`],
        ...["--authorization-mode=RBAC", `--token-auth-file=${write("tokens", `${token},admin,1,system:masters`)}`],
        ...[`--service-account-key-file=${cert}`, `--service-account-signing-key-file=${key}`],
        ...["--service-account-issuer=https://kubernetes.default.svc", "--kubelet-preferred-address-types=InternalIP"],
        ...[`--kubelet-client-certificate=${cert}`, `--kubelet-client-key=${key}`],
      ],
    },
    onApi: {
      "kube-controller-manager": [
        ...[...alone, `--root-ca-file=${cert}`, `--service-account-private-key-file=${key}`],
        `--flex-volume-plugin-dir=${at("plugins")}`,
      ],
      "kube-scheduler": alone,
      kubelet: [...node, `--node-ip=${NODE_ADDRESS}`, `--config=${write("kubelet.json", kubelet)}`],
    },
    onNode: {
      // Without these two flags it would change the machine's own settings.
      "kube-proxy": [...node, "--conntrack-max-per-core=0", "--oom-score-adj=0"],
      "kube-router": [
        ...[...node, `--service-cluster-ip-range=${SERVICES}`],
        ...["--run-router=false", "--run-service-proxy=false", "--enable-cni=false"],
      ],
    },
  };
}
