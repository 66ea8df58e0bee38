import { isIPv6 } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { NetworkingV1Api, type V1NetworkPolicy, type V1Pod } from "@kubernetes/client-node";
import { FumehoodError, sentence } from "../../protocol/errors.js";
import { TOOLS } from "../../protocol/paths.js";
import { abortable } from "../../protocol/waiting.js";
import { SANDBOX_LABEL } from "../engine.js";
import { type ClusterClient, ifStatus } from "./client.js";
import { Exec } from "./exec.js";
import { CONTAINER, container, HELPER_LABEL, pod, SHELL, SOCAT, underInit } from "./pod-spec.js";
import { nameOf, type Pods } from "./pods.js";
import type { PodSettings } from "./settings.js";

/** With no rules, it allows nothing in either direction. The chart has the same. */
export const DENY_ALL: V1NetworkPolicy = {
  metadata: { name: "fumehood-deny-all" },
  spec: {
    podSelector: { matchExpressions: [{ key: SANDBOX_LABEL, operator: "Exists" }] },
    policyTypes: ["Ingress", "Egress"],
  },
};

const PORT = 7412;
/** The kubelet gives every container this variable. */
const API_SERVICE = `\${KUBERNETES_PORT#tcp://}`;
const BLOCKED = /Connection (refused|timed out)|unreachable|No route|not permitted/;
const CONNECT_MS = 2000;
/** Each start waits this long if the plugin drops packets, where others refuse them. */
const QUICK_CONNECT_MS = 500;
/** A network plugin takes a moment to apply a policy to a new pod. */
const SETTLE_MS = 30_000;
const RETRY_MS = 500;
const node = (script: string): string[] => [
  `${TOOLS}/lib/executor`,
  "--library-path",
  `${TOOLS}/lib`,
  `${TOOLS}/lib/runtime`,
  "-e",
  script,
];

/** The chart makes the policy, and gives the gateway no right to. Whether one is in force is the probe's to say. */
export async function requestPolicy(client: ClusterClient): Promise<void> {
  await client.call("create a network policy", ({ configuration, namespace }) =>
    new NetworkingV1Api(configuration)
      .createNamespacedNetworkPolicy({ namespace, body: DENY_ALL })
      .catch(ifStatus(403, 409)),
  );
}

/**
 * A cluster accepts network policies whether or not anything enforces them. So two pods try to reach each other, one of
 * them labelled as a sandbox. The gateway's own attempt would show nothing: it may be outside the cluster, or on the
 * node, which policies do not bind.
 */
export async function probeIsolation(client: ClusterClient, pods: Pods, settings: PodSettings): Promise<void> {
  const meets = (from: V1Pod, to: V1Pod): Promise<boolean> => reaches(client, nameOf(from), addressOf(to));
  const starts = [pods.run(probePod(settings, { [SANDBOX_LABEL]: "probe" })), pods.run(probePod(settings, {}))];
  try {
    const [confined, free] = (await Promise.all(starts)) as [V1Pod, V1Pod];
    // Otherwise a probe that was not listening would pass for one that is walled off.
    if (!(await soon(async () => (await meets(confined, confined)) && meets(free, free)))) {
      throw new FumehoodError("engine_failed", "The network could not be probed: a pod cannot reach its own address.");
    }
    const ways = (): Array<Promise<boolean>> => [
      meets(confined, free),
      meets(free, confined),
      reaches(client, nameOf(confined), API_SERVICE),
    ];
    if (await soon(async () => !(await Promise.all(ways())).includes(true))) return;
    throw openNetwork(`Sandboxes would be open to the cluster's network: in ${settings.namespace}, a probe`);
  } finally {
    await Promise.allSettled(starts.map(async (started) => pods.remove(nameOf(await started))));
  }
}

/**
 * Some plugins, such as k3s's and EKS's, leave a new pod open until they have noticed it, and a connection that is made
 * meanwhile lasts. So a pod gets no command while it can reach the one address that every cluster has.
 */
export async function untilWalledOff(client: ClusterClient, pod: string): Promise<void> {
  if (await soon(async () => !(await reaches(client, pod, API_SERVICE, QUICK_CONNECT_MS)))) return;
  throw openNetwork(`A new sandbox was still open to the cluster's network after ${SETTLE_MS} ms: it`);
}

function openNetwork(who: string): FumehoodError {
  return new FumehoodError("engine_failed", `${who} got past ${DENY_ALL.metadata?.name}.`, {
    hint:
      "Use a network plugin that enforces NetworkPolicy, and check that this policy exists and that no other allows " +
      "more. To run without that protection, set kubernetes.acceptOpenNetwork.",
  });
}

/** A shell expands `address`. Only a failure to connect counts as no. */
async function reaches(client: ClusterClient, pod: string, address: string, waitMs = CONNECT_MS): Promise<boolean> {
  const script = `exec ${SOCAT} -u -t0 /dev/null "TCP:${address},connect-timeout=${waitMs / 1000}"`;
  const exec = await Exec.start(client, pod, [...SHELL, "-c", script]);
  await client.call("run a probe", ({ signal }) => abortable(text(exec), signal)).finally(() => exec.destroy());
  if (exec.succeeded || BLOCKED.test(exec.said)) return exec.succeeded;
  const why = sentence(exec.said || "the connection was cut");
  throw new FumehoodError("engine_failed", `The network could not be probed: ${why}`);
}

function addressOf({ status: { podIP = "" } = {} }: V1Pod): string {
  return `${isIPv6(podIP) ? `[${podIP}]` : podIP}:${PORT}`;
}

async function soon(holds: () => Promise<boolean>): Promise<boolean> {
  for (const deadline = Date.now() + SETTLE_MS; Date.now() < deadline; await sleep(RETRY_MS)) {
    if (await holds()) return true;
  }
  return false;
}

function probePod(settings: PodSettings, labels: Record<string, string>): V1Pod {
  // Long enough for the other to start, and no longer, in case the gateway dies meanwhile.
  const lifeMs = settings.startTimeoutMs + 4 * SETTLE_MS;
  const listen = `net.createServer((socket) => socket.destroy()).listen(${PORT}); setTimeout(process.exit, ${lifeMs});`;
  const probe = { name: CONTAINER, image: settings.image, command: underInit(node(listen)) };
  const containers = [container({ memoryMb: 128, cpus: 1 }, settings, probe)];
  return pod(settings, "probe", { ...labels, [HELPER_LABEL]: "probe" }, { containers });
}
