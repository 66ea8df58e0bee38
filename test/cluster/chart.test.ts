import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseAllDocuments } from "yaml";
import { DENY_ALL } from "../../gateway/engine/kubernetes/isolation.js";
import { Fumehood } from "../../gateway/index.js";
import { getJson, kubectl, loadImage, newNamespace } from "../support/cluster.js";
import { folderWith, PATIENTLY, sh, untilExists } from "../support/fixtures.js";
import { buildGatewayImage } from "../support/gateway-image.js";

const IMAGE = "fumehood-test:gateway";
const REQUIRED = [`--set=image=${IMAGE}`, "--set=sandboxes.image=fumehood-sandbox"];
const helm = async (...words: string[]) => (await promisify(execFile)("helm", words)).stdout;

test("the chart installs a gateway that has few rights, and keeps running commands across an upgrade", {
  timeout: 900_000,
}, async () => {
  await buildGatewayImage(IMAGE);
  const [{ namespace }] = await Promise.all([newNamespace(), loadImage(IMAGE)]);
  const sandboxes = `${namespace}-fumehood-sandboxes`;
  const beside = (...words: string[]) => kubectl(["-n", namespace, ...words]);
  const folder = folderWith();
  sh(
    folder,
    "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1,IP:10.96.0.99 -keyout key -out cert",
  );
  await beside("create", "secret", "tls", "tls", `--cert=${folder}/cert`, `--key=${folder}/key`);
  await beside("create", "secret", "generic", "keys", "--from-literal=ANTHROPIC_API_KEY=made-up");
  const values =
    "--set=envSecret=keys,tlsSecret=tls,service.clusterIP=10.96.0.99,sandboxes.quota.pods=9,config.pool.size=1";
  const small = "--set=resources.requests.cpu=10m";
  const release = ["fumehood", "chart", "-n", namespace, "--wait", "--timeout=3m", ...REQUIRED, values, small];
  await helm("install", ...release).catch(async (error) => {
    throw new Error(`${error.message}\n${await beside("logs", "fumehood-0")}`);
  });

  const inGateway = (...command: string[]) => beside("exec", "fumehood-0", "--", ...command);
  const token = (await inGateway("fumehood", "token", "create", "--tenant", "acme")).trim();
  const connecting = () =>
    Fumehood.connect({ url: "https://10.96.0.99:7411", token, ca: readFileSync(join(folder, "cert"), "utf8") });
  const hood = await vi.waitFor(connecting, PATIENTLY);
  onTestFinished(() => hood.close());
  const box = await hood.sandbox("shop");
  await box.push("examples/buggy-shop");
  expect((await box.exec("pytest -q; env")).stdout).toMatch(/^(?!.*made-up).*1 failed, 3 passed/s);
  expect(await inGateway("printenv", "ANTHROPIC_API_KEY")).toBe("made-up\n");
  expect(await inGateway("sh", "-c", "fumehood backup - | tar -tz")).toContain("/sandboxes/");

  const rightsIn = async (where: string, account = "fumehood") =>
    (await kubectl(["auth", "can-i", "--list", "-n", where, `--as=system:serviceaccount:${namespace}:${account}`]))
      .split("\n")
      .map((line) => line.replace(/\s+(\[\]\s+)*/g, " "));
  const anyones = await rightsIn(namespace, "default");
  expect(await rightsIn(namespace)).toEqual(anyones);
  expect((await rightsIn(sandboxes)).filter((right) => !anyones.includes(right)).sort()).toEqual([
    "events [list]",
    "persistentvolumeclaims [create get list patch delete]",
    "pods [create get list watch delete]",
    "pods/exec [get create]",
  ]);
  await expect(kubectl(["run", "plain", "-n", sandboxes, `--image=${IMAGE}`])).rejects.toThrow("PodSecurity");

  const running = box.exec("echo ran >> ledger; until [ -e go ]; do sleep 0.1; done; cat ledger");
  await untilExists(box, "ledger");
  const gatewayId = async () => (await getJson(namespace, "pod", "fumehood-0")).metadata.uid;
  const before = await gatewayId();
  await helm("upgrade", ...release, "--set=config.logLevel=debug");
  expect(await gatewayId()).not.toBe(before);
  await box.exec("touch go");
  expect(await running).toMatchObject({ ending: "exited", stdout: "ran\n" });

  await hood.close();
  await helm("uninstall", "fumehood", "-n", namespace);
  const kept = await kubectl(["get", "pvc,networkpolicy", "-n", sandboxes, "-o=name"]);
  expect(kept).toMatch(new RegExp(`${box.id}.*fumehood-deny-all`, "s"));
  expect(await beside("get", "pvc", "-o=name")).toContain("data-fumehood-0");
  await kubectl(["delete", "namespace", sandboxes, namespace, "--wait=false"]);
});

test("its policy is the engine's, and the cluster accepts its Ingress", async () => {
  const ingress = "--set=ingress.host=box.example.com,ingress.className=a,ingress.tlsSecret=b";
  const rendered = parseAllDocuments(await helm("template", "fumehood", "chart", ...REQUIRED, ingress));
  const ofKind = (kind: string) => rendered.map((document) => document.toJS()).find((object) => object?.kind === kind);
  expect(ofKind("NetworkPolicy")).toMatchObject(DENY_ALL);
  expect(JSON.parse(ofKind("ConfigMap").data["config.json"]).allowedHosts).toContain("box.example.com");
  expect(await kubectl(["create", "--dry-run=server", "-f-"], ofKind("Ingress"))).toContain("created");
});

test("with several replicas, each is told its own address", async () => {
  const rendered = await helm(
    "template",
    "fumehood",
    "chart",
    ...REQUIRED,
    "--set=replicas=3,config.snapshotStore.bucket=b",
  );
  const set = parseAllDocuments(rendered)
    .map((document) => document.toJS())
    .find((object) => object?.kind === "StatefulSet");
  const { spec } = JSON.parse(await kubectl(["create", "--dry-run=server", "-o=json", "-f-"], set));
  expect([spec.replicas, spec.template.spec.containers[0].env.slice(2)]).toMatchObject([
    3,
    [{ name: "POD_IP" }, { name: "FUMEHOOD_PEER_ADDRESS", value: "$(POD_IP):7412" }],
  ]);
});

test.for([
  [[REQUIRED[0]], /Set sandboxes\.image/],
  [[REQUIRED[1]], /Set image/],
  [[...REQUIRED, "--set=sandboxes.namespace=default"], /must not be the gateway's/],
  [[...REQUIRED, "--set=replicas=2"], /need config\.snapshotStore/],
  [[...REQUIRED, "--set=replica=2"], /'replica' not allowed/],
])("it refuses the values %j", async ([values, message]) => {
  await expect(helm("template", "fumehood", "chart", ...values)).rejects.toThrow(message);
});
