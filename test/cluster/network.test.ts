import { expect, test } from "vitest";
import { create, getJson, kubectl, newNamespace } from "../support/cluster.js";
import { inspectContainer, openHood, PATIENTLY } from "../support/fixtures.js";
import { directRequest, startServerPod } from "../support/server-pod.js";

const probed = async () => ({ ...(await newNamespace()), acceptOpenNetwork: false });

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

test.for(["Ingress", "Egress"])("it refuses to start if another policy opens a sandbox's %s", async (direction) => {
  const kubernetes = await probed();
  await create(kubernetes.namespace, {
    ...{ apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata: { name: "allow" } },
    spec: { podSelector: {}, policyTypes: [direction], [direction.toLowerCase()]: [{}] },
  });
  await expect(openHood({ kubernetes })).rejects.toThrow(/open to the cluster's network/);
});
