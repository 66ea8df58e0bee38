import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { folderWith, kubernetes, newDataDir, openHood, resourcesOf, untilExists } from "../support/fixtures.js";
import { cli, networkTo } from "../support/gateway.js";

const openWith = (settings: object) => openHood({ kubernetes: { ...kubernetes, ...settings } });

async function listen(answer) {
  const server = createServer(answer);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

function kubeconfigWith(change) {
  const config = JSON.parse(readFileSync(process.env.KUBECONFIG, "utf8"));
  change({ cluster: config.clusters[0].cluster, user: config.users[0].user });
  return { kubeconfig: join(folderWith({ config: JSON.stringify(config) }), "config") };
}

test.for([
  ["a namespace's name that is not valid", () => ({ namespace: "A B" }), /kubernetes\.namespace/],
  ["a namespace that does not exist", () => ({ namespace: "none" }), /"none" not found.*kubernetes\.namespace/],
  ["a missing kubeconfig", () => ({ kubeconfig: join(folderWith(), "none") }), /could not be read.*ENOENT/],
  ["an unknown context", () => ({ context: "none" }), /no context 'none'/],
  ["a wrong token", () => kubeconfigWith(({ user }) => Object.assign(user, { token: "x" })), /Unauthorized.*Renew/],
])("opening with %s names the cause", async ([, settings, message]) => {
  await expect(openWith(settings())).rejects.toThrow(message);
});

test("an API server that never answers is an error that names it", async () => {
  const server = `http://${await listen(() => {})}`;
  const silent = kubeconfigWith(({ cluster }) => Object.assign(cluster, { server, "insecure-skip-tls-verify": true }));
  await expect(openWith(silent)).rejects.toMatchObject({
    code: "engine_unavailable",
    message: expect.stringContaining(server),
  });
});

test("a command outlives an API server that is away for a while", async () => {
  const network = await networkTo("https://127.0.0.1:6443");
  const server = network.url.replace("http", "https");
  const box = await (await openWith(kubeconfigWith(({ cluster }) => Object.assign(cluster, { server })))).sandbox();
  const running = box.exec("echo ran >> ledger; until [ -e go ]; do sleep 0.1; done; cat ledger");
  await untilExists(box, "ledger");
  network.down = true;
  network.cut();
  await sleep(8000);
  network.down = false;
  await box.exec("touch go");
  expect(await running).toMatchObject({ ending: "exited", stdout: "ran\n" });
});

test.for([
  ["no node fits", { nodeSelector: { none: "none" } }, /did not start in 10000 ms.*node affinity\/selector/s],
  ["the storage class does not exist", { storageClass: "none" }, /storageclass.*"none" not found/],
])("if %s, the error has the cluster's reason, and nothing is left", async ([, settings, message]) => {
  const hood = await openWith({ ...settings, startTimeoutMs: 10_000 });
  const box = await hood.sandbox();
  await expect(box.exec("true")).rejects.toThrow(message);
  expect((await resourcesOf(hood.dataDir)).containers).toEqual([]);
  await box.destroy();
  expect((await resourcesOf(hood.dataDir)).volumes).toEqual([]);
});

test("an image that cannot be pulled is reported without waiting out the deadline", async () => {
  const image = `${await listen((_, response) => response.writeHead(404).end())}/none:1`;
  const box = await (await openWith({ startTimeoutMs: 3_600_000 })).sandbox({ image });
  await expect(box.exec("true")).rejects.toMatchObject({
    code: "image_unavailable",
    message: expect.stringMatching(/none:1.*imagePullSecrets/s),
  });
});

test("doctor checks the cluster that the settings name", async () => {
  const folder = folderWith({ config: JSON.stringify({ kubernetes: { ...kubernetes, acceptOpenNetwork: false } }) });
  const env = { FUMEHOOD_CONFIG: join(folder, "config"), FUMEHOOD_DATA_DIR: newDataDir() };
  expect(await cli(["doctor"], { env })).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/ok +engine +Kubernetes.*ok +network +policies are enforced.*ok +sandbox .*pytest/s),
  });
});
