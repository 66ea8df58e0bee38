// Against a container that has the host's network, and so reaches the same local servers directly.
import { strict as assert } from "node:assert";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { makeCertificates, onLoopback, webServer, wheelIndex } from "../support/servers.js";
import { DockerExecSandbox } from "./baseline.js";
import { start } from "./gateway.js";
import { client, image, median, report, show, table, wanted } from "./harness.js";

const BLOCK = randomBytes(2 ** 20);
const MEGABYTES = 512;
const PACKAGES = "pytest pytest-xdist ruff hatchling setuptools poetry-core pdm-backend";

async function serveBlocks(request, response) {
  for await (const _ of request);
  if (request.url !== "/big") return response.setHeader("connection", "close").end("small");
  for (let sent = 0; sent < MEGABYTES; sent++) await new Promise((written) => response.write(BLOCK, written));
  response.end();
}

export async function network() {
  table("The network, through the gateway", ["direct", "Fumehood", "", "target"]);
  const tls = makeCertificates();
  await using gateway = await start({ egress: onLoopback(tls) });
  const box = await gateway.hood.sandbox({ network: { allow: ["localhost:*"] } });
  const direct = await DockerExecSandbox.start(client.api, image, "host");
  await direct.execute(`echo '${readFileSync(tls.ca)}' >> /etc/ssl/certs/ca-certificates.crt`);
  using index = await webServer(await wheelIndex(box), tls);
  using plain = await webServer(serveBlocks);
  using secure = await webServer(serveBlocks, tls);
  using guarded = await webServer(serveBlocks, tls);
  await gateway.hood.secrets.set("KEY", randomBytes(20).toString("hex"), { hosts: [guarded.host] });

  /** The command prints its own figures. The sides take turns. */
  async function row(name, rounds, command, judge) {
    if (!wanted(name)) return;
    const sides = [
      async () => (await direct.execute(command)).output,
      async () => (await box.exec(command, { mergeOutput: true })).stdout,
    ];
    const figures = [[], []];
    for (let round = 0; round < rounds; round++) {
      for (const side of round % 2 ? [0, 1] : [1, 0]) {
        const output = await sides[side]();
        assert.match(output, /^([\d.]+\n)+$/);
        figures[side].push(...output.trim().split("\n").map(Number));
      }
    }
    report(name, ...judge(...figures.map(median)));
  }

  try {
    const install = `cd; rm -rf site; TIMEFORMAT=%R; export PIP_CONFIG_FILE=/dev/null PIP_CERT=\${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}
      time pip install -qq --no-cache-dir --disable-pip-version-check --root-user-action ignore -t site -i ${index.url}/simple ${PACKAGES}`;
    await row("pip install of seven packages and what they need", 7, install, (theirs, ours) => [
      [`${show(theirs)} s`, `${show(ours)} s`, `${(ours / theirs).toFixed(2)}x`, "1.25x or less"],
      ours <= 1.25 * theirs,
    ]);
    const speed = (target) => (theirs, ours) => [
      [`${show(theirs / 1e6)} MB/s`, `${show(ours / 1e6)} MB/s`, "", target ? `${target} MB/s` : ""],
      ours / 1e6 >= (target ?? 0),
    ];
    const down = (server, words = "") => `curl -sSf ${words} -o /dev/null -w '%{speed_download}\\n' ${server.url}/big`;
    await row("a tunnel, down", 5, down(plain, "-p"), speed(100));
    await row(
      "a tunnel, up",
      5,
      `truncate -s ${MEGABYTES}M big; curl -sSfp -T big -o /dev/null -w '%{speed_upload}\\n' ${plain.url}/up`,
      speed(100),
    );
    await row("a tunnel with TLS in it, down", 5, down(secure), speed(100));
    await row("from a host with a secret, down", 5, down(guarded), speed());

    const added = (target) => (theirs, ours) => [
      [
        `${show(theirs * 1000)} ms`,
        `${show(ours * 1000)} ms`,
        `+${show((ours - theirs) * 1000)} ms`,
        target ? `+${target} ms` : "",
      ],
      !target || (ours - theirs) * 1000 <= target,
    ];
    const small = `curl -sSfp -o /dev/null -w '%{time_total}\\n' '${plain.url}/[1-200]'`;
    await row("a new tunnel, with one request", 7, small, added(2));
  } finally {
    await direct.destroy();
    tls.remove();
  }
}
