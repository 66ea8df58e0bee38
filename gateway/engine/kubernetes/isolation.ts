import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { NetworkingV1Api, type V1NetworkPolicy, type V1Pod } from "@kubernetes/client-node";
import { FumehoodError, sentence } from "../../protocol/errors.js";
import { TOOLS } from "../../protocol/paths.js";
import { abortable } from "../../protocol/waiting.js";
import { SANDBOX_LABEL } from "../engine.js";
import { type ClusterClient, ifStatus } from "./client.js";
import { Exec } from "./exec.js";
import { CONTAINER, container, HELPER_LABEL, pod, underInit } from "./pod-spec.js";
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
const CONNECT_MS = 2000;
/** A network plugin takes a moment to apply a policy to a new pod. */
const SETTLE_MS = 10_000;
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
  async function reaches(from: V1Pod, to: V1Pod): Promise<boolean> {
    const script = `const say = (word) => process.stdout.write(word, () => process.exit());
      net.connect(${PORT}, "${to.status?.podIP}", () => say("yes")).on("error", () => say("no"));
      setTimeout(say, ${CONNECT_MS}, "no");`;
    const exec = await Exec.start(client, nameOf(from), node(script));
    const answer = await client
      .call("run a probe", ({ signal }) => abortable(text(exec), signal))
      .finally(() => exec.destroy());
    if (answer === "yes" || answer === "no") return answer === "yes";
    throw new FumehoodError("engine_failed", `The network could not be probed: ${sentence(exec.said)}`);
  }

  const starts = [pods.run(probePod(settings, { [SANDBOX_LABEL]: "probe" })), pods.run(probePod(settings, {}))];
  try {
    const [confined, free] = (await Promise.all(starts)) as [V1Pod, V1Pod];
    // Otherwise a probe that was not listening would pass for one that is walled off.
    if (!(await soon(async () => (await reaches(confined, confined)) && reaches(free, free)))) {
      throw new FumehoodError("engine_failed", "The network could not be probed: a pod cannot reach its own address.");
    }
    if (await soon(async () => !(await Promise.all([reaches(confined, free), reaches(free, confined)])).includes(true)))
      return;
    const reason = `Sandboxes would be open to the cluster's network: in ${settings.namespace}, a probe got past ${DENY_ALL.metadata?.name}.`;
    throw new FumehoodError("engine_failed", reason, {
      hint:
        "Use a network plugin that enforces NetworkPolicy, and check that this policy exists and that no other allows " +
        "more. To run without that protection, set kubernetes.acceptOpenNetwork.",
    });
  } finally {
    await Promise.allSettled(starts.map(async (started) => pods.remove(nameOf(await started))));
  }
}

async function soon(holds: () => Promise<boolean>): Promise<boolean> {
  for (const deadline = Date.now() + SETTLE_MS; Date.now() < deadline; await sleep(RETRY_MS)) {
    if (await holds()) return true;
  }
  return false;
}

function probePod(settings: PodSettings, labels: Record<string, string>): V1Pod {
  // Long enough for the other to start, and no longer, in case the gateway dies meanwhile.
  const lifeMs = settings.startTimeoutMs + 10 * SETTLE_MS;
  const listen = `net.createServer((socket) => socket.destroy()).listen(${PORT}); setTimeout(process.exit, ${lifeMs});`;
  const probe = { name: CONTAINER, image: settings.image, command: underInit(node(listen)) };
  const containers = [container({ memoryMb: 128, cpus: 1 }, settings, probe)];
  return pod(settings, "probe", { ...labels, [HELPER_LABEL]: "probe" }, { containers });
}
