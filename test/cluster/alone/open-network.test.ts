import { writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { getJson, newNamespace } from "../../support/cluster.js";
import { openHood } from "../../support/fixtures.js";
import { directRequest, startServerPod } from "../../support/server-pod.js";

/** Of the cluster's own network namespace. With 0, traffic between pods passes no firewall, whatever the policies say. */
const FILTER_BRIDGES = "/proc/sys/net/bridge/bridge-nf-call-iptables";

test("where policies are not enforced, it refuses to start unless that is accepted", async () => {
  writeFileSync(FILTER_BRIDGES, "0");
  onTestFinished(() => writeFileSync(FILTER_BRIDGES, "1"));
  const [kubernetes, server] = await Promise.all([newNamespace(), startServerPod()]);

  await expect(openHood({ kubernetes: { ...kubernetes, acceptOpenNetwork: undefined } })).rejects.toThrow(
    /open to the cluster's network.*kubernetes\.acceptOpenNetwork/,
  );
  expect((await getJson(kubernetes.namespace, "pods,networkpolicies")).items).toMatchObject([
    { kind: "NetworkPolicy" },
  ]);

  const box = await (await openHood({ kubernetes: { ...kubernetes, acceptOpenNetwork: true } })).sandbox();
  expect((await box.exec(directRequest(server.url))).stdout).toBe("200");
});
