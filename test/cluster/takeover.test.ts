import { expect, onTestFinished } from "vitest";
import { loadConfig } from "../../gateway/config.js";
import { PAGE } from "../../gateway/engine/kubernetes/pods.js";
import { openEngine } from "../../gateway/engine/open.js";
import { Connection } from "../../gateway/sandboxes/connection.js";
import { opening, startScript } from "../support/child.js";
import { create, kubectl } from "../support/cluster.js";
import {
  inspectContainer,
  instanceIdOf,
  kubernetes,
  newDataDir,
  openHood,
  PATIENTLY,
  query,
  resourcesOf,
  test,
  untilExists,
} from "../support/fixtures.js";
import { startGateway } from "../support/gateway.js";

const WAIT_FOR_GO = "echo ran >> ledger; until [ -e go ]; do sleep 0.02; done; echo result";

test("a command outlives its exec, and loses no output", async ({ box }) => {
  let output = "";
  const onOutput = (text) => {
    output += text;
  };
  const run = await box.exec("for i in 1 2 3; do echo $i; until pkill -9 -x relay; do sleep 0.1; done; sleep 2; done", {
    onOutput,
  });
  expect([run.ending, run.stdout, output, run.notice]).toEqual(["exited", "1\n2\n3\n", "1\n2\n3\n", undefined]);
});

test("after kill -9, the next gateway adopts the pod, and the command has run once", async () => {
  const gateway = await startGateway({ kubernetes });
  const box = await (await gateway.as("acme")).sandbox("shop");
  const running = box.exec(WAIT_FOR_GO);
  await untilExists(box, "ledger");
  const { containerId } = await box.info();
  await gateway.restart("SIGKILL");
  await box.exec("touch go");
  expect(await running).toMatchObject({ ending: "exited", stdout: "result\n" });
  expect([await box.files.read("ledger"), (await box.info()).containerId]).toEqual(["ran\n", containerId]);
});

test("a new attach displaces one that is frozen with its buffers full, and an older epoch displaces nobody", async () => {
  const dataDir = newDataDir();
  const owner = startScript(`${opening({ dataDir, kubernetes, pool: { size: 0 } })}
    const box = await hood.sandbox("shop");
    await box.exec("touch /tmp/same-pod");
    const floods = Array.from({ length: 30 }, () => box.exec("until [ -e flood ]; do sleep 0.1; done; head -c 5M /dev/zero", { onOutput() {} }));
    await box.spawn("sleep 2; touch flood");
    console.log("ready");
    process.kill(process.pid, "SIGSTOP");
    await Promise.allSettled(floods);
    console.log(await box.exec("touch stale").catch((error) => error.code));`);
  await owner.printed("ready");
  const [{ container_id: pod }] = query(dataDir, "SELECT container_id FROM sandboxes");
  const isStuck = `python -c 'import os, select, sys
print(not select.select([], [os.open(sys.argv[1], os.O_WRONLY)], [], 2)[1])' /proc/$(pgrep -x relay)/fd/1`;
  const inPod = ["exec", "-n", kubernetes.namespace, pod, "--", "sh", "-c"];
  await expect.poll(() => kubectl([...inPod, isStuck]), PATIENTLY).toBe("True\n");

  query(dataDir, "UPDATE sandboxes SET lease_expires_at = 0");
  const box = await (await openHood({ dataDir })).sandbox("shop");
  expect(await box.exec("ls /tmp")).toMatchObject({ stdout: "same-pod\n" });

  const running = box.exec(WAIT_FOR_GO);
  await untilExists(box, "ledger");
  const engine = await openEngine(loadConfig({ kubernetes }), instanceIdOf(dataDir));
  const stale = new Connection(box.id, undefined, () => {});
  onTestFinished(() => void stale.close("the test is over"));
  await stale.attach(engine, pod);
  expect([await stale.greet(0, 2000), stale.closed]).toEqual([false, false]);

  owner.child.kill("SIGCONT");
  await owner.printed("sandbox_busy");
  await box.files.write("go", "");
  expect((await running).stdout).toBe("result\n");
  expect([(await box.exec("ls")).stdout, (await box.info()).containerId]).toEqual(["flood\ngo\nledger\n", pod]);
});

test("a pod whose gateway never returns ends, and the next sweep removes it", async () => {
  const dataDir = newDataDir();
  const owner = startScript(`${opening({ dataDir, kubernetes, pool: { size: 0 }, orphanTimeoutMs: 10_000 })}
    await (await hood.sandbox()).exec("sleep 1000 &");
    console.log("ready");
    setInterval(() => {}, 1000);`);
  await owner.printed("ready");
  await owner.kill();
  const [pod] = (await resourcesOf(dataDir)).containers;
  await expect
    .poll(async () => (await inspectContainer(pod)).status.phase, { ...PATIENTLY, interval: 1000 })
    .toBe("Succeeded");
  await openHood({ dataDir });
  expect(await resourcesOf(dataDir)).toEqual({ containers: [], volumes: [] });
});

test("a sweep finds the stray pods on every page of the list", async () => {
  const first = await openHood();
  await first.close();
  const labels = { "fumehood.instance": instanceIdOf(first.dataDir), "fumehood.sandbox": "gone" };
  const securityContext = {
    ...{ runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
    seccompProfile: { type: "RuntimeDefault" },
  };
  const spec = { schedulingGates: [{ name: "never" }], containers: [{ name: "a", image: "none", securityContext }] };
  const items = Array(PAGE + 1).fill({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { generateName: "stray-", labels },
    spec,
  });
  await create(kubernetes.namespace, { apiVersion: "v1", kind: "List", items });
  expect((await resourcesOf(first.dataDir)).containers).toHaveLength(PAGE + 1);
  await openHood({ dataDir: first.dataDir });
  expect((await resourcesOf(first.dataDir)).containers).toEqual([]);
});
