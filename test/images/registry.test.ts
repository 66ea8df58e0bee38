import { once } from "node:events";
import { chmodSync } from "node:fs";
import { createServer } from "node:net";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { docker, folderWith, openHood, PATIENTLY } from "../support/fixtures.js";
import { cli, startGateway } from "../support/gateway.js";
import { imageOf, MUSL } from "../support/images.js";

const [username, password] = ["ann", "made-up-password"];
const HTPASSWD = "ann:$2b$04$abcdefghijklmnopqrstuuO1jF9ESPL.ukSEZLHaNkHI8/ztECE2C";
let registry = "";
let image = "";
let container = null;

beforeAll(async () => {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  registry = `127.0.0.1:${probe.address().port}`;
  await once(probe.close(), "close");
  const config = {
    ...{ version: "0.1", http: { addr: registry }, storage: { inmemory: {} } },
    auth: { htpasswd: { realm: "test", path: "/users" } },
  };
  container = await docker.createContainer({
    Image: await imageOf(""),
    Env: [`CONFIG=${JSON.stringify(config)}`, `USERS=${HTPASSWD}`],
    Cmd: ["sh", "-c", 'echo "$CONFIG" > /config; echo "$USERS" > /users; exec docker-registry serve /config'],
    HostConfig: { NetworkMode: "host", AutoRemove: true },
  });
  await container.start();
  await vi.waitFor(() => fetch(`http://${registry}/v2/`), PATIENTLY);
  image = await imageOf(`${MUSL}ENV FROM=registry`, `${registry}/private/tools:1`);
  await (await docker.getImage(image).push({ authconfig: { username, password } })).toArray();
}, 300_000);
afterAll(() => container?.remove({ force: true }));

/** The engine then lacks the image, and the user's Docker folder has this config. */
async function loggedIn(config, more = {}) {
  await docker
    .getImage(image)
    .remove({ force: true })
    .catch(() => {});
  return folderWith({ "config.json": JSON.stringify(config), ...more });
}
const storedLogin = () => loggedIn({ auths: { [registry]: { auth: btoa(`${username}:${password}`) } } });

test("a missing image is pulled with the user's credentials, and the command line shows that", async () => {
  const env = { DOCKER_CONFIG: await storedLogin(), FUMEHOOD_DATA_DIR: folderWith() };
  const run = await cli(["run", "--no-dir", "--image", image, "--", "echo $FROM"], { env });
  expect(run).toMatchObject({
    code: 0,
    stdout: "registry\n",
    stderr: expect.stringMatching(/Pulling .*Downloaded newer image/s),
  });
});

test("a credential helper is asked", async () => {
  const helper = `#!/bin/sh\n[ "$1 $(cat)" = "get ${registry}" ] && echo '${JSON.stringify({ Username: username, Secret: password })}'`;
  const folder = await loggedIn({ credHelpers: { [registry]: "test" } }, { "docker-credential-test": helper });
  chmodSync(`${folder}/docker-credential-test`, 0o755);
  vi.stubEnv("DOCKER_CONFIG", folder).stubEnv("PATH", `${folder}:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  const box = await (await openHood()).sandbox({ image, onProgress() {} });
  expect((await box.exec("echo $FROM")).stdout).toBe("registry\n");
});

test("with no credentials, or no such image, the error says what to do", async () => {
  for (const [login, name] of [
    [() => loggedIn({}), image],
    [storedLogin, `${registry}/missing:1`],
  ]) {
    const env = { DOCKER_CONFIG: await login(), FUMEHOOD_DATA_DIR: folderWith() };
    const { code, stderr } = await cli(["run", "--no-dir", "--image", name, "--", "true"], { env });
    expect([code, stderr]).toEqual([
      125,
      expect.stringMatching(/(credentials|not found).*Check its name.*docker login/s),
    ]);
  }
});

test("a gateway pulls only what its operator lists, and tells the client how it goes", async () => {
  const gateway = await startGateway(
    { images: [`${registry}/private/*`] },
    { env: { DOCKER_CONFIG: await storedLogin() } },
  );
  const [hood, progress] = [await gateway.as("acme", "ann"), []];
  for (const other of [`${registry}/other:1`, `${registry}/private/../other:1`])
    await expect(hood.sandbox({ image: other })).rejects.toThrow(/does not allow|Write an image's name/);
  const box = await hood.sandbox({ image, onProgress: (line) => progress.push(line) });
  expect([(await box.exec("echo $FROM")).stdout, progress[0]]).toEqual(["registry\n", `Pulling ${image}.`]);
});
