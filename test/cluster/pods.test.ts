import { randomUUID } from "node:crypto";
import { describe, expect } from "vitest";
import { defaultImageTag } from "../../gateway/engine/docker/image.js";
import { create, kubectl, loadImage } from "../support/cluster.js";
import {
  inspectContainer,
  kubernetes,
  openHood,
  PATIENTLY,
  resourcesOf,
  sh,
  test,
  untilExists,
} from "../support/fixtures.js";
import { imageOf, MUSL } from "../support/images.js";
import { startServerPod } from "../support/server-pod.js";

const inNamespace = (...words: string[]) => kubectl(["-n", kubernetes.namespace, ...words]);
const podOf = async (box) => (await box.info()).containerId;

describe("a sandbox's pod", () => {
  test("runs where only restricted pods may, with no token and nothing of the node", async ({ box }) => {
    await expect(inNamespace("run", "plain", `--image=${defaultImageTag()}`)).rejects.toThrow(
      /PodSecurity "restricted/,
    );
    const inside = await box.exec(
      "env | grep -c KUBERNETES; grep -c secrets /proc/mounts; grep ^Seccomp: /proc/self/status",
    );
    expect(inside.stdout).toBe("0\n0\nSeccomp:\t2\n");
    const { spec } = await inspectContainer(await podOf(box));
    expect(spec.volumes.map(({ name, ...source }) => `${name} ${Object.keys(source)}`)).toEqual([
      "claim persistentVolumeClaim",
      ...["tmp emptyDir", "shm emptyDir", "skills emptyDir"],
    ]);
  });

  test("puts no file's content in its log or its record, even if a command tries to", async ({ box }) => {
    const content = `content-${randomUUID()}`;
    await box.files.write("a", content);
    const pod = await podOf(box);
    const { terminationMessagePath } = (await inspectContainer(pod)).spec.containers[0];
    expect(await box.files.read("a")).toBe(content);
    const run = await box.exec(`cat a; cat a >&2; tee /proc/{1,$PPID}/fd/{1,2} ${terminationMessagePath} < a`);
    expect([run.stdout, run.stderr]).toEqual([content + content, expect.stringContaining("Permission denied")]);

    // What an ordinary pod prints is found in this way.
    const marker = randomUUID();
    await fetch((await startServerPod()).url + marker);
    const logsWith = (text: string) => sh("/var/log/pods", `grep -rls ${text} . || true`);
    await expect.poll(() => logsWith(marker), PATIENTLY).toContain("server");
    expect(logsWith(content)).toBe("");
    expect(await inNamespace("logs", "--all-containers", pod)).toBe("");
    expect(JSON.stringify(await inspectContainer(pod))).not.toContain(content);
  });

  test("gets the operator's placement, and the runtime class that was asked for", async () => {
    const runtime = `class-${randomUUID()}`;
    await create("default", {
      apiVersion: "node.k8s.io/v1",
      kind: "RuntimeClass",
      metadata: { name: runtime },
      handler: "second",
    });
    const placement = {
      nodeSelector: { "kubernetes.io/os": "linux" },
      tolerations: [{ key: "box", operator: "Exists" }],
    };
    const marks = { labels: { team: "a" }, annotations: { note: "b" } };
    const hood = await openHood({ kubernetes: { ...kubernetes, ...placement, ...marks } });
    const box = await hood.sandbox({ runtime, limits: { memoryMb: 100, cpus: 0.5 } });
    expect((await box.exec("echo ran")).stdout).toBe("ran\n");
    expect(await inspectContainer(await podOf(box))).toMatchObject({
      metadata: marks,
      spec: {
        runtimeClassName: runtime,
        nodeSelector: placement.nodeSelector,
        tolerations: expect.arrayContaining(placement.tolerations),
        containers: [
          { resources: { limits: { cpu: "500m", memory: "100Mi" }, requests: { cpu: "10m", memory: "100Mi" } } },
        ],
      },
    });
    await expect((await hood.sandbox({ runtime: "none" })).exec("true")).rejects.toThrow(
      'RuntimeClass "none" not found',
    );
  });

  test("comes from the pool, already running", async () => {
    const hood = await openHood({ pool: { size: 1 } });
    await expect.poll(async () => (await resourcesOf(hood.dataDir)).containers, PATIENTLY).toHaveLength(1);
    const { containers } = await resourcesOf(hood.dataDir);
    const box = await hood.sandbox();
    await box.exec("true");
    expect([await podOf(box)]).toEqual(containers);
    await hood.close();
    expect(await resourcesOf(hood.dataDir)).toEqual({ containers: [], volumes: [] });
  });

  test.for([
    ["deleted by force", (pod) => inNamespace("delete", "pod", pod, "--force")],
    [
      "evicted, as when its node is drained",
      (name) => {
        const path = `/api/v1/namespaces/${kubernetes.namespace}/pods/${name}/eviction`;
        return kubectl(["create", "--raw", path, "-f-"], {
          apiVersion: "policy/v1",
          kind: "Eviction",
          metadata: { name },
        });
      },
    ],
  ])("that is %s ends its command once, and leaves the files as they were", async ([, remove], { box }) => {
    const LIST = "stat -c '%n %a %u' . ~ private ledger";
    const running = box.exec("install -m 600 /dev/null private; echo ran >> ledger; sleep 1000");
    await untilExists(box, "ledger");
    const before = (await box.exec(LIST)).stdout;
    expect(before).toMatch(/^\. 755 1000\n.*private 600 1000/s);
    await remove(await podOf(box));
    expect(await running).toMatchObject({ ending: "sandbox_lost", exitCode: null });
    expect((await box.exec(`${LIST}; cat ledger`)).stdout).toBe(`${before}ran\n`);
  });

  test("keeps read-only folders so", async ({ box }) => {
    await box.files.write("a", "kept");
    await box.setReadOnly(["/workspace", "/tmp"]);
    const run = await box.exec("cat a; touch b /tmp/b ~/b 2>&1 | grep -c Read-only");
    expect(run.stdout).toBe("kept2\n");
  });

  test("runs any image, with its variables, and with a copy of its workdir", { timeout: 400_000 }, async ({ hood }) => {
    const steps = `${MUSL}RUN mkdir /testbed /closed && echo seeded > /testbed/a && touch /closed/a && chmod 600 /closed/a
      ENV NODE_OPTIONS='--require "/no\\where"' OWN=kept`;
    const image = await loadImage(await imageOf(steps));
    await using box = await hood.sandbox({ image, workdir: "/testbed" });
    const run = await box.exec('echo changed >> a; cat a; echo "$OWN $NODE_OPTIONS"; touch /.fumehood/a');
    expect(run).toMatchObject({
      stdout: 'seeded\nchanged\nkept --require "/no\\where"\n',
      stderr: expect.stringContaining("Read-only"),
    });
    await using closed = await hood.sandbox({ image, workdir: "/closed" });
    await expect(closed.exec("true")).rejects.toThrow(/could not be copied.*Permission denied.*uid 1000/s);
  });
});
