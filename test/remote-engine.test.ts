import { spawn } from "node:child_process";
import { chmodSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { createServer as createTlsServer, rootCertificates } from "node:tls";
import ssh2 from "ssh2";
import { expect, onTestFinished, test } from "vitest";
import { canInstall, install, isInstalled } from "../scripts/apt.js";
import { engine, folderWith, newDataDir, requires, sh } from "./support/fixtures.js";
import { cli } from "./support/gateway.js";
import { listen, makeCertificates } from "./support/servers.js";

function passOn(client) {
  const upstream = connect(engine.url.replace("unix://", "")).on("error", () => {});
  client
    .on("error", () => {})
    .pipe(upstream)
    .pipe(client);
}

const run = (env) =>
  cli(["run", "--no-dir", "--", "tr a-z A-Z"], { input: "far", env: { FUMEHOOD_DATA_DIR: newDataDir(), ...env } });
const WORKED = { code: 0, stdout: "FAR", stderr: "" };

test("an engine is reached over TCP", async () => {
  using server = await listen(createServer(passOn));
  expect(await run({ DOCKER_HOST: `tcp://127.0.0.1:${server.port}` })).toMatchObject(WORKED);
});

test("an engine is reached over TLS, if each side can prove itself", async () => {
  const { ca: caFile, key, cert, remove } = makeCertificates();
  onTestFinished(remove);
  const ca = readFileSync(caFile);
  using server = await listen(createTlsServer({ ca, key, cert, requestCert: true }, passOn));
  const having = (files) => run({ DOCKER_HOST: `tcp://${server.host}`, DOCKER_CERT_PATH: folderWith(files) });
  const own = { "cert.pem": cert, "key.pem": key };
  expect(await having({ ...own, "ca.pem": ca })).toMatchObject(WORKED);
  expect((await having({ ...own, "ca.pem": rootCertificates[0] })).stderr).toMatch(/unavailable.*certificate/);
});

test("an engine is reached over SSH, if the host's key is known", async ({ skip }) => {
  if (canInstall) install("ssh", "openssh-client");
  requires(isInstalled("ssh") && isInstalled("docker"), "ssh and Docker's command line", skip);
  const ssh = sh(".", "command -v ssh").trim();
  const folder = folderWith({
    ssh: `#!/bin/sh\nexec ${ssh} -F /dev/null -o UserKnownHostsFile="\${0%/*}/known" "$@"\n`,
  });
  chmodSync(`${folder}/ssh`, 0o755);
  sh(folder, "ssh-keygen -q -t ed25519 -N '' -f host");
  const sshd = new ssh2.Server({ hostKeys: [readFileSync(`${folder}/host`)] }, (client) => {
    client.on("error", () => {});
    client.on("authentication", (login) => (login.username === "me" ? login.accept() : login.reject()));
    client.on("session", (accept) =>
      accept().on("exec", (start, _refuse, { command }) => {
        const child = spawn("sh", ["-c", `exec ${command}`], { env: { ...process.env, DOCKER_HOST: engine.url } });
        const channel = start().on("close", () => child.kill());
        channel.pipe(child.stdin.on("error", () => {}));
        child.stdout.pipe(channel);
      }),
    );
  });
  using server = await listen(createServer((socket) => sshd.injectSocket(socket)));
  const env = { DOCKER_HOST: `ssh://me@127.0.0.1:${server.port}`, PATH: `${folder}:${process.env.PATH}` };
  expect(await run(env)).toMatchObject({ code: 125, stderr: expect.stringContaining("Host key verification failed") });
  sh(folder, `echo "[127.0.0.1]:${server.port} $(cat host.pub)" > known`);
  expect(await run(env)).toMatchObject(WORKED);
});
