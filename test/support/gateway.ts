import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";
import { CLI, serve } from "../../examples/demo/serve.js";
import { Fumehood } from "../../gateway/index.js";
import { startNode } from "./child.js";
import { envOf, newDataDir } from "./fixtures.js";

const NO_SETTINGS = { FUMEHOOD_URL: "", FUMEHOOD_TOKEN: "", FUMEHOOD_USER: "", FUMEHOOD_CONFIG: "" };

export function startCli(args: string[], { env = {}, ...options } = {}) {
  const dataDir = args.includes("--data-dir") ? args[args.indexOf("--data-dir") + 1] : env.FUMEHOOD_DATA_DIR;
  return startNode([CLI, ...args], { ...options, env: { ...NO_SETTINGS, ...(dataDir && envOf(dataDir)), ...env } });
}

/** Runs the command line to its end. */
export function cli(args: string[], { input = "", ...options } = {}) {
  const { child, ended } = startCli(args, options);
  child.stdin.on("error", () => {}).end(input);
  return ended;
}

/** A real gateway of the test's own, with no pool unless it asks for one, and every way to call it. */
export async function startGateway(given: object = {}, { dataDir = newDataDir(), env: more = {}, admin } = {}) {
  const env = { ...envOf(dataDir), ...more };
  const config = { pool: { size: 0 }, ...given };
  const first = await serve(dataDir, config, { env });
  const gateway = {
    dataDir,
    url: first.url,
    admin: first.token ?? admin,
    process: first,

    /** On the same port, once it has been stopped. */
    async start(changes = {}) {
      gateway.process = await serve(dataDir, { ...config, ...changes, port: Number(new URL(first.url).port) }, { env });
    },
    async restart(signal: NodeJS.Signals, changes = {}) {
      await gateway.process.stop(signal);
      await gateway.start(changes);
    },

    rest(token: string | undefined, path: string, { json, headers, ...init }: Record<string, unknown> = {}) {
      const body = json === undefined ? init.body : JSON.stringify(json);
      return fetch(first.url + path, {
        ...{ method: body === undefined ? "GET" : "POST", ...init, body },
        headers: { ...(token && { authorization: `Bearer ${token}` }), ...(headers as object) },
      });
    },
    async token(tenant: string, user?: string) {
      const made = await gateway.rest(gateway.admin, "/v1/token/create", { json: { tenant, user } });
      return (await made.json()).token as string;
    },
    async connect(token: string, options = {}) {
      const hood = await Fumehood.connect({ url: first.url, token, ...options });
      onTestFinished(() => hood.close());
      return hood;
    },
    as: async (tenant: string, user?: string) => gateway.connect(await gateway.token(tenant, user)),

    async metric(name: string) {
      const lines = (await (await gateway.rest(gateway.admin, "/metrics")).text()).split("\n");
      return Number(lines.find((line) => line.startsWith(`${name} `))?.slice(name.length));
    },
    log: () =>
      gateway.process.output.stdout
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
  };
  onTestFinished(() => gateway.process.stop().then(() => {}));
  return gateway;
}

/** Stands between a client and the gateway, to make a network's faults on demand. */
export async function networkTo(url: string) {
  const pairs = new Set<[Socket, Socket]>();
  const network = {
    url: "",
    connections: 0,
    /** Refuse new connections. */
    down: false,
    /** Drop a connection that is silent for this long. */
    idleLimitMs: 0,
    cut() {
      for (const socket of [...pairs].flat()) socket.destroy();
    },
    /** The connections that are open lose all that is sent, and neither end is told. */
    swallow(direction: "both" | "answers" = "both") {
      for (const [client, upstream] of pairs) {
        upstream.unpipe().resume();
        if (direction === "both") client.unpipe().resume();
      }
    },
  };
  const server = createServer((client) => {
    client.on("error", () => {});
    if (network.down) return client.destroy();
    network.connections++;
    const upstream = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {});
    pairs.add([client, upstream]);
    client.pipe(upstream).pipe(client);
    client.setTimeout(network.idleLimitMs, () => [client.destroy(), upstream.destroy()]);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  network.url = `http://127.0.0.1:${server.address().port}`;
  onTestFinished(() => {
    network.cut();
    server.close();
  });
  return network;
}
