// Other sandbox libraries, from their published packages. They are all Python's, so every side is timed there.
import { strict as assert } from "node:assert";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { serve } from "../../examples/demo/serve.js";
import { install } from "../../scripts/apt.js";
import { startSpareEngine } from "../support/engines.js";
import { installPython, inVenv, PYTHON_PACKAGE } from "../support/python.js";
import { client, image, only, report, scratch, show, table } from "./harness.js";

const PEERS = ["SWE-ReX", "llm-sandbox", "deepagents-docker"];
const FOLDER = `${PYTHON_PACKAGE}/bench/peers`;

async function throwawayPython() {
  await installPython();
  const uv = (...args) => execFileSync(inVenv("uv"), ["--quiet", ...args], { stdio: "inherit" });
  const folder = `${scratch}/peers`;
  uv("venv", "--python", inVenv("python"), folder);
  uv(
    "pip",
    "install",
    "--python",
    folder,
    "--compile-bytecode",
    "-r",
    `${FOLDER}/requirements.txt`,
    "-e",
    PYTHON_PACKAGE,
  );
  return `${folder}/bin/python`;
}

function judge(name, figures) {
  const { Fumehood: ours, floor } = figures;
  const ratio = Math.min(...PEERS.map((peer) => figures[peer] ?? Infinity)) / ours;
  const cells = ["Fumehood", ...PEERS, "floor"].map((side) => (side in figures ? show(figures[side]) : ""));
  report(name, [...cells, `${ratio.toFixed(2)}x`, `${(ours / floor).toFixed(2)}x`], ratio >= 2 || ours <= 1.25 * floor);
}

export async function peers() {
  table("Peers", ["Fumehood, ms", ...PEERS, "floor", "faster than the best peer", "of the floor"]);
  install("ip", "iproute2");
  // deepagents-docker searches with the host's.
  install("rg", "ripgrep");
  const python = await throwawayPython();
  // SWE-ReX publishes a port on every address, so all of it runs in a network namespace that leads nowhere.
  await using engine = await startSpareEngine(client.api, { images: [image], ownNetwork: true });
  const inside = ["nsenter", `--net=/proc/${engine.pid()}/ns/net`];
  execFileSync(inside[0], [inside[1], "ip", "link", "set", "lo", "up"]);
  const env = {
    ...process.env,
    DOCKER_HOST: engine.url,
    FUMEHOOD_USER: "",
    no_proxy: "*",
    SWE_REX_LOG_STREAM_LEVEL: "ERROR",
  };
  const gateway = (size) =>
    serve(`${scratch}/pool-of-${size}`, { pool: { size }, maxContainers: 64 }, { env, through: inside });
  await using cold = await gateway(0);
  await using warm = await gateway(20);

  const [coldAt, warmAt] = [cold, warm].map(({ url, token }) => ({ url, token, reconnect_timeout: 0 }));
  const settings = { image, scratch, only: only.source, cold: coldAt, warm: warmAt };
  const child = spawn(inside[0], [inside[1], python, `${FOLDER}/compare.py`, JSON.stringify(settings)], {
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const ended = once(child, "close");
  for await (const line of createInterface(child.stdout)) judge(...JSON.parse(line));
  assert.equal(
    (await ended)[0],
    0,
    `The Python side failed. The gateways said:\n${cold.output.stderr}${warm.output.stderr}`,
  );
}
