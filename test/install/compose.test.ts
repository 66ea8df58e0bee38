import { dirname } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { CLI } from "../../examples/demo/serve.js";
import { loadConfig } from "../../gateway/config.js";
import { defaultImageTag, obtain } from "../../gateway/engine/docker/image.js";
import { canInstall, install } from "../../scripts/apt.js";
import { engine, folderWith, PATIENTLY, requires, sh } from "../support/fixtures.js";
import { spareEngine } from "../support/spare-engine.js";

const BUILD = `DOCKER_HOST=${engine.url} docker build -q --network host`;

/** The official image, or where no registry can be reached, Debian with this machine's Node, npm and CA. */
async function nodeImage() {
  const official = "node:26-trixie-slim";
  if ((await obtain(engine, "NODE_IMAGE", official, () => {})) === official) return official;
  const context = folderWith({
    Dockerfile: `FROM ${await obtain(engine, "BASE_IMAGE", "python:3.15-slim-trixie", () => {})}
      RUN rm -r /usr/local/bin && apt-get update && apt-get install -y libatomic1
      COPY local /usr/local
      ENV NODE_EXTRA_CA_CERTS=/usr/local/ca.pem`,
  });
  const parts = "bin/node bin/npm lib/node_modules/npm";
  sh(context, `mkdir local; tar -cC ${dirname(dirname(process.execPath))} ${parts} | tar -xC local`);
  sh(context, `cp ${loadConfig().buildNetwork.caFile ?? "/dev/null"} local/ca.pem`);
  return sh(context, `${BUILD} .`).trim();
}

test("the Compose file starts a gateway that runs commands, and keeps them across down and up", async ({ skip }) => {
  requires(canInstall, "root on Debian or Ubuntu, to install Compose", skip);
  install("docker", "docker.io");
  install("docker-compose", "docker-compose");
  sh(".", `${BUILD} -f Dockerfile.gateway --build-arg NODE_IMAGE=${await nodeImage()} -t fumehood-gateway .`);
  // In a network namespace of its own, so that Compose's bridge and port stay off this machine.
  const spare = await spareEngine(skip, { images: [defaultImageTag(), "fumehood-gateway"], ownNetwork: true });
  const variables = `DOCKER_HOST=${spare.url} FUMEHOOD_DOCKER_SOCKET=${spare.url.slice("unix://".length)}`;
  const compose = (line: string) => sh(".", `${variables} docker-compose -p fumehood ${line}`);
  const inside = (line: string) => sh(".", `nsenter -t ${spare.pid()} -n ${line}`);
  const up = async () => {
    compose("up -d");
    await expect.poll(() => inside("curl -s --noproxy '*' 127.0.0.1:7411/readyz"), PATIENTLY).toContain("ready");
  };
  install("ip", "iproute2");
  inside("ip link set lo up");
  onTestFinished(() => void compose("down"));

  await up();
  expect(compose("logs")).toContain("FUMEHOOD_TOKEN=fh_");
  const token = compose("exec -T gateway fumehood token create --tenant acme").trim();
  const fumehood = (line: string) => inside(`env FUMEHOOD_TOKEN=${token} ${process.execPath} ${CLI} ${line}`);
  fumehood("push shop examples/buggy-shop");
  expect(fumehood("exec shop -- 'pytest -q || true'")).toContain("1 failed, 3 passed");
  fumehood("exec -d shop -- 'until [ -e go ]; do sleep .1; done; echo survived'");

  compose("down");
  await up();
  fumehood("exec shop -- touch go");
  expect(fumehood("logs shop -f")).toBe("survived\n");
  expect(compose("exec -T gateway fumehood backup - | tar -tz")).toContain("/sandboxes/");
  const health = async () => (await spare.api.listContainers()).map(({ Status }) => Status).join();
  await expect.poll(health, PATIENTLY).toContain("(healthy)");
});
