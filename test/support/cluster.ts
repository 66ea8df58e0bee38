import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { promisify } from "node:util";

/** As the cluster's admin. */
export async function kubectl(words: string[], manifest?: object) {
  const running = promisify(execFile)("kubectl", words, { maxBuffer: 2 ** 26 });
  running.child.stdin.end(manifest && JSON.stringify(manifest));
  return (await running).stdout;
}

export const getJson = async (namespace: string, ...what: string[]) =>
  JSON.parse(await kubectl(["get", "-n", namespace, "-o=json", ...what]));

export const create = (namespace: string, manifest: object) => kubectl(["create", "-n", namespace, "-f-"], manifest);

/** Settings for a new namespace, in which the cluster refuses any pod that is not `restricted`. */
export async function newNamespace() {
  const namespace = `test-${randomUUID().slice(0, 8)}`;
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await create("default", { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace, labels } });
  await kubectl(["wait", "-n", namespace, "--for=create", "serviceaccount/default"]);
  // The policy is made and enforced all the same. Its probes take seconds, and have tests of their own.
  return { namespace, image: "fumehood-sandbox", requests: { cpus: 0.01 }, acceptOpenNetwork: true };
}

/** The names of an instance's pods and claims. A claim that was deleted lasts a moment longer, and is waited for. */
export async function podsAndClaims(namespace: string, instanceId: string) {
  const { items } = await getJson(namespace, "pods,pvc", `-l=fumehood.instance=${instanceId}`);
  const names = (kind: string, isGoing = false) =>
    items
      .filter((item) => item.kind === kind && (kind === "Pod" || Boolean(item.metadata.deletionTimestamp) === isGoing))
      .map(({ metadata }) => metadata.name);
  for (const name of names("PersistentVolumeClaim", true))
    await kubectl(["wait", "-n", namespace, "--for=delete", `pvc/${name}`]);
  return { containers: names("Pod"), volumes: names("PersistentVolumeClaim") };
}

/** From the Docker engine to the node, in place of a registry. */
export async function loadImage(tag: string) {
  await promisify(execFile)("bash", ["-o", "pipefail", "-c", 'docker save "$0" | ctr -n k8s.io images import -', tag]);
  return tag;
}

/** For vitest. */
export default async function setup({ provide }) {
  if (!process.env.KUBECONFIG?.includes("fumehood-cluster-")) {
    throw new Error("These tests run only on the cluster that `npm run test:cluster` starts.");
  }
  provide("kubernetes", await newNamespace());
}
