import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { WebSocket } from "ws";
import { serve } from "../../examples/demo/serve.js";
import { Fumehood } from "../../gateway/index.js";
import { SOCKET_PATH, SUBPROTOCOL } from "../../gateway/protocol/socket-channel.js";
import { ROUTES } from "../../gateway/server/rest/routes.js";
import { folderWith, newDataDir, PATIENTLY, sh, untilExists } from "../support/fixtures.js";
import { cli, startGateway } from "../support/gateway.js";

const code = (call: Promise<unknown>) => call.then(() => "ok").catch((error) => error.code);

describe("tokens", () => {
  test("the first start prints an admin token, and no token is stored or logged", async () => {
    const gateway = await startGateway({ logLevel: "debug" });
    const token = await gateway.token("acme");
    await (await gateway.connect(token)).list();
    expect(gateway.url).toMatch(/^http:\/\/127\.0\.0\.1:/);

    const kept = readdirSync(gateway.dataDir).map((name) => readFileSync(join(gateway.dataDir, name), "latin1"));
    for (const secret of [token, gateway.admin]) {
      expect([...kept, gateway.process.output.stdout].join()).not.toContain(secret.slice(-30));
    }
    await gateway.restart("SIGTERM");
    expect(gateway.process.token).toBeUndefined();
    expect(await (await gateway.connect(gateway.admin)).tokens.list()).toHaveLength(2);
  });

  test("no route serves data without one", async () => {
    const gateway = await startGateway();
    const routes = [...ROUTES, { method: "GET", path: "/metrics" }];
    for (const token of [undefined, "fh_000000000000_wrong"]) {
      for (const { method, path } of routes) {
        const { status } = await gateway.rest(token, path.replace("{sandbox}", "a"), { method });
        expect([path, status]).toEqual([path, 401]);
      }
    }
    expect(await code(gateway.connect("fh_000000000000_wrong"))).toBe("unauthorized");
  });

  test("only an admin manages them, and a metrics token reads nothing else", async () => {
    const gateway = await startGateway();
    const service = await gateway.token("acme");
    expect(await code((await gateway.connect(service)).tokens.create({ tenant: "acme" }))).toBe("forbidden");
    expect((await gateway.rest(service, "/metrics")).status).toBe(403);
    const { token } = await (await gateway.connect(gateway.admin)).tokens.create({ role: "metrics" });
    expect((await gateway.rest(token, "/metrics")).status).toBe(200);
    expect((await gateway.rest(token, "/v1/audit")).status).toBe(403);
  });

  test.for(["through the gateway", "in its database"])("revoking one %s ends its calls", async (how) => {
    const gateway = await startGateway();
    const token = await gateway.token("acme", "ann");
    const box = await (await gateway.connect(token)).sandbox("shop");
    const overWs = code(box.exec("touch ws; sleep 4321"));
    const overRest = gateway.rest(token, "/v1/sandboxes/shop/exec", { json: { command: "touch rest; sleep 4321" } });
    const same = await (await gateway.as("acme", "ann")).find("shop");
    await Promise.all([untilExists(same, "ws"), untilExists(same, "rest")]);

    const env = { FUMEHOOD_URL: gateway.url, FUMEHOOD_TOKEN: gateway.admin };
    const where = how === "in its database" ? ["--data-dir", gateway.dataDir] : [];
    expect((await cli(["token", "revoke", token.split("_")[1], ...where], { env })).code).toBe(0);
    expect(await overWs).toBe("unauthorized");
    await overRest;
    expect([await code(box.info()), (await gateway.rest(token, "/v1/sandboxes")).status]).toEqual([
      "unauthorized",
      401,
    ]);
    await expect.poll(async () => (await same.exec("pgrep -x sleep")).exitCode, PATIENTLY).toBe(1);
  });
});

describe("a sandbox", () => {
  test("is out of everyone else's sight and reach, by every route", async () => {
    const gateway = await startGateway();
    const box = await (await gateway.as("acme", "ann")).sandbox("shop");
    await box.files.write("secret", "ann's");
    const process = await box.spawn("cat");
    const input = { path: "secret", command: "cat secret", id: process.id, origin: "o", pattern: "a", git: true };
    const more = {
      checkpoint: "c",
      oldText: "a",
      newText: "b",
      files: [],
      folders: [],
      allow: [],
      remove: [],
      write: [],
      entries: [],
      rows: 1,
      columns: 1,
    };
    const others = [["acme", "bob"], ["acme", "ann "], ["acme", "Ann"], ["acme"], ["other", "ann"]];

    for (const token of [...(await Promise.all(others.map((who) => gateway.token(...who)))), gateway.admin]) {
      expect(await (await gateway.connect(token)).list()).toEqual([]);
      for (const route of ROUTES.filter(({ operation }) => !operation.global)) {
        const fields = Object.entries({ ...input, ...more }).filter(([name]) => route.input.required?.includes(name));
        const query = new URLSearchParams(fields.map(([k, v]) => [k, typeof v === "string" ? v : JSON.stringify(v)]));
        for (const name of [box.id, "shop"]) {
          const answer = await gateway.rest(token, `${route.path.replace("{sandbox}", name)}?${query}`, route);
          expect([route.name, (await answer.json()).error?.code]).toEqual([route.name, "sandbox_not_found"]);
        }
      }
    }
    const bob = await gateway.as("acme", "bob");
    expect([(await bob.usage()).sandboxes, await bob.prune({ olderThanMs: 0 })]).toEqual([[], []]);
    expect(new Set((await bob.audit()).map(({ user }) => user))).toEqual(new Set(["bob"]));
    expect((await (await bob.sandbox("shop")).exec("ls")).stdout).toBe("");
    expect(await box.files.read("secret")).toBe("ann's");
  });

  test("is reached for a named user only by its own tenant's service token", async () => {
    const gateway = await startGateway();
    const user = "zoë@example.com";
    await (await (await gateway.as("acme", user)).sandbox("shop")).files.write("a", "hers");
    const service = await gateway.token("acme");
    const hood = await gateway.connect(service);
    expect(await (await hood.forUser(user).find("shop")).files.read("a")).toBe("hers");
    const headers = { "fumehood-user": encodeURIComponent(user) };
    expect(await (await gateway.rest(service, "/v1/sandboxes/shop/files/read?path=a", { headers })).text()).toBe(
      "hers",
    );

    expect(await code((await gateway.as("acme", "bob")).forUser(user).find("shop"))).toBe("forbidden");
    expect(await code((await gateway.as("other")).forUser(user).find("shop"))).toBe("sandbox_not_found");
    expect(await code((await gateway.connect(gateway.admin)).forUser(user).find("shop"))).toBe("sandbox_not_found");
    expect(await code(hood.forUser(undefined).list())).toBe("invalid_input");
  });

  test("gets no limit, image or runtime that the operator has not allowed", async () => {
    const gateway = await startGateway({ maxLimits: { memoryMb: 2048 }, runtimes: ["runc"] });
    const hood = await gateway.as("acme");
    const refused = [
      { limits: { memoryMb: 2049 } },
      { limits: { cpus: 3 } },
      { image: "debian" },
      { runtime: "runsc" },
    ];
    const box = await hood.sandbox("shop", { limits: { memoryMb: 2048 }, runtime: "runc" });
    for (const options of refused) {
      for (const name of ["shop", "new"]) expect(await code(hood.sandbox(name, options))).toBe("forbidden");
    }
    expect((await box.exec("true")).exitCode).toBe(0);

    await gateway.restart("SIGTERM", { maxLimits: {} });
    expect((await box.info()).limits.memoryMb).toBe(1024);
  });
});

describe("the listener", () => {
  test("refuses other sites' pages and foreign host names, over HTTP and ws", async () => {
    const gateway = await startGateway({ allowedHosts: ["gateway.example"] });
    const authorization = `Bearer ${gateway.admin}`;
    async function statuses(headers) {
      const [answer] = await once(
        get(`${gateway.url}/v1/sandboxes`, { headers: { authorization, ...headers } }),
        "response",
      );
      const socket = new WebSocket(`${gateway.url}${SOCKET_PATH}?session=${"s".repeat(16)}`, SUBPROTOCOL, {
        headers: { authorization, ...headers },
      }).on("error", () => {});
      const upgrade = await new Promise((resolve) => {
        socket.on("upgrade", resolve).on("unexpected-response", (_, response) => resolve(response));
      });
      socket.terminate();
      return [answer.resume().statusCode, upgrade.statusCode];
    }
    for (const headers of [{}, { origin: gateway.url }, { host: "gateway.example" }]) {
      expect(await statuses(headers)).toEqual([200, 101]);
    }
    const foreign = [{ origin: "https://evil.example" }, { origin: "null" }, { origin: "http://127.0.0.1:1" }];
    for (const headers of [...foreign, { host: "evil.example" }, { host: "localhost@evil.example" }]) {
      expect(await statuses(headers)).toEqual([403, 403]);
    }
  });

  test("serves TLS, to clients that trust its certificate", async () => {
    const folder = folderWith();
    sh(
      folder,
      "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1",
    );
    const { url, token, stop } = await serve(newDataDir(), { tls: { cert: `${folder}/cert`, key: `${folder}/key` } });
    try {
      await expect(Fumehood.connect({ url, token })).rejects.toThrow("Trust its CA");
      await using hood = await Fumehood.connect({ url, token, ca: readFileSync(`${folder}/cert`) });
      expect([url.slice(0, 6), (await (await hood.sandbox()).exec("echo hi")).stdout]).toEqual(["https:", "hi\n"]);
      expect(sh(folder, `curl -s --noproxy '*' --cacert cert ${url}/healthz`)).toContain("ok");
    } finally {
      await stop();
    }
  });
});
