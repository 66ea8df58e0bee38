import { expect, onTestFinished, test } from "vitest";
import { CLI } from "../../examples/demo/serve.js";
import { defaultImageTag } from "../../gateway/engine/docker/image.js";
import { canInstall, install } from "../../scripts/apt.js";
import { PATIENTLY, requires, sh } from "../support/fixtures.js";
import { buildGatewayImage } from "../support/gateway-image.js";
import { spareEngine } from "../support/spare-engine.js";

test("the Compose file starts a gateway that runs commands, and keeps them across down and up", async ({ skip }) => {
  requires(canInstall, "root on Debian or Ubuntu, to install Compose", skip);
  install("docker", "docker.io");
  install("docker-compose", "docker-compose");
  await buildGatewayImage("fumehood-gateway");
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
