import { expect, test } from "vitest";
import { create, getJson, kubectl, loadImage, newNamespace } from "../support/cluster.js";
import { inspectContainer, openHood, PATIENTLY, resourcesOf } from "../support/fixtures.js";
import { imageOf, MUSL } from "../support/images.js";
import { directRequest, startServerPod } from "../support/server-pod.js";

const probed = async () => ({ ...(await newNamespace()), acceptOpenNetwork: false });
const allowAll = (namespace: string, direction: string) =>
  create(namespace, {
    ...{ apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata: { name: "allow" } },
    spec: { podSelector: {}, policyTypes: [direction], [direction.toLowerCase()]: [{}] },
  });

test("where policies are enforced it starts, and a box reaches another pod only through the gateway", async () => {
  const [kubernetes, server] = await Promise.all([probed(), startServerPod()]);
  const { host } = new URL(server.url);
  const hood = await openHood({ kubernetes, egress: { private: [host] } });
  expect((await getJson(kubernetes.namespace, "pods")).items).toEqual([]);

  const box = await hood.sandbox({ network: { allow: [host] } });
  expect((await box.exec(directRequest(server.url))).stdout).toBe("000");
  expect((await box.exec(`curl -s -o /dev/null -w '%{http_code}' ${server.url}`)).stdout).toBe("200");

  await box.spawn("python -m http.server");
  const { podIP } = (await inspectContainer((await box.info()).containerId, kubernetes.namespace)).status;
  const request = directRequest(`http://${podIP}:8000/`);
  await expect.poll(async () => (await box.exec(request)).stdout, PATIENTLY).toBe("200");
  expect(await kubectl(["exec", server.name, "--", "sh", "-c", `${request} || true`])).toBe("000");
});

// An opening policy stands for a plugin that has not yet noticed the pod.
test("a new pod runs no command while it is open, on any image, and is given up if it stays so", async () => {
  const [kubernetes, server, image] = await Promise.all([probed(), startServerPod(), imageOf(MUSL).then(loadImage)]);
  const hood = await openHood({ kubernetes });
  await allowAll(kubernetes.namespace, "Egress");
  const box = await hood.sandbox({ image });
  await expect(box.exec("touch early")).rejects.toThrow(/still open to the cluster's network/);
  expect((await resourcesOf(hood.dataDir)).containers).toEqual([]);

  const running = box.exec(`ls; wget -Y off -T 3 -qO- ${server.url}`);
  const phases = async () => (await getJson(kubernetes.namespace, "pods")).items.map(({ status }) => status.phase);
  await expect.poll(phases, { timeout: 120_000, interval: 500 }).toEqual(["Running"]);
  await kubectl(["delete", "-n", kubernetes.namespace, "networkpolicy/allow"]);
  expect(await running).toMatchObject({ stdout: "", stderr: expect.stringMatching(/refused|timed out/) });
});

test.for(["Ingress", "Egress"])("it refuses to start if another policy opens a sandbox's %s", async (direction) => {
  const kubernetes = await probed();
  await allowAll(kubernetes.namespace, direction);
  await expect(openHood({ kubernetes })).rejects.toThrow(/open to the cluster's network/);
});
